"""CUDA kernel debugging for stock gdb: the parts that do not need gdb."""
