"""Does for the engine what only the process's tracer can, as it joins the driver and leaves it."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb.core import breakpoints, process
from cudaext_gdb.core.host_process import HostProcess
from cudaext_gdb.core.process import Library
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import warn
from cudaext_gdb.gdbx.selection import selection_kept

_FAULT = (
    "Its GPU had a fault, which the driver would have cleared, and the program would have gone on "
    "with wrong results."
)
_AT_BREAKPOINT = (
    "A GPU thread may have met one of the lost engine's breakpoints, and would go on from it with "
    "wrong results."
)
_UNCONNECTED = "In cuInit, it would have waited for ever for the lost engine."


def _trusted(libcuda: Library) -> tuple[str, int]:
    # The engine loads this library, and root must not run another user's code.
    trusted = (0, os.geteuid())
    if (
        os.stat(f"/proc/{libcuda.pid}").st_uid not in trusted
        and os.stat(libcuda.path).st_uid not in trusted
    ):
        raise gdb.GdbError(f"{libcuda.path} belongs to another user; run gdb as that user")
    return libcuda.path, libcuda.base


def describe(session: GpuSession, libcuda: Library) -> _native.DriverInProcess:
    choice = session.shared.settings.launch_sites.value
    if choice is None:
        choice = process.embeds_gpu_code(text_of(gdb.selected_inferior().progspace, "filename"))
    return _native.DriverInProcess(*_trusted(libcuda), choice)


@contextlib.contextmanager
def calling_into(registry: Registry, host: HostProcess) -> Iterator[None]:
    """Keep the user's selection, signals and breakpoints apart from our calls in the process."""
    from cudaext_gdb.gdbx.program_signals import signals_kept

    with (
        selection_kept(),
        signals_kept(host.pid),
        breakpoints.host_stops_lifted(registry, host.inferior),
    ):
        yield


def attach(session: GpuSession, libcuda: Library) -> None:
    """With the process stopped and selected. It runs for a moment."""
    by_chance = queries.why_stopped() in ("attach", "interrupt")
    session.engine.begin_attach(describe(session, libcuda))
    _run_traced(session, libcuda.pid, may_move=by_chance)


def _run_traced(session: GpuSession, pid: int, may_move: bool) -> None:
    """The selected thread does the errands, and so stays where it is while the others run.

    It can be inside the driver with a lock. If it `may_move`, it then runs at every other turn.
    """
    usleep = process.libraries(pid, r"libc[.-]")[0].address("usleep")
    own, moved = gdb.selected_thread(), False
    while not (errand := session.engine.next_errand()).done:
        moved = may_move and errand.stalled and not moved
        (max(own.inferior.threads(), key=lambda it: it.num) if moved else own).switch()
        _call(session, errand.function or usleep, 0 if errand.function else 10_000)
    own.switch()


def lift_breakpoints(session: GpuSession, pid: int) -> None:
    """Connecting leaves them in the stopped process, where a gdb that dies would leave them too."""
    _call(session, process.libraries(pid, r"libc[.-]")[0].address("getpid"), 0)


def _call(session: GpuSession, function: int, argument: int) -> None:
    from cudaext_gdb.gdbx.calls import call

    try:
        call(function, argument, session.shared.settings.timeout)
    except TimeoutError:
        raise gdb.GdbError('the driver did not answer within "set cuda driver-timeout"') from None


def detach(session: GpuSession, pid: int) -> None:
    """Leave a process that gdb has already let go, so that it runs as it would have alone."""
    session.engine.begin_detach()
    _run_untraced(session, pid)


def _run_untraced(session: GpuSession, pid: int) -> None:
    while not (errand := session.engine.next_errand()).done:
        if errand.function:
            _native.call_in_process(pid, errand.function, session.shared.settings.timeout)
        else:
            time.sleep(0.002)


def silence(session: GpuSession) -> None:
    """The process must not wait for an engine that has gone to take its events."""
    if libcuda := session.process and session.process.libcuda:
        with contextlib.suppress(OSError, gdb.GdbError):
            libcuda.write("cudbgIpcFlag", 0)


def rescue(session: GpuSession, host: HostProcess, traced: bool) -> None:
    """Free a process whose engine was lost, and whose GPU may stay suspended.

    A new engine attaches and detaches. A `traced` process is stopped and selected.
    If it cannot go on, the GPU is left as it is, and `session.doom` says why.
    """
    from cudaext_gdb.gdbx.calls import Crashed

    libcuda = host.libcuda
    if libcuda is None:
        return
    for flag in ("cudbgIpcFlag", "cudbgDebuggerInitialized", "cudbgDebuggerCapabilities"):
        libcuda.write(flag, 0)
    if not host.has_initialised_cuda():
        return
    # On driver 580 such a job has computed a wrong result, and a new client cannot foresee it.
    if session.engine.status().planted:
        session.doom = _AT_BREAKPOINT
        return
    helper = GpuSession(session.shared)

    def run_errands() -> None:
        if traced:
            min(host.inferior.threads(), key=lambda it: it.num).switch()
            _run_traced(helper, host.pid, may_move=True)
        else:
            _run_untraced(helper, host.pid)

    try:
        helper.spawn(host.pid)
        helper.engine.begin_attach(_native.DriverInProcess(*_trusted(libcuda), False))
        run_errands()
        if helper.engine.status().doomed:
            return
        helper.engine.begin_detach()
        run_errands()
    except _native.Busy:
        raise
    except (_native.Error, gdb.GdbError) as error:
        # gdb would wait for ever for a program whose GPU stays suspended.
        now = helper.engine.status()
        stuck = traced and (session.engine.status().held or (now.lost and now.held))
        if not isinstance(error, Crashed) and not (stuck and host.lives()):
            raise
        session.doom = f"It cannot be freed from the lost engine: {str(error).rstrip('.')}."
    finally:
        if helper.engine.status().doomed:
            session.doom = _FAULT
        helper.dismiss_engine(at_once=bool(session.doom))


def end_if_doomed(session: GpuSession, pid: int) -> None:
    status = session.engine.status()
    if (status.doomed or session.doom) and process.lives(pid):
        os.kill(pid, signal.SIGKILL)
        why = session.doom or (_UNCONNECTED if status.connecting else _FAULT)
        warn(f"Process {pid} has been killed. {why}")
