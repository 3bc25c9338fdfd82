"""What is being debugged on the GPU, and the engine that does it."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Literal

import gdb

from cudaext import _native
from cudaext_gdb import settings
from cudaext_gdb.guest import yield_to_ctrl_c

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from cudaext.report import Fault
    from cudaext_gdb.process import Library


class Session:
    def __init__(self) -> None:
        #: "dormant" is a program that uses CUDA while `set cuda engage on-demand` leaves it be.
        self.state: Literal["none", "dormant", "live", "dump"] = "none"
        self.host: gdb.Inferior | None = None
        self.gpu: gdb.Inferior | None = None
        self.libcuda: Library | None = None
        #: The host thread that the user was last in.
        self.host_thread: gdb.InferiorThread | None = None
        #: Whether the last run called cuInit.
        self.saw_cuda = False
        self.start_failure: str | None = None
        #: A fault that was found only as the program exited.
        self.late_fault: Fault | None = None
        self.launch_breaks = "none"
        self.stopped_at_launch = False
        self.busy = 0
        #: Tells of a Ctrl-C that gdb cannot see for itself.
        self.interrupted: Callable[[], bool] | None = None
        self._engine: _native.Engine | None = None
        self._directory: str | None = None
        settings.driver_timeout.listeners.append(self._configure)
        settings.kernel_events.listeners.append(self._configure)

    @property
    def directory(self) -> str:
        """A private directory, removed when gdb exits."""
        if self._directory is None:
            import tempfile

            self._directory = tempfile.mkdtemp(prefix="cudaext-")
        return self._directory

    @property
    def started(self) -> bool:
        return self._engine is not None

    @property
    def engine(self) -> _native.Engine:
        if self._engine is None:
            _native.set_interrupt_check(self._look_for_interrupt)
            self._engine = _native.Engine(self.directory)
            self._configure()
        return self._engine

    def _look_for_interrupt(self) -> None:
        yield_to_ctrl_c()
        if self.interrupted and self.interrupted():
            raise KeyboardInterrupt

    def _configure(self) -> None:
        if self._engine is not None:
            self._engine.set_timeout(max(1, settings.driver_timeout.value))
            self._engine.set_launch_log(settings.kernel_events.value)

    @property
    def active(self) -> bool:
        return self.state in ("live", "dump")

    @property
    def failure(self) -> str | None:
        """Why the GPU could not be debugged in this run."""
        return self.start_failure or (self._engine and self._engine.failure()) or None

    def on_gpu(self) -> bool:
        return self.active and gdb.selected_inferior() == self.gpu

    def gpu_thread(self) -> gdb.InferiorThread:
        for thread in self.gpu.threads() if self.gpu else ():
            if thread.ptid[1] == _native.FOCUS_THREAD:
                return thread
        raise gdb.GdbError("The GPU has no thread yet. Let the program run a little further.")

    def require(self) -> _native.Engine:
        """Return the engine, for a command that needs a stopped GPU; else raise GdbError."""
        if self.state == "dormant":
            from cudaext_gdb import lifecycle

            lifecycle.attach()
        if failure := self.failure:
            raise gdb.GdbError(f"The GPU cannot be debugged in this run: {failure}.")
        if not self.active:
            raise gdb.GdbError(
                "The program has not initialised CUDA yet."
                if gdb.selected_inferior().pid
                else 'No GPU is being debugged. Use "run", "attach PID" or "cuda core FILE".'
            )
        if self.gpu_thread().is_running():
            raise gdb.GdbError('The GPU is running. Stop it with Ctrl-C or "interrupt -a".')
        return self.engine

    @contextlib.contextmanager
    def own_doing(self) -> Iterator[None]:
        """Within this, stops and calls are the plugin's and not the user's."""
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1

    def store(self, name: str, contents: bytes) -> str:
        """Put a file in the private directory, unless it is there, and return its path."""
        path = os.path.join(self.directory, name)
        if not os.path.exists(path):
            with open(path, "wb") as file:
                file.write(contents)
        return path

    def break_on_launch(self, which: str) -> None:
        self.engine.set_launch_breaks(which)
        self.launch_breaks = which
        if self.state == "dormant" and which != "none":
            self.require()

    def open_dump(self, path: str) -> None:
        from cudaext_gdb import lifecycle

        lifecycle.open_dump(path)

    def shut_down(self) -> None:
        self._engine = None
        if self._directory is not None and os.path.isdir(self._directory):
            import shutil

            shutil.rmtree(self._directory, ignore_errors=True)


current = Session()
