"""The inferior that stands for a process's GPUs, and its connection to the engine's stub."""

import contextlib
import signal
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb.core import symbols
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import frame_function, mi_token
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.hidden import Hidden
from cudaext_gdb.gdbx.mi_records import run_notifying
from cudaext_gdb.gdbx.parameters import setting
from cudaext_gdb.gdbx.quoting import quoted
from cudaext_gdb.gdbx.selection import select_inferior, selected_thread, selection_kept
from cudaext_gdb.gdbx.signals import blocked


@contextlib.contextmanager
def _quiet(session: GpuSession) -> Iterator[None]:
    # gdb 13 acts on SIGTERM wherever it is, and aborts if that is an inferior with no thread.
    with (
        blocked(signal.SIGTERM),
        session.shared.own_doing(),
        setting("suppress-cli-notifications", True),
        setting("schedule-multiple", False),
    ):
        yield


def require_non_stop(registry: Registry) -> None:
    if not registry.remotes.make_ready():
        raise gdb.GdbError(
            'cudaext was loaded after the program had started; "run" it again, or "detach" and '
            '"attach"'
        )


def _connect(registry: Registry, session: GpuSession, running: bool) -> None:
    require_non_stop(registry)
    thread = selected_thread()
    if (gpu := session.gpu) is None:
        run_notifying("add-inferior -no-connection")
        session.gpu = gpu = max(gdb.inferiors(), key=lambda inferior: inferior.num)
    select_inferior(gpu)
    if not gpu.progspace.objfiles():
        registry.displays.before_symbols_go()
        run(f"file -readnow {quoted(registry.scratch.store('GPU', _native.idle_symbols()))}")
    if len(registry.gpus) == 1:
        frame_function.install()
    if registry.service is None:
        serve = registry.in_flight(lambda: symbols.sync(registry.current(), False))
        registry.service = Hidden("-qualified cudaext_service", serve)
    # Breakpoints are out for a moment, which the other GPUs must not use to pass them.
    others = [it.engine for it in registry.live() if it is not session and running]
    for engine in others:
        engine.pause(True)
    try:
        socket = session.engine.listen(registry.scratch.path)
        registry.remotes.connect(socket, thread if running else None)
    finally:
        for engine in others:
            engine.pause(False)


def prepare(registry: Registry, session: GpuSession) -> None:
    """Connect while the program runs. The inferior has no threads until `announce`."""
    if session.gpu is None or session.gpu.connection is None:
        with _quiet(session), selection_kept(False):
            _connect(registry, session, running=True)
            mi_token.forget_resume()


def announce(session: GpuSession, pid: int, attached: bool) -> None:
    """Bring the GPU into a program that is running, without stopping it."""
    with _quiet(session), selection_kept(False):
        symbols.sync(session, False)
        session.engine.hand_over()
        session.engine.present(pid, attached, False)


def attach(registry: Registry, session: GpuSession, pid: int, leave_running: bool) -> None:
    """Bring in the GPU, stopped.

    By connecting afresh: `attach` finishes in gdb's event loop, which we may be inside.
    """
    with _quiet(session), selection_kept():
        session.engine.hand_over()
        session.engine.present(pid, leave_running, True)
        _connect(registry, session, running=False)
        symbols.sync(session, False)
        gdb.selected_inferior().threads()  # Only this tells gdb that none of them runs.


@contextlib.contextmanager
def events_thread_selected(session: GpuSession) -> Iterator[None]:
    with selection_kept(False):
        if session.gpu is not None:
            select_inferior(session.gpu)
            for thread in session.gpu.threads():
                if thread.ptid[1] != _native.FOCUS_THREAD:
                    thread.switch()
        yield


def end(session: GpuSession, host_died: bool = False) -> None:
    if (gpu := session.gpu) is not None and gpu.pid:
        with _quiet(session), setting("print inferior-events", False):
            if gpu.threads():
                # After `kill` in mid-step off a breakpoint, gdb would never resume anything again.
                # But `detach` crashes it if a thread that has died was in such a step.
                kills = host_died and session.engine.status().at_rest
                run(f"{'kill' if kills else 'detach'} inferiors {gpu.num}")
            else:
                # At an exec, gdb drops every other thread with the host's pid, ours included, and
                # it will not kill an inferior that has none. A stop brings them back for next time.
                session.engine.request_service()


def on_inferior_deleted(registry: Registry, inferior: gdb.Inferior) -> None:
    """gdb would complain of a breakpoint that is left with no location, and disable it."""
    if registry.service and not any(it.is_valid() and it != inferior for it in registry.gpus):
        registry.service.delete()
        registry.service = None
