"""One CUDA process or dump: its GPU inferior, and the engine that serves that."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Literal

import gdb

from cudaext import _native
from cudaext_gdb.gdbx.commands import speaks_mi

if TYPE_CHECKING:
    from collections.abc import Iterator

    from cudaext.report import Fault
    from cudaext_gdb.core.host_process import HostProcess
    from cudaext_gdb.core.shared import Shared
    from cudaext_gdb.gdbx.hidden import Hook


class GpuSession:
    """It outlives its run, to explain it, and so that the next can use the same inferior."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        #: "dormant" is a program that uses CUDA while the driver's debugger is not engaged.
        self.state: Literal["none", "dormant", "live", "dump"] = "none"
        #: The inferior that has the process, or that the dump was opened in.
        self.home: gdb.Inferior | None = None
        self.process: HostProcess | None = None
        #: The same inferior, from the first cuInit until the process ends.
        self.host: gdb.Inferior | None = None
        #: The host thread that the user was last in.
        self.host_thread: gdb.InferiorThread | None = None
        self.dump_path = ""
        #: The launches that were recorded of the process that was dumped.
        self.dump_ring = ""
        #: Of a dump that is read in place, when it was opened.
        self.dump_status: os.stat_result | None = None
        #: The symbol files of modules that the GPU inferior has, and those that only made gdb look.
        self.symbol_files: set[str] = set()
        self.reset_files: list[str] = []
        #: A location or condition was resolved in another inferior, and the GPU needs its own.
        self.need_reset = False
        self.watchpoints: list[gdb.Breakpoint] = []
        #: What makes a write to watched memory a breakpoint hit, or under MI a launch stop.
        self.marks: list[Hook] = []
        self._gpu: gdb.Inferior | None = None
        self._engine: _native.Engine | None = None
        self.forget_run()

    def forget_run(self) -> None:
        self.saw_cuda = False
        self.past_failure: str | None = None
        #: What the engine has warned of. Reports repeat it, since their readers may not see gdb.
        self.warnings: list[str] = []
        #: Why the program must not go on, if a rescue has found a reason.
        self.doom = ""
        #: A fault found only as the program exited, and whether the host has stopped for it.
        self.late_fault: Fault | None = None
        self.stopped_for_fault = False
        self.stopped_at_launch = False
        self.attach_owed = False
        self.uses_graphs = False
        #: A breakpoint hit will be reported at the next resume.
        self.hit_pending = False
        self.announced: str | None = None
        #: The copy that stands for each source file of each module.
        self.chosen_sources: dict[tuple[int, str], str] = {}

    @property
    def gpu(self) -> gdb.Inferior | None:
        if self._gpu is not None and not self._gpu.is_valid():  # After `remove-inferiors`.
            self.shared.gpus.remove(self._gpu)
            self._gpu = None
            self.symbol_files.clear()
        return self._gpu

    @gpu.setter
    def gpu(self, inferior: gdb.Inferior) -> None:
        self._gpu = inferior
        self.shared.gpus.append(inferior)

    @property
    def started(self) -> bool:
        return self._engine is not None

    @property
    def engine(self) -> _native.Engine:
        if self._engine is None:
            self._engine = _native.Engine()
        return self._engine

    def spawn(self, pid: int) -> None:
        """Give the process an engine of its own, unless it has one."""
        if not self.engine.status().pid:
            self.engine.spawn(
                os.path.join(os.path.dirname(_native.__file__), "cudaext-engine"), pid
            )
        self.configure()

    def configure(self) -> None:
        if self._engine is not None:
            shared = self.shared
            wishes = _native.Wishes(
                timeout=shared.settings.timeout,
                trace_file=shared.trace_file,
                launch_breaks=shared.launch_breaks,
                log_launches=shared.settings.kernel_events.value,
                uses_graphs=self.uses_graphs,
                watching=shared.watching and self.state != "dump",
                bystander=shared.any_live,
                mark_launches=speaks_mi(),
                detours=shared.settings.detours.value,
                precise_faults=shared.settings.precise_faults.value,
            )
            self._engine.configure(wishes)

    def dismiss_engine(self, at_once: bool = False) -> None:
        """A driver that is slow to let go is not waited for."""
        if self._engine is not None:
            self.past_failure = self.failure
            with contextlib.suppress(_native.Error), self.hurry():
                self._engine.guard({})
                if not at_once:
                    self._engine.close_target()
            self._engine.dismiss()

    @contextlib.contextmanager
    def hurry(self) -> Iterator[None]:
        """Within this, the engine has half a second or so in all. Then requests raise Busy."""
        self.engine.hurry(True)
        try:
            yield
        finally:
            self.engine.hurry(False)

    @property
    def active(self) -> bool:
        return self.state in ("live", "dump")

    @property
    def has_target(self) -> bool:
        return self._engine is not None and self._engine.status().has_target

    @property
    def failure(self) -> str | None:
        """Why the GPU could not be debugged in this run."""
        return self.past_failure or (self._engine and self._engine.status().failure) or None

    def on_gpu(self) -> bool:
        return self.active and gdb.selected_inferior() == self.gpu

    def hosts(self) -> list[gdb.Inferior]:
        """Return the process's inferior, or for a dump those that may have a host core."""
        if self.host or (self.home and self.home.is_valid() and self.home.pid):
            return [it for it in (self.host or self.home,) if it]
        return [it for it in gdb.inferiors() if it.pid and not self.shared.is_gpu(it)]

    def gpu_thread(self) -> gdb.InferiorThread:
        for thread in self.gpu.threads() if self.gpu else ():
            if thread.ptid[1] == _native.FOCUS_THREAD:
                return thread
        raise gdb.GdbError("The GPU has no thread yet. Let the program run a little further.")

    def name_threads(self, focus: str = "GPU") -> None:
        for thread in self.gpu.threads() if self.gpu else ():
            thread.name = focus if thread.ptid[1] == _native.FOCUS_THREAD else "GPU events"

    def require(self) -> _native.Engine:
        """Return the engine, for a command that needs a stopped GPU; else raise GdbError."""
        if self.state == "dormant":
            self.shared.on_demand(self)
        if failure := self.failure:
            raise gdb.GdbError(f"The GPU cannot be debugged in this run: {failure}.")
        if not self.active:
            if any(gpu.is_valid() and gpu.pid for gpu in self.shared.gpus):
                raise gdb.GdbError(
                    'This inferior has no GPU. "info cuda processes" lists those that have.'
                )
            raise gdb.GdbError(
                "The program has not initialised CUDA yet."
                if gdb.selected_inferior().pid
                else 'No GPU is being debugged. Use "run", "attach PID" or "cuda core FILE".'
            )
        if self.state == "dump" and (before := self.dump_status) and os.path.exists(self.dump_path):
            now = os.stat(self.dump_path)
            if os.path.samestat(now, before) and now.st_mtime_ns != before.st_mtime_ns:
                raise gdb.GdbError(f'"{self.dump_path}" has changed. "cuda core" opens it again.')
        if self.gpu_thread().is_running():
            raise gdb.GdbError('The GPU is running. Stop it with Ctrl-C or "interrupt -a".')
        return self.engine

    def require_gpu_frame(self) -> _native.Engine:
        engine = self.require()
        if not self.on_gpu():
            raise gdb.GdbError('A host thread is selected. "cuda thread 0" selects a GPU thread.')
        return engine

    def shut_down(self) -> None:
        self._engine = None
