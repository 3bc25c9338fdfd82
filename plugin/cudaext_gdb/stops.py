"""What the user is told at a stop."""

import os
import time
from collections.abc import Callable

import gdb

from cudaext import _native
from cudaext_gdb import breakpoints, gpu_inferior, launch_stubs, lifecycle, process, symbols
from cudaext_gdb.guest import say, setting, warn
from cudaext_gdb.session import current

#: How long `step` waits for a kernel to start once its launch has returned.
_LAUNCH_SECONDS = 5

#: Called with the cause after each stop in a GPU thread.
listeners: list[Callable[[str], None]] = []
_announced: str | None = None
_resumed = False
_was_in_stub = False
_launch_guard: list[process.Hook] = []
_sourceless: set[str] = set()


def on_continue(_: gdb.ContinueEvent) -> None:
    global _resumed
    if current.state == "live" and not current.busy and not _resumed:
        _resumed = True
        gpu_inferior.name_threads()  # gdb prints the name at a stop, before we can set it.
        breakpoints.note_printers()


def on_stop(event: gdb.StopEvent) -> None:
    global _resumed, _announced
    if current.busy:
        return
    _resumed = False
    if _launch_guard:
        process.remove(_launch_guard)
        current.engine.break_at_next_launch("")
    lifecycle.notice_attach()
    interrupted = getattr(event, "stop_signal", None) == "SIGINT"
    if interrupted and current.state == "dormant":
        lifecycle.attach()
    if current.active:
        cause = current.engine.shown(current.on_gpu())
        symbols.sync()
        if current.on_gpu():
            _on_gpu(cause, isinstance(event, gdb.BreakpointEvent))
        else:
            _announced = None
            _on_host(interrupted)
    symbols.restore_displays()
    if not current.on_gpu():
        _follow_step_into_kernel(event)


def _on_gpu(cause: str, at_breakpoint: bool) -> None:
    from cudaext_gdb import focus

    if cause == "dump":
        say("A GPU core dump cannot be run.")
    elif cause in ("exited", "failure") or not current.engine.has_target():
        if cause == "exited":
            say("[The GPU thread has exited; switching to the host.]")
        focus.select_host()
        gdb.execute("frame")
    elif cause == "fault":
        current.late_fault = None
        focus.forget_cached_state()
        announce_fault()
    else:
        announce_focus(always=cause == "launch" or at_breakpoint)
    for listener in list(listeners):
        listener(cause)


def announce_fault() -> None:
    from cudaext.render import render_fault
    from cudaext_gdb import reporting

    announce_focus(always=True)
    if fault := reporting.fault(with_stacks=False):
        say(render_fault(fault))


def announce_focus(always: bool) -> None:
    global _announced
    from cudaext_gdb import focus

    now = focus.rename()
    if now is not None and (always or str(now) != _announced):
        say(f"[{now}]")
    _announced = str(now)
    _explain_missing_source()


def _explain_missing_source() -> None:
    frame = gdb.newest_frame()
    source = frame.find_sal().symtab
    if source is None or source.filename in _sourceless or os.path.exists(source.fullname()):
        return
    _sourceless.add(source.filename)
    say(
        f'{source.filename} is missing. If it has moved, use "directory"; if it was compiled at\n'
        'run time, clear that compiler\'s cache. "cuda ptx" shows the PTX that the module embeds.'
    )


def _on_host(interrupted: bool) -> None:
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
    if fault is not None and lifecycle.stopped_for_fault:
        lifecycle.stopped_for_fault = False
        focus.move(None)
        with setting("scheduler-locking", "on"):
            gdb.execute("continue")
    elif fault is not None:
        warn(f'The GPU has a fault ({fault.name}). "continue" goes to it.')
    elif interrupted and current.engine.warp_count():
        focus.move(focus.find({}))
        gdb.execute("frame")
        announce_focus(always=True)


def _follow_step_into_kernel(event: gdb.StopEvent) -> None:
    """`step` on a launch ends in the kernel's host stub. Go on from there to the kernel."""
    global _was_in_stub
    if type(event) is not gdb.StopEvent or gdb.selected_thread() is None or current.state == "dump":
        _was_in_stub = False
        return
    frame = gdb.newest_frame()
    function = frame.function()
    in_stub = (
        function is not None
        and launch_stubs.in_cuda_file(frame.pc())
        and launch_stubs.is_kernel_stub(frame.pc())
    )
    entered, _was_in_stub = in_stub and not _was_in_stub, in_stub
    if not entered or function is None or current.failure:
        return
    # `stepi` stops at the stub's first instruction; whoever does that wants to see it.
    if frame.type() != gdb.INLINE_FRAME and frame.pc() == int(function.value().address or 0):
        return
    if current.state == "dormant":
        lifecycle.attach()
    name = _native.plain_name(function.linkage_name)
    current.engine.break_at_next_launch(name.removeprefix("__wrapper__device_stub_"))
    caller = gdb.newest_frame().older()
    if caller is not None:
        inlined = frame.type() == gdb.INLINE_FRAME and launch_stubs.function_block(frame.pc())
        back = inlined.end if inlined else caller.pc()
        _launch_guard.append(process.Hook(back, lambda: _after_launch(name)))
        _launch_guard[0].thread = gdb.selected_thread().global_num
    _was_in_stub = False
    gdb.execute("continue")
    if not current.on_gpu() and gdb.selected_thread() is not None:
        gdb.execute("frame")


def _after_launch(kernel: str) -> bool:
    """Hold the host just past the launch until the kernel stops; stop here if it never does."""
    deadline = time.monotonic() + _LAUNCH_SECONDS
    while current.state == "live" and time.monotonic() < deadline:
        if current.engine.stop_waiting():
            return False
        time.sleep(0.002)
    warn(f"{kernel} has not started: its launch failed, was captured in a graph, or is queued.")
    return True
