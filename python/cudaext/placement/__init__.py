"""Where a breakpoint belongs: what its text names, and what a host file embeds."""
