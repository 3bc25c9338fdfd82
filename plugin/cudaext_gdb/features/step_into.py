"""Makes `step` on a launch end in the kernel."""

import signal
import time
from collections.abc import Callable

import gdb

from cudaext import _native
from cudaext_gdb.core import launch_stubs
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import hidden, mi_token
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.output import warn
from cudaext_gdb.gdbx.selection import selected_thread, stopped_thread

#: How long `step` waits for a kernel to start once its launch has returned.
_LAUNCH_SECONDS = 5


def _in_stub() -> bool:
    frame = gdb.newest_frame()
    return (
        frame.function() is not None
        and launch_stubs.in_cuda_file(frame.pc())
        and launch_stubs.is_kernel_stub(frame.pc())
    )


class _Follower:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._was_in_stub = self._skipping = False
        self._guard: list[hidden.Hook] = []
        #: The kernel to stop at, and the inferior that launches it.
        self._wanted: tuple[str, gdb.Inferior] | None = None

    def skip_dimensions(self) -> None:
        """Or `step` on a launch would go through dim3's constructor first."""
        if not self._skipping:
            self._skipping = True
            run("skip -rfunction ^dim3::dim3")

    def disarm(self) -> None:
        """Any stop ends the step."""
        hidden.remove(self._guard)
        wanted, self._wanted = self._wanted, None
        if wanted and (session := self._registry.owner(wanted[1])) and session.started:
            session.engine.break_at_next_launch("")

    def arm(self, session: GpuSession) -> None:
        """Also when the launch is what starts the GPU."""
        if self._wanted and session.state == "live" and session.host == self._wanted[1]:
            session.engine.break_at_next_launch(self._wanted[0])
            session.engine.catch_up()

    def follow(self, stepped: Callable[[], bool], resume: str) -> None:
        """`step` on a launch ends in the kernel's host stub. Go on from there to the kernel."""
        session = self._registry.current()
        inside = (
            self._registry.knows_cuda
            and selected_thread() is not None
            and gdb.selected_inferior().num in self._registry.processes
            and _in_stub()
            and stepped()
        )
        entered, self._was_in_stub = inside and not self._was_in_stub, inside
        if not entered or session.failure:
            return
        frame = gdb.newest_frame()
        function = frame.function()
        inlined = frame.type() == gdb.INLINE_FRAME
        # `stepi` stops at the stub's first instruction; whoever does that wants to see it.
        if function is None or not inlined and frame.pc() == int(function.value().address or 0):
            return
        if frame.pc() > (launch_stubs.launch_call(frame.pc()) or 0):
            return  # `advance` or `until` has come here, after the launch.
        if session.state == "dormant":
            self._registry.on_demand(session)
        name = _native.plain_name(function.linkage_name)
        self._wanted = name.removeprefix("__wrapper__device_stub_"), gdb.selected_inferior()
        self.arm(session)
        if (caller := gdb.newest_frame().older()) is not None:
            block = launch_stubs.function_block(frame.pc()) if inlined else None
            wait = self._registry.in_flight(lambda: _after_launch(self._registry.current(), name))
            self._guard.append(hidden.Hook(block.end if block else caller.pc(), wait))
            self._guard[0].thread = gdb.selected_thread().global_num
        self._was_in_stub = False
        mi_token.execute(resume)
        if not self._registry.current().on_gpu() and stopped_thread():
            gdb.execute("frame")


def _after_launch(session: GpuSession, kernel: str) -> bool:
    """Hold the host just past the launch until the kernel stops; stop here if it never does."""
    deadline = time.monotonic() + _LAUNCH_SECONDS
    while (
        session.state == "live"
        and time.monotonic() < deadline
        and signal.SIGINT not in signal.sigpending()
    ):
        if session.engine.stop_waiting():
            return False
        time.sleep(0.002)
    warn(f"{kernel} has not started: its launch failed, was captured in a graph, or is queued.")
    return True


def register(registry: Registry) -> None:
    follower = _Follower(registry)
    registry.on_stop.append(follower.disarm)
    registry.on_begin.append(follower.arm)
    registry.on_host_settled.append(follower.follow)
    registry.on_program.append(follower.skip_dimensions)
