"""`cudaext guard`: a job with no debugger until something is wrong. See docs/guard.md."""
