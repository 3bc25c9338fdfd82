"""Other programs that drive gdb: MI and DAP clients, and the `cudaext` command."""
