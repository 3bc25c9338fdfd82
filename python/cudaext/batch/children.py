"""What a program under `cudaext run` starts.

gdb is not dependable with many processes, so these are watched as under `cudaext guard`.
"""

from collections.abc import Collection, Mapping

from cudaext.batch import processes
from cudaext.batch.guard.deadlocks import Deadlocks
from cudaext.batch.guard.inquiry import Inquiry
from cudaext.batch.guard.traces import Traces
from cudaext.report import Report

_MODE = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION"


class Children:
    def __init__(self, traces: Traces, gdb: str, grace: float) -> None:
        self._traces, self._inquiry = traces, Inquiry(traces, gdb, grace)
        self._deadlocks = Deadlocks()

    def prepare(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the program's environment."""
        environment = self._traces.prepare(given)
        if self._traces.problems:
            return dict(given)
        # The recorder turns it on in each process but the one that gdb has.
        return {**environment, _MODE: "0"}

    def faulted(self, program: int | None) -> bool:
        headers = {pid: it for pid, it in self._traces.headers().items() if pid != program}
        return bool(self._traces.dumps() or self._deadlocks.look(headers))

    def most_telling(self, own: Report, living: Collection[processes.Process]) -> Report:
        """Return the program's own report, or that of a child with a fault or a stuck kernel."""
        if own["fault"]:
            return own
        if self._deadlocks.found is not None:
            return self._inquiry.deadlock(self._deadlocks.found)
        if self._traces.dumps():
            return next(iter(self._inquiry.faults(living, alone=True).values()), own)
        if passed := self._inquiry.passed_faults(sparing=own["pid"]):
            return next(iter(passed.values()))
        if own["outcome"] == "timeout" and not own["kernels"]:
            for pid in filter(processes.is_untraced_cuda_program, (it.pid for it in living)):
                report = self._inquiry.snapshots([pid], host_only=False)[pid]
                if report["kernels"]:
                    return {**report, "outcome": "gpu-fault" if report["fault"] else "timeout"}
        return own

    def notes(self, living: Collection[processes.Process]) -> list[str]:
        """Say why, if one of them uses CUDA unwatched."""
        problems = self._traces.problems
        if problems and any(processes.is_untraced_cuda_program(it.pid) for it in living):
            return [f"A process that the program started used CUDA unwatched: {problems[0]}."]
        return []
