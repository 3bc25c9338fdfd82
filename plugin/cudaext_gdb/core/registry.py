"""All of the plugin's state: the processes, their sessions, and what those share."""

import functools
import os
import signal
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import gdb

from cudaext import _native
from cudaext_gdb.core.host_process import HostProcess
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.core.shared import Shared
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.define import Command, Completer, Function
from cudaext_gdb.gdbx.dprintf import Dprintfs
from cudaext_gdb.gdbx.output import guarded
from cudaext_gdb.gdbx.quoting import one_line
from cudaext_gdb.gdbx.remotes import Remotes
from cudaext_gdb.gdbx.signals import ctrl_c_passed_to

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Registry(Shared):
    def __init__(self) -> None:
        super().__init__()
        self.sessions: list[GpuSession] = []
        #: By inferior number.
        self.processes: dict[int, HostProcess] = {}
        self.remotes = Remotes(self.hooks, self.is_gpu)
        self.dprintfs = Dprintfs(self._saved_breakpoints)
        #: Whether gdb has had a program with GPU code, a GPU breakpoint or a GPU.
        self.knows_cuda = False
        #: The changes to breakpoints of this moment are the plugin's.
        self.updating = False
        self.exiting = False
        self.service: gdb.Breakpoint | None = None
        #: The user's values of the settings that a live GPU needs changed.
        self.settings_before: dict[str, object] = {}
        self._nobody = GpuSession(self)
        settings = self.settings
        for each in (
            settings.driver_timeout,
            settings.kernel_events,
            settings.detours,
            settings.precise_faults,
        ):
            each.listeners.append(self.configure)

    def owner(self, inferior: gdb.Inferior) -> GpuSession | None:
        """Return the session whose GPU inferior or home this is."""
        return next((it for it in self.sessions if inferior in (it.gpu, it.home)), None)

    def current(self) -> GpuSession:
        """Return the selected inferior's session, or else the only one that is in use."""
        own = self.owner(gdb.selected_inferior())
        in_use = [it for it in self.sessions if it.state != "none"]
        if own and (own.state != "none" or own.host):
            return own
        if len(in_use) == 1:
            return in_use[0]
        return own or (self.sessions[0] if len(self.sessions) == 1 else self._nobody)

    def claim(self, inferior: gdb.Inferior, for_dump: bool = False) -> GpuSession:
        """Return an inferior's session, giving it one that is free if it has none."""
        session = self.owner(inferior)
        if session and session.state == "dump" and not for_dump:
            session.home, session = None, None  # The dump stays open beside the process.
        if session is None:
            session = next((it for it in self.sessions if self._is_free(it)), None)
            if session is None:
                self.sessions.append(session := GpuSession(self))
            session.home = inferior
            session.forget_run()
        return session

    @staticmethod
    def _is_free(session: GpuSession) -> bool:
        return session.state == "none" and session.process is None

    def live(self) -> list[GpuSession]:
        return [it for it in self.sessions if it.state == "live"]

    def configure(self) -> None:
        for session in self.sessions:
            session.configure()

    def break_on_launch(self, which: str) -> None:
        _native.check_launch_breaks(which)
        self.launch_breaks, self.launch_line = which, None
        self.configure()
        for session in self.sessions:
            if session.state == "dormant" and which != "none":
                session.require()

    def note_cuda(self) -> None:
        if not self.knows_cuda:
            self.knows_cuda = True
            with self.hooks.together():
                self.on_cuda()

    def command(
        self,
        name: str,
        body: Callable[[GpuSession, str], None],
        *completers: Completer,
        text: str | None = None,
    ) -> None:
        """Define a command. `body` gets the session and the argument; its docstring is the help."""
        Command(name, lambda it: body(self.current(), it), *completers, text=text or body.__doc__)

    def function(
        self,
        name: str,
        arity: int,
        body: Callable[..., "gdb.Value | bool"],
        text: str | None = None,
    ) -> None:
        """Define `$name` in the same way."""
        Function(name, arity, lambda *them: body(self.current(), *them), text or body.__doc__)

    def in_flight(self, handler: Callable[_P, _R]) -> Callable[_P, _R | None]:
        """Wrap what gdb calls while the program runs. A Ctrl-C meanwhile goes to the program."""
        safe = guarded(handler)

        @functools.wraps(handler)
        def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R | None:
            with ctrl_c_passed_to(self.interrupt_program):
                return safe(*args, **kwargs)
            return None

        return wrapper

    def interrupt_program(self) -> None:
        for process in [it for it in self.processes.values() if it.lives()][:1]:
            os.kill(process.pid, signal.SIGINT)

    def _saved_breakpoints(self) -> str:
        path = os.path.join(self.scratch.path, "breakpoints")
        with self.own_doing():
            run(f"save breakpoints {one_line(path)}")
        with open(path, encoding="utf-8", errors="surrogateescape") as saved:
            return saved.read()

    def shut_down(self) -> None:
        for session in self.sessions:
            session.shut_down()
        self.scratch.remove()
