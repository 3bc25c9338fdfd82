"""The `cudaext` command's dealings with gdb and with the program."""
