"""What the sessions of one gdb have in common."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import gdb

from cudaext_gdb.core.known import Known
from cudaext_gdb.core.scratch import Scratch
from cudaext_gdb.core.settings import Settings
from cudaext_gdb.core.sources import Sources
from cudaext_gdb.gdbx.displays import Displays
from cudaext_gdb.gdbx.hooks import Hooks
from cudaext_gdb.gdbx.old_locations import OldLocations


class Signal(list[Callable[..., Any]]):
    """Lets a lower layer call the higher ones that have asked for it."""

    def __call__(self, *arguments: object) -> None:
        for listener in list(self):
            listener(*arguments)


class Shared:
    def __init__(self) -> None:
        self.settings = Settings()
        self.scratch = Scratch()
        self.sources = Sources(self.scratch)
        self.hooks = Hooks()
        self.displays = Displays()
        self.old_locations = OldLocations()
        self.known: dict[int, Known] = {}
        self.gpus: list[gdb.Inferior] = []
        self.launch_breaks = "none"
        #: The file and line of "cuda break-launch at".
        self.launch_line: tuple[str, int] | None = None
        self.trace_file = ""
        #: Whether there is a software watchpoint.
        self.watching = False
        self.any_live = False
        self.busy = 0
        #: Symbol files are being added or removed.
        self.syncing = False
        #: The missing source files that the user has been told of.
        self.sourceless: set[str] = set()

        #: With a dormant session: the GPU is wanted now.
        self.on_demand = Signal()
        #: With a session whose symbols have changed.
        self.on_symbols = Signal()
        #: With a session that has become dormant, live or a dump, or is about to end.
        self.on_begin = Signal()
        self.on_end = Signal()
        #: With the session of a process that is ending, and whether it has an exit code.
        self.on_exit = Signal()
        #: gdb has a program with GPU code, a GPU breakpoint or a GPU.
        self.on_cuda = Signal()
        #: gdb has read a file with GPU code in it.
        self.on_program = Signal()
        self.on_resume = Signal()
        #: With the session, a write to watched memory, and where it wants a breakpoint.
        self.on_write = Signal()
        #: At each stop of the user's, first. Then with the session, if a host thread has stopped,
        #: or with the session and the cause if a GPU thread has.
        self.on_stop = Signal()
        self.on_host_stop = Signal()
        self.on_gpu_stop = Signal()
        #: Last at a host stop, with whether it may end a step, and the command that would resume.
        self.on_host_settled = Signal()

    def is_gpu(self, inferior: gdb.Inferior) -> bool:
        return inferior in self.gpus

    @contextlib.contextmanager
    def own_doing(self) -> Iterator[None]:
        """Within this, stops and calls are the plugin's and not the user's."""
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1
