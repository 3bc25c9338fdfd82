"""The second inferior, which stands for the GPU, and its connection to the engine's stub."""

import contextlib
import signal
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb import frame_function, host_commands, mi_token, symbols
from cudaext_gdb.guest import (
    blocked,
    define_hook,
    guarded,
    quoted,
    run,
    select_inferior,
    selection_kept,
    setting,
)
from cudaext_gdb.session import current

_LIFT = "cudaext-lift-breakpoints"
_connecting = False
_stood_aside = False
_service: gdb.Breakpoint | None = None


def allow_non_stop_remotes() -> None:
    """Run remote targets in non-stop mode underneath, as gdb already runs local processes.

    One command can then resume both the host and the GPU. gdb refuses to change this while a
    process lives, so it is set now, and unset while the user connects to a stub of their own.
    """
    _set_non_stop("on")
    for command in ("remote", "extended-remote"):
        define_hook(f"target hook-{command}", "gpu_inferior.before_connection")
    gdb.events.connection_removed.connect(_after_connection)  # Scripts get no prompt.
    gdb.events.before_prompt.connect(_after_connection)  # The connection may have failed.


def _set_non_stop(value: str) -> bool:
    try:
        run(f"maint set target-non-stop {value}")
    except gdb.error:
        return False
    return True


def before_connection() -> None:
    global _stood_aside
    if not _connecting:
        _stood_aside = True
        _set_non_stop("auto")


def _after_connection(*_: object) -> None:
    global _stood_aside
    if _stood_aside and not any(i.connection and i != current.gpu for i in gdb.inferiors()):
        _stood_aside = not _set_non_stop("on")


class _Service(gdb.Breakpoint):
    def stop(self) -> bool:
        guarded(symbols.sync)(False)
        return False


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    # gdb 13 acts on SIGTERM wherever it is, and aborts if that is an inferior with no thread.
    with (
        blocked(signal.SIGTERM),
        current.own_doing(),
        setting("suppress-cli-notifications", True),
        setting("schedule-multiple", False),
    ):
        yield


def _lift_breakpoints(thread: gdb.InferiorThread, gpu: gdb.Inferior) -> None:
    """Take the host's breakpoints out: gdb 15 to 17 loop forever if we connect with them in.

    `disconnect` in an unconnected inferior does that, then fails. `thread apply -s` swallows the
    failure.
    """
    run(f"thread apply {thread.inferior.num}.{thread.num} -q -s {_LIFT} {gpu.num}")


def _connect(running: bool) -> gdb.Inferior:
    global _connecting, _service
    ready = gdb.parameter("non-stop") or "is on" in run("maint show target-non-stop")
    if not ready and not _set_non_stop("on"):
        raise gdb.GdbError(
            'cudaext must be loaded before the program starts; "maint set target-non-stop on" '
            "after it has ended, and run it again"
        )
    thread = gdb.selected_thread()
    gpu = current.gpu
    if gpu is None or not gpu.is_valid():
        run("add-inferior -no-connection")
        current.gpu = gpu = max(gdb.inferiors(), key=lambda inferior: inferior.num)
    select_inferior(gpu)
    if gpu.progspace.filename is None:
        run(f"file -readnow {quoted(current.store('GPU', _native.idle_symbols()))}")
    if _service is None:
        host_commands.install()
        frame_function.install()
        gdb.execute(f"define {_LIFT}\ninferior $arg0\ndisconnect\nend")
        _service = _Service("-qualified cudaext_service", internal=True)
    if thread is not None and running:
        _lift_breakpoints(thread, gpu)
    _connecting = True
    try:
        run(f"target extended-remote {current.engine.socket_path()}")
    finally:
        _connecting = False
        if thread is not None and running:  # Any new breakpoint puts them all back.
            thread.switch()
            gdb.Breakpoint(f"*{gdb.newest_frame().pc():#x}", internal=True).delete()
    return gpu


def announce(pid: int) -> None:
    """Bring the GPU into a program that is running, without stopping it."""
    with _quiet(), selection_kept(False):
        gpu = current.gpu
        if gpu is None or not gpu.is_valid() or gpu.connection is None:
            gpu = _connect(running=True)
            mi_token.forget_resume()
        select_inferior(gpu)
        symbols.sync(False)
        current.engine.prepare(pid, current.host is not None and current.host.was_attached, False)
        current.engine.announce()


def attach(pid: int, leave_running: bool) -> None:
    """Bring in the GPU, stopped.

    By connecting afresh: `attach` finishes in gdb's event loop, which we may be inside.
    """
    with _quiet(), selection_kept():
        current.engine.prepare(pid, leave_running, True)
        _connect(running=False)
        symbols.sync(False)


def on_new_thread(event: gdb.NewThreadEvent) -> None:
    if event.inferior_thread.inferior == current.gpu:
        _name(event.inferior_thread, "GPU")


def _name(thread: gdb.InferiorThread, focus: str) -> None:
    thread.name = focus if thread.ptid[1] == _native.FOCUS_THREAD else "GPU events"


def name_threads(focus: str = "GPU") -> None:
    for thread in current.gpu.threads() if current.gpu else ():
        _name(thread, focus)


@contextlib.contextmanager
def events_thread_selected() -> Iterator[None]:
    with selection_kept(False):
        if current.gpu is not None:
            select_inferior(current.gpu)
            for thread in current.gpu.threads():
                if thread.ptid[1] != _native.FOCUS_THREAD:
                    thread.switch()
        yield


def end() -> None:
    if current.gpu is not None and current.gpu.is_valid() and current.gpu.pid:
        with _quiet(), setting("print inferior-events", False):
            if current.gpu.threads():
                # After `kill` in mid-step off a breakpoint, gdb would never resume anything again.
                run(f"detach inferiors {current.gpu.num}")
            else:
                # At an exec, gdb drops every other thread with the host's pid, ours included, and
                # it will not kill an inferior that has none. A stop brings them back for next time.
                current.engine.request_service(True)
