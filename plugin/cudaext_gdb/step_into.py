"""Makes `step` on a launch end in the kernel."""

import time

import gdb

from cudaext import _native
from cudaext_gdb import launch_stubs, lifecycle, mi_token, process
from cudaext_gdb.guest import warn
from cudaext_gdb.session import current

#: How long `step` waits for a kernel to start once its launch has returned.
_LAUNCH_SECONDS = 5

_was_in_stub = False
_launch_guard: list[process.Hook] = []


def disarm() -> None:
    """Any stop ends the step."""
    if _launch_guard:
        process.remove(_launch_guard)
        current.engine.break_at_next_launch("")


def in_stub() -> bool:
    frame = gdb.newest_frame()
    return (
        frame.function() is not None
        and launch_stubs.in_cuda_file(frame.pc())
        and launch_stubs.is_kernel_stub(frame.pc())
    )


def follow(stepped: bool, resume: str) -> None:
    """`step` on a launch ends in the kernel's host stub. Go on from there to the kernel."""
    global _was_in_stub
    if not stepped or gdb.selected_thread() is None or current.state == "dump":
        _was_in_stub = False
        return
    frame = gdb.newest_frame()
    function = frame.function()
    inside = in_stub()
    entered, _was_in_stub = inside and not _was_in_stub, inside
    if not entered or function is None or current.failure:
        return
    # `stepi` stops at the stub's first instruction; whoever does that wants to see it.
    if frame.type() != gdb.INLINE_FRAME and frame.pc() == int(function.value().address or 0):
        return
    if frame.pc() > (launch_stubs.launch_call(frame.pc()) or 0):
        return  # `advance` or `until` has come here, after the launch.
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
    mi_token.execute(resume)
    thread = gdb.selected_thread()
    if not current.on_gpu() and thread is not None and thread.is_stopped():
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
