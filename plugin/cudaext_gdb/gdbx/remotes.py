"""Connecting a further inferior to a stub, beside local processes."""

import signal
from collections.abc import Callable

import gdb

from cudaext import _native
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.hooks import Hooks
from cudaext_gdb.gdbx.mi_records import run_notifying
from cudaext_gdb.gdbx.quoting import one_line

_LIFT = "cudaext-lift-breakpoints"


def _set_non_stop(value: str) -> bool:
    try:
        run(f"maint set target-non-stop {value}")
    except gdb.error:
        return False
    return True


class Remotes:
    """Runs remote targets in non-stop mode underneath, as gdb already runs local processes.

    One command can then resume both kinds. gdb refuses to change this while a process lives, so it
    is set at once, and unset while the user connects to a stub of their own (test_loading.py).
    """

    def __init__(self, hooks: Hooks, is_ours: Callable[[gdb.Inferior], bool]) -> None:
        self._is_ours = is_ours
        self._connecting = self._can_lift = False
        self._owed = not _set_non_stop("on")
        for command in ("remote", "extended-remote"):
            hooks.before(f"target {command}", self._stand_aside)
        gdb.events.connection_removed.connect(self.resume_duty)  # Scripts get no prompt.
        gdb.events.before_prompt.connect(self.resume_duty)  # The connection may have failed.

    def _stand_aside(self) -> None:
        if not self._connecting:
            self._owed = True
            _set_non_stop("auto")

    def resume_duty(self, *_: object) -> None:
        if self._owed and not any(i.connection and not self._is_ours(i) for i in gdb.inferiors()):
            self._owed = not _set_non_stop("on")

    def ready(self) -> bool:
        return bool(gdb.parameter("non-stop")) or "is on" in run("maint show target-non-stop")

    def make_ready(self) -> bool:
        return self.ready() or _set_non_stop("on")

    def connect(self, socket: str, running: gdb.InferiorThread | None) -> None:
        """Connect the selected inferior. `running` is a stopped thread of a program that runs."""
        if running is not None:
            self._lift_breakpoints(running)
        self._connecting = True
        try:
            run_notifying(f"target extended-remote {one_line(socket)}")
        finally:
            self._connecting = False
            if running is not None:  # Any new breakpoint puts them all back.
                running.switch()
                gdb.Breakpoint(f"*{gdb.newest_frame().pc():#x}", internal=True).delete()

    def _lift_breakpoints(self, thread: gdb.InferiorThread) -> None:
        """gdb 15 to 17 loop forever if we connect with breakpoints in (test_session.py).

        `disconnect` in an unconnected inferior takes them out, then fails. `thread apply -s`
        swallows the failure.
        """
        if not self._can_lift:
            gdb.execute(f"define {_LIFT}\ninferior $arg0\ndisconnect\nend")
            self._can_lift = True
        for other in gdb.inferiors():
            if other != thread.inferior and other.connection and other.connection.type == "native":
                _hold(other)
        inferior = gdb.selected_inferior().num
        run(f"thread apply {thread.inferior.num}.{thread.num} -q -s {_LIFT} {inferior}")


def _hold(inferior: gdb.Inferior) -> None:
    """Keep a process from passing its breakpoints, until gdb next looks for events.

    A traced thread stops at any signal. gdb passes this one in silence, and programs ignore it.
    """
    for thread in inferior.threads():
        if thread.is_running():
            _native.signal_thread(inferior.pid, thread.ptid[1], signal.SIGURG)
