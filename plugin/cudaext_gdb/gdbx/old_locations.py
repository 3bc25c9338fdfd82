"""Keeps a breakpoint's locations alive until gdb has finished replacing them.

gdb reports that it has resolved a breakpoint anew while it still lists the old locations. Enabling
or disabling a location from that event frees them, and gdb 14 and later then write to them. A
location is not freed while Python refers to it, but by then it is too late to ask for one. The
poisoned heap of the tests shows this.
"""

from collections import deque
from collections.abc import Sequence

import gdb


class OldLocations:
    def __init__(self) -> None:
        self._held: dict[int, tuple[gdb.Breakpoint, deque[Sequence[gdb.BreakpointLocation]]]] = {}
        for event in (gdb.events.new_objfile, gdb.events.free_objfile, gdb.events.exited):
            event.connect(self.hold_all)

    def hold(self, breakpoint: gdb.Breakpoint) -> None:
        """Keep its present locations, and those that it had at the last call."""
        _, locations = self._held.setdefault(breakpoint.number, (breakpoint, deque(maxlen=2)))
        locations.append(breakpoint.locations)

    def hold_all(self, *_: object) -> None:
        """Call before symbols come or go: gdb replaces locations by equal ones in silence."""
        for number, (breakpoint, _locations) in list(self._held.items()):
            if breakpoint.is_valid():
                self.hold(breakpoint)
            else:
                self.release(number)

    def release(self, number: int) -> None:
        self._held.pop(number, None)
