"""Compare the faulting thread's variables with those of the next thread in its warp.

gdb -batch -ex 'source cudaext.py' -ex 'cuda core DUMP' -x explain_fault.py
"""

import gdb

from cudaext_gdb import api


def variables() -> dict[str, str]:
    """Return every variable on the selected thread's stack, as FUNCTION:NAME."""
    found: dict[str, str] = {}
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None:
        block: gdb.Block | None = frame.block()
        while block is not None:
            for symbol in block:
                if symbol.is_variable or symbol.is_argument:
                    found.setdefault(f"{frame.name()}:{symbol.name}", str(symbol.value(frame)))
            block = None if block.function else block.superblock
        frame = frame.older()
    return found


fault = api.fault()
if fault is None or fault.thread is None:
    raise gdb.GdbError("No thread is known to have faulted.")
guilty = fault.thread
print(f"{fault.name} in {guilty.name}, block {guilty.block}, thread {guilty.thread}")

try:
    api.set_focus(device=guilty.device, sm=guilty.sm, warp=guilty.warp, lane=guilty.lane ^ 1)
    theirs = variables()
except gdb.GdbError:
    print("Its neighbour has exited.")
    theirs = {}
api.set_focus(lane=guilty.lane)
for name, value in variables().items():
    if theirs.get(name, value) != value:
        print(f"{name} is {value}; its neighbour has {theirs[name]}")
