"""Keeps the frame that the user has gone up to (test_selected_frame.py).

gdb silently selects frame 0 whenever it looks into another inferior's symbols, as for a location,
and the next `print` is then of the wrong frame. The commands that do so are hooked only from the
choice of an outer frame to the next resume: cudaext uses some of them while the program runs.
"""

import contextlib
import functools

import gdb

from cudaext_gdb.gdbx.hooks import Hooks
from cudaext_gdb.gdbx.selection import OuterFrame, outer_frame, return_to, stopped_thread

_LOSING = (
    "list", "edit", "break", "tbreak", "hbreak", "thbreak", "rbreak", "dprintf", "trace", "clear",
    "until", "advance", "jump", "info line", "info scope", "info macros", "info breakpoints",
    "save breakpoints",
)  # fmt: skip
_CHOOSING = (
    "up", "up-silently", "frame", "select-frame",
    *(f"{it} {by}" for it in ("frame", "select-frame") for by in ("level", "function", "address")),
)  # fmt: skip


class FrameKeeper:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._started = self._armed = self._prompted = False
        #: By command, since one can run inside another.
        self._before: dict[str, OuterFrame | None] = {}
        self._actions = [
            (it, functools.partial(self._note, it), functools.partial(self._restore, it))
            for it in _LOSING
        ]

    def start(self) -> None:
        """Nothing is hooked until this, which is for when there can be a second inferior."""
        if not self._started:
            self._started = True
            with self._hooks.together():
                for command in _CHOOSING:
                    self._hooks.after(command, self.arm)
        self.arm()

    def arm(self) -> None:
        if self._started and not self._armed and outer_frame():
            self._armed = True
            with self._hooks.together():
                for command, note, restore in self._actions:
                    self._hooks.before(command, note)
                    self._hooks.after(command, restore)

    def disarm(self) -> None:
        self._before.clear()
        if self._armed:
            self._armed = False
            with self._hooks.together():
                for command, note, restore in self._actions:
                    self._hooks.no_longer_before(command, note)
                    self._hooks.no_longer_after(command, restore)

    def at_prompt(self) -> None:
        """A command that fails runs no hook. Before the first prompt, others may have followed."""
        if self._prompted:
            for frame in self._before.values():
                return_to(frame)
        self._before.clear()
        self._prompted = True
        if self._started and not self._armed and stopped_thread():
            with contextlib.suppress(gdb.error):  # The thread may have ended unreported.
                self._hooks.silently(self.arm)  # Outside a command, finding the frame leaks.

    def _note(self, command: str) -> None:
        self._before[command] = outer_frame()

    def _restore(self, command: str) -> None:
        return_to(self._before.pop(command, None))
