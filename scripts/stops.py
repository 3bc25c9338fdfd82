"""Chooses places to compare two debuggers at, by stepping one thread through each kernel."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rivals import CUDAEXT

LAUNCHES = 3
KERNELS = 2
_STEPS = 25
_NEXTS = 15
_STOPS_IN_A_KERNEL = 4

#: Runs in gdb at a launch stop. It prints the place after each step, until the thread exits.
_WALK = f"""python
import time
from cudaext_gdb import api
seen = set()
def walk():
    focus = api.focus()
    if focus is None or focus.name in seen or len(seen) == {KERNELS}:
        return
    seen.add(focus.name)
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
            print("PLACE", depth, line.symtab.filename.rpartition("/")[2] + ":" + str(line.line))
"""


class Launch(NamedTuple):
    """Breakpoints that one thread of a launch reaches, in order."""

    stops: list[str]


def _choose(text: str) -> Launch:
    thread = re.search(r"^THREAD (\d+) (\d+) (\d+)$", text, re.MULTILINE)
    depths: dict[str, int] = {}
    for depth, place in re.findall(r"^PLACE (\d+) (.*)$", text, re.MULTILINE):
        depths.setdefault(place, int(depth))
    if not thread or not depths:
        return Launch([])
    places = list(depths)
    outermost = [place for place in places if depths[place] == 0] or places
    spread = places[len(places) // 3 :: max(1, len(places) // 3)]
    wanted = list(dict.fromkeys([outermost[-1], max(places, key=depths.__getitem__), *spread]))
    axes = zip("xyz", thread.groups(), strict=True)
    condition = " && ".join(f"threadIdx.{axis} == {n} && blockIdx.{axis} == 0" for axis, n in axes)
    return Launch([f"{it} if {condition}" for it in places if it in wanted[:_STOPS_IN_A_KERNEL]])


def explore(target: Sequence[str], limit: float) -> list[Launch]:
    """Return the program's first launches. Only the first of each kernel has stops."""
    commands = [f"python exec({_WALK.removeprefix('python')!r})", "cuda break-launch application"]
    for index in range(LAUNCHES):
        commands += ["continue" if index else "run", "python walk()"]
    session = CUDAEXT.run(target, commands, limit)
    launches = [_choose(session.output(3 + 2 * index)) for index in range(LAUNCHES)]
    while launches and not launches[-1].stops:
        launches.pop()
    return launches
