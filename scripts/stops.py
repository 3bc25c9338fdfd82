"""Chooses places to compare two debuggers at, by stepping one thread through a kernel."""

import re
from collections.abc import Sequence

from rivals import CUDAEXT

_STEPS = 25
_NEXTS = 15
_STOPS_IN_A_KERNEL = 4

#: Runs in gdb at a launch stop. It prints the place after each step, until the thread exits.
_WALK = f"""python
import time
from cudaext_gdb import api
def walk():
    focus = api.focus()
    if focus is None:
        return
    try:
        focus = api.set_focus(thread=1)
    except gdb.GdbError:
        pass
    print("THREAD", *focus.thread)
    give_up = time.monotonic() + 1
    for command in ["step"] * {_STEPS} + ["next"] * {_NEXTS}:
        gdb.execute(command, to_string=True)
        if api.focus() != focus or time.monotonic() > give_up:
            return
        frame, depth = gdb.newest_frame(), 0
        line = frame.find_sal()
        while frame := frame.older():
            depth += 1
        if line.symtab:
            place = line.symtab.filename.rpartition("/")[2] + ":" + str(line.line)
            # A breakpoint goes to a line's first instruction, which this thread may not have run.
            if gdb.newest_frame().pc() in [it.pc for it in gdb.decode_line(place)[1] or ()]:
                print("PLACE", depth, place)
"""


def _choose(text: str) -> list[str]:
    thread = re.search(r"^THREAD (\d+) (\d+) (\d+)$", text, re.MULTILINE)
    depths: dict[str, int] = {}
    for depth, place in re.findall(r"^PLACE (\d+) (.*)$", text, re.MULTILINE):
        depths.setdefault(place, int(depth))
    if not thread or not depths:
        return []
    places = list(depths)
    outermost = [place for place in places if depths[place] == 0] or places
    spread = places[len(places) // 3 :: max(1, len(places) // 3)]
    wanted = list(dict.fromkeys([outermost[-1], max(places, key=depths.__getitem__), *spread]))
    axes = zip("xyz", thread.groups(), strict=True)
    condition = " && ".join(f"threadIdx.{axis} == {n} && blockIdx.{axis} == 0" for axis, n in axes)
    return [f"{it} if {condition}" for it in places if it in wanted[:_STOPS_IN_A_KERNEL]]


def explore(target: Sequence[str], limit: float) -> list[str]:
    """Return breakpoints that one thread of the program's first launch reaches, in order."""
    define = f"python exec({_WALK.removeprefix('python')!r})"
    commands = [define, "cuda break-launch application", "run", "python walk()"]
    return _choose(CUDAEXT.run(target, commands, limit).output(3))
