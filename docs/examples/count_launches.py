"""Run a program to its end, and count its kernel launches by name and shape.

gdb -batch -ex 'source cudaext.py' -x count_launches.py --args PROGRAM
"""

import collections

import gdb

from cudaext_gdb import api

launches: list[api.Launch] = []
faults: list[api.Fault] = []
api.on_launch(launches.append)
api.on_fault(faults.append)
api.break_on_launch("application")

gdb.execute("run")
while gdb.selected_inferior().pid and not faults:
    gdb.execute("continue")

shapes = collections.Counter((it.name, it.grid_dim, it.block_dim) for it in launches)
for (name, grid, block), count in shapes.items():
    print(f"{count} x {name}, grid {grid}, block {block}")
for fault in faults:
    print(f"Stopped by a fault: {fault.name}")
