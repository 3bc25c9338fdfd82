"""Does for the engine what only the process's tracer can, as it joins the driver and leaves it."""

import contextlib
import os
import time

import gdb

from cudaext import _native
from cudaext_gdb.core import process
from cudaext_gdb.core.process import Library
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of


def describe(session: GpuSession, libcuda: Library) -> _native.DriverInProcess:
    # The engine loads this library, and root must not run another user's code.
    trusted = (0, os.geteuid())
    if (
        os.stat(f"/proc/{libcuda.pid}").st_uid not in trusted
        and os.stat(libcuda.path).st_uid not in trusted
    ):
        raise gdb.GdbError(f"{libcuda.path} belongs to another user; run gdb as that user")
    choice = session.shared.settings.launch_sites.value
    if choice is None:
        choice = process.embeds_gpu_code(text_of(gdb.selected_inferior().progspace, "filename"))
    return _native.DriverInProcess(libcuda.path, libcuda.base, choice)


def attach(session: GpuSession, libcuda: Library) -> None:
    """With the process stopped and selected. It runs for a moment."""
    session.engine.begin_attach(describe(session, libcuda))
    usleep = process.libraries(libcuda.pid, r"libc[.-]")[0].address("usleep")
    while not (errand := session.engine.next_errand()).done:
        _call(session, errand.function or usleep, 0 if errand.function else 10_000)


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


def rescue(session: GpuSession) -> None:
    if not session.rescued and session.engine.status().lost:
        session.rescued = True
        silence(session)
