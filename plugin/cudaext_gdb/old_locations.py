"""Keeps a breakpoint's locations alive until gdb has finished replacing them.

gdb reports that it has resolved a breakpoint anew while it still lists the old locations. Enabling
or disabling a location from that event frees them, and gdb 14 and later then write to them. A
location is not freed while Python refers to it, but by then it is too late to ask for one.
"""

from collections import deque
from collections.abc import Sequence

import gdb

_held: dict[int, tuple[gdb.Breakpoint, deque[Sequence[gdb.BreakpointLocation]]]] = {}


def hold(breakpoint: gdb.Breakpoint) -> None:
    """Keep its present locations, and those that it had at the last call."""
    _, locations = _held.setdefault(breakpoint.number, (breakpoint, deque(maxlen=2)))
    locations.append(breakpoint.locations)


def hold_all(*_: object) -> None:
    """Call before symbols come or go: gdb says nothing when it replaces locations by equal ones."""
    for number, (breakpoint, _locations) in list(_held.items()):
        if breakpoint.is_valid():
            hold(breakpoint)
        else:
            release(number)


def release(number: int) -> None:
    _held.pop(number, None)
