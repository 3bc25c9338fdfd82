"""The part of cudaext that runs inside gdb. Scripts use `cudaext_gdb.api`."""
