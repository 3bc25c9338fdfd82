"""What is done when the program stops, and when it resumes."""

import contextlib
from collections.abc import Callable, Sequence

import gdb

from cudaext_gdb import (
    announce,
    breakpoints,
    displays,
    gpu_inferior,
    lifecycle,
    mi_token,
    process,
    step_into,
    symbols,
)
from cudaext_gdb.guest import define_hook, guarded, run, say, setting, warn
from cudaext_gdb.session import current

#: Called with the cause after each stop in a GPU thread.
listeners: list[Callable[[str], None]] = []
_resumed = False
_in_background = False


def on_continue(_: gdb.ContinueEvent) -> None:
    global _resumed
    if not current.busy and not _resumed:
        _resumed = True
        breakpoints.before_resume()
        displays.before_resume()
        gpu_inferior.name_threads()  # gdb prints the name at a stop, before we can set it.
        if _is_async():
            define_hook("hook-stop", "stops.before_report")


def on_prompt(*_: object) -> None:
    global _in_background
    _in_background = _resumed and any(
        thread.is_running() for inferior in gdb.inferiors() for thread in inferior.threads()
    )
    if _in_background:
        define_hook("hook-stop", "stops.before_report")


def _is_async() -> bool:
    """Return whether a resume returns at once, as it does after `&` and under most IDEs."""
    return _in_background or bool(gdb.parameter("mi-async"))


@guarded
def before_report() -> None:
    """Where resumes return at once, go on from a stop that is not the user's before it is shown.

    From the stop event it is too late: the front end has a stop to act on while the program runs,
    and gdb 13, which takes the command to be over, hangs or aborts.
    """
    if current.busy or not _is_async() or gdb.selected_thread() is None:
        return
    if current.on_gpu():
        _give_interrupt_a_thread()
    elif lifecycle.stopped_for_fault:
        _handle(None, "continue &")
    else:
        # Asked only there, since any command that we run sets off a breakpoint's `commands`.
        stepped = step_into.in_stub() and "after being stepped" in run("info program")
        step_into.follow(stepped, "continue &")


def _give_interrupt_a_thread() -> None:
    """`interrupt` with the GPU selected stops it with no thread in focus."""
    from cudaext_gdb import focus

    interrupted = gdb.newest_frame().name() == "no_gpu_thread" and "SIGINT" in run("info program")
    if interrupted and current.engine.has_target() and current.engine.warp_count():
        focus.move(focus.find({}))


def on_exited(_: gdb.ExitedEvent) -> None:
    global _resumed, _in_background
    _resumed = _in_background = False


def on_stop(event: gdb.StopEvent) -> None:
    global _in_background
    if not current.busy:
        resume = None if _is_async() else "continue"
        _in_background = False
        _handle(event, resume)


def _handle(event: gdb.StopEvent | None, resume: str | None) -> None:
    """`resume` is the command with which to go on from here, if that can be done."""
    global _resumed
    _resumed = False
    step_into.disarm()
    lifecycle.notice_attach()
    interrupted = getattr(event, "stop_signal", None) == "SIGINT"
    if interrupted and current.state == "dormant":
        lifecycle.attach()
    hit = event.breakpoints if isinstance(event, gdb.BreakpointEvent) else []
    # gdb runs the selected thread's breakpoint commands after any command of ours. If they resume
    # the program from inside this event, it hangs.
    scripted = any(breakpoint.is_valid() and breakpoint.commands for breakpoint in hit)
    aside = gpu_inferior.events_thread_selected if scripted else contextlib.nullcontext
    if current.active:
        cause = current.engine.shown(current.on_gpu())
        sync = symbols.sync_focus if hit and current.on_gpu() else symbols.sync
        with aside():
            sync()
        if current.on_gpu():
            _on_gpu(cause, hit)
        else:
            announce.forget_position()
            _on_host(interrupted, resume)
    if not scripted:
        displays.restore()
    if current.active:
        with aside():
            displays.note_disabled()
    if resume and not current.on_gpu():
        step_into.follow(type(event) is gdb.StopEvent, resume)


def _on_gpu(cause: str, hit: Sequence[gdb.Breakpoint]) -> None:
    from cudaext_gdb import focus

    if cause == "dump":
        say("A GPU core dump cannot be run.")
    elif cause in ("exited", "failure") or not current.engine.has_target():
        if cause == "exited":
            say("[The GPU thread has exited; switching to the host.]")
            breakpoints.end_gpu_watchpoints()
        _go_to_host()
    elif cause == "fault":
        current.late_fault = None
        focus.forget_cached_state()
        announce.fault()
    elif hit and all(map(_is_silent, hit)):
        focus.rename()
    else:
        announce.position(always=cause == "launch" or bool(hit))
    current.stopped_at_launch |= cause == "launch"
    for listener in list(listeners):
        listener(cause)


def _go_to_host() -> None:
    from cudaext_gdb import focus

    thread = gdb.selected_thread()
    try:
        focus.select_host()
        gdb.execute("frame")
    except gdb.error:
        # An exit that races with a stop is reported at the next resume. Until then gdb lists the
        # dead thread, and can evaluate nothing in it.
        if current.host is None or process.lives(current.host.pid):
            raise
        thread.switch()
        say('[The program has ended; "continue" says how.]')


def _is_silent(breakpoint: gdb.Breakpoint) -> bool:
    return breakpoint.is_valid() and (
        breakpoint.silent or (breakpoint.commands or "").startswith("silent\n")
    )


def _on_host(interrupted: bool, resume: str | None) -> None:
    from cudaext_gdb import api_failures, focus

    current.host_thread = gdb.selected_thread()
    api_failures.present()
    if (
        current.state != "live"
        or not current.engine.has_target()
        or current.gpu_thread().is_running()
    ):
        return
    gpu_inferior.name_threads()
    fault = current.engine.fault()
    if fault is not None and lifecycle.stopped_for_fault and resume:
        lifecycle.stopped_for_fault = False
        focus.move(None)
        with setting("scheduler-locking", "on"):
            mi_token.execute(resume)
    elif fault is not None:
        warn(f'The GPU has a fault ({fault.name}). "continue" goes to it.')
    elif interrupted and current.engine.warp_count():
        focus.move(focus.find({}))
        gdb.execute("frame")
        announce.position(always=True)
