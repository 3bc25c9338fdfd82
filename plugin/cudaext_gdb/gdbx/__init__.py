"""All that cudaext knows of gdb's versions, internals and output. Nothing here knows of CUDA."""
