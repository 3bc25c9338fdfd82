"""Starts a job, and watches it to its end."""

import contextlib
import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from cudaext.batch import destination, processes
from cudaext.batch.guard.deadlocks import Deadlocks
from cudaext.batch.guard.inquiry import Inquiry
from cudaext.batch.guard.stalls import Stalls
from cudaext.batch.guard.traces import Traces
from cudaext.batch.launcher import ENDING_SIGNALS, UsageError, adopt_orphans, held, kill_descendants
from cudaext.batch.siblings import Siblings
from cudaext.launches import ring
from cudaext.report import Report, new_report

_POLL_SECONDS = 0.02
_RING_SECONDS = 0.25
#: The code of a signal from the terminal, which the whole job has had.
_SI_KERNEL = 0x80
_QUIET_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
_UNSETTLED = (
    "The CUDA driver was still busy after 10 s in process {}, which was then let go. A GPU fault "
    "near its end may have been lost, or have crashed it. Run the job again on a quieter card."
)


class Options(NamedTuple):
    gdb: str
    grace: float
    timeout: float | None
    stall: float | None
    catch_faults: bool
    dump: str | None


def guard(
    arguments: Sequence[str],
    options: Options,
    siblings: Siblings | None,
    keep: Callable[[list[Report]], object],
    warn: Callable[[str], None],
) -> list[Report]:
    """Return the job's reports, the most telling first. `keep` gets any snapshots on the way."""
    path = shutil.which(arguments[0])
    if path is None:
        raise UsageError(f"{arguments[0]}: no such program, or it is not executable")
    if shutil.which(options.gdb) is None:  # Now, and not at a fault that is hours away.
        raise OSError(f'there is no "{options.gdb}" to make reports with; choose a gdb with --gdb')
    whole_dumps_in = options.dump and os.path.dirname(os.path.abspath(options.dump))
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ()) - ENDING_SIGNALS
    with (
        held({*ENDING_SIGNALS, signal.SIGCHLD}) as watched,
        Traces(options.catch_faults, whole_dumps_in) as traces,
    ):
        environment = traces.prepare(processes.own_environment())
        if options.stall:
            environment["CUDAEXT_PROBE"] = "1"
        for problem in traces.problems:
            warn(problem)
        adopt_orphans()
        watch = _Watch(traces, options, watched, warn)
        try:
            child = subprocess.Popen(
                arguments, executable=path, env=environment, close_fds=False,
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask),
            )  # fmt: skip
        except OSError as error:
            raise UsageError(f"{arguments[0]}: {error.strerror}") from None
        return watch.finish(child, path, siblings, keep)


class _Watch:
    def __init__(
        self,
        traces: Traces,
        options: Options,
        watched: Collection[signal.Signals],
        warn: Callable[[str], None],
    ) -> None:
        self._traces, self._options, self._watched, self._warn = traces, options, watched, warn
        self._inquiry = Inquiry(traces, options.gdb, options.grace)
        self._inherited = set(processes.descendants())
        self._time_limit = time.monotonic() + (options.timeout or math.inf)
        self._stalls = Stalls(options.stall or math.inf)
        self._deadlocks = Deadlocks()
        self._next_look = 0.0
        self._warned = False

    def finish(
        self,
        child: "subprocess.Popen[bytes]",
        path: str,
        siblings: Siblings | None,
        keep: Callable[[list[Report]], object],
    ) -> list[Report]:
        self._child = child
        ended_by: signal.Signals | None = None
        snapshots: list[Report] = []
        while self._reap() and not self._traces.dumps():
            if (note := self._overdue()) is not None:
                return self._end_stuck_job(note)
            if self._deadlocks.found is not None:
                kill_descendants(self._inherited, self._reap)
                return [self._inquiry.deadlock(self._deadlocks.found)]
            if siblings and siblings.one_has_failed():
                keep(self._snapshots(host_only=True))
            info = signal.sigtimedwait(self._watched, _POLL_SECONDS)
            if info is None or info.si_signo == signal.SIGCHLD:
                continue
            if info.si_signo not in _QUIET_SIGNALS and not ended_by:
                ended_by = signal.Signals(info.si_signo)
                if info.si_code != _SI_KERNEL:
                    snapshots = [
                        {**it, "outcome": "snapshot", "signal": ended_by.name}
                        for it in self._snapshots(True)
                    ]
                    keep(snapshots)
            if info.si_code != _SI_KERNEL:
                os.kill(child.pid, info.si_signo)
        if self._traces.dumps():
            return self._end_faulted_job()
        self._look_at_rings()
        if faults := self._inquiry.passed_faults():
            return list(faults.values())
        if ended_by and child.returncode:
            error = "The job's state was not examined."
            own: Report = {**new_report("live"), "pid": child.pid, "program": path, "error": error}
            return snapshots or [{**own, "signal": ended_by.name}]
        return [self._ending(path)]

    def _job(self) -> list[processes.Process]:
        return [it for it in processes.descendants(self._inherited) if it.alive()]

    def _reap(self) -> bool:
        """Return whether the job's first process lives."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child.pid:
                    self._child.returncode = os.waitstatus_to_exitcode(ended[1])
        return self._child.returncode is None

    def _overdue(self) -> str | None:
        """Return None, or else what there is to say beyond that the time is up."""
        now = time.monotonic()
        if now >= self._time_limit:
            return ""
        if now < self._next_look:
            return None
        self._next_look = now + _RING_SECONDS
        headers = self._look_at_rings()
        if self._options.catch_faults:
            self._deadlocks.look(headers)
        if (pid := self._stalls.find(headers, now)) is None:
            return None
        return (
            f"Process {pid} has waited for the GPU for {self._options.stall:g} s with no progress."
        )

    def _look_at_rings(self) -> dict[int, ring.Header]:
        """Return those of the living processes."""
        headers = self._traces.headers()
        if not self._warned and any(it.rival for it in headers.values()):
            self._warned = True
            self._warn(
                "another of NVIDIA's tools is in the job, so the driver may write no dump: a "
                "fault then gives the program its error, and the report only the launches before it"
            )
        return {
            pid: it
            for pid, it in headers.items()
            if (found := processes.find(pid)) and found.alive()
        }

    def _snapshots(self, host_only: bool) -> list[Report]:
        pids = [it.pid for it in self._job() if processes.has_driver(it.pid)] or [self._child.pid]
        return list(self._inquiry.snapshots(sorted(pids), host_only).values())

    def _end_stuck_job(self, note: str) -> list[Report]:
        reports = self._snapshots(host_only=False)
        if self._traces.dumps():
            return self._end_faulted_job()
        kill_descendants(self._inherited, self._reap)
        for report in reports:
            report["outcome"] = "gpu-fault" if report["fault"] else "timeout"
            report["notes"] = [*filter(None, [note]), *report.get("notes", ())]
        return sorted(reports, key=lambda it: it["fault"] is None)

    def _end_faulted_job(self) -> list[Report]:
        try:
            reports = self._inquiry.faults(self._job())
        finally:
            kill_descendants(self._inherited, self._reap)
        dumps = self._traces.dumps()
        for pid, report in reports.items() if self._options.dump else ():
            path = destination.expand(self._options.dump or "", report)
            if pid in dumps and not os.path.lexists(path):
                try:
                    shutil.move(dumps[pid], path)
                    report.setdefault("notes", []).append(f"Its dump is in {path}.")
                except OSError as error:
                    self._warn(f"cannot keep the dump as {path}: {error.strerror}")
        return list(reports.values())

    def _ending(self, path: str) -> Report:
        report, code = new_report("live"), self._child.returncode
        report["pid"], report["program"] = self._child.pid, path
        report["outcome"] = "program-failure" if code else "clean"
        if code < 0:
            report["signal"] = processes.signal_name(-code)
        else:
            report["exit_code"] = code
        if unsettled := sorted(pid for pid, it in self._traces.headers().items() if it.unsettled):
            report["notes"] = [note := _UNSETTLED.format(", ".join(map(str, unsettled)))]
            if not code:  # Or the report is printed, with its notes.
                self._warn(note)
        return report
