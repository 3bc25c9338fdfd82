"""Makes the reports of a job's processes, each with a gdb of its own."""

import contextlib
import functools
import multiprocessing
import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from multiprocessing.connection import Connection

from cudaext.batch import processes
from cudaext.batch.attach import attach
from cudaext.batch.dump import examine, unfinished_launches
from cudaext.batch.guard import deadlocks
from cudaext.batch.guard.traces import Traces
from cudaext.batch.launcher import Interrupted, UsageError
from cudaext.launches import ring
from cudaext.report import Report, ReportError, new_report

#: Reading a large program's symbols may take this many graces.
_GRACES = 3
_AT_ONCE = 8

_Task = Callable[[], Report]


def _work(task: _Task, result: Connection) -> None:
    try:
        report = task()
    except (UsageError, ReportError, OSError, Interrupted) as error:
        report = _failure(
            "A signal has ended the inquiry." if isinstance(error, Interrupted) else str(error)
        )
    result.send(report)


def _failure(error: str) -> Report:
    return {**new_report("live"), "outcome": "debugger-failure", "error": error}


def _in_children(tasks: Mapping[int, _Task], at_once: int) -> dict[int, Report]:
    """A gdb's owner reaps and kills all of its own children, so it cannot be the job's parent."""
    context, reports, keys = multiprocessing.get_context("fork"), {}, list(tasks)
    for start in range(0, len(keys), at_once):
        workers = []
        for key in keys[start : start + at_once]:
            reader, writer = context.Pipe(duplex=False)
            workers.append((key, reader, context.Process(target=_work, args=(tasks[key], writer))))
            workers[-1][2].start()
            writer.close()
        for key, reader, worker in workers:
            reports[key] = _failure("The inquiry has died.")
            with reader, contextlib.suppress(EOFError):
                reports[key] = reader.recv()
            worker.join()
    return reports


@contextlib.contextmanager
def _frozen(launchers: Collection[processes.Process]) -> Iterator[None]:
    """Keeps launchers from killing their other workers. A shell frees them if we are killed."""
    line = ["/bin/sh", "-c", 'read -r _; kill -CONT "$@"', "sh", *(str(it.pid) for it in launchers)]
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
    ) as keeper:
        for launcher in launchers:
            launcher.send(signal.SIGSTOP)
        yield
        keeper.kill()


class Inquiry:
    def __init__(self, traces: Traces, gdb: str, grace: float) -> None:
        self._traces, self._gdb, self._grace = traces, gdb, grace

    def snapshots(self, pids: Collection[int], host_only: bool) -> dict[int, Report]:
        look = functools.partial(
            attach, gdb=self._gdb, timeout=_GRACES * self._grace, grace=5, host_only=host_only
        )
        # Debuggers that share a card lose stops.
        reports = _in_children(
            {pid: functools.partial(look, pid) for pid in pids}, _AT_ONCE if host_only else 1
        )
        return {pid: self._signed(pid, report) for pid, report in reports.items()}

    def faults(self, job: Collection[processes.Process], alone: bool = False) -> dict[int, Report]:
        """Report on the processes that have dumps, the first first; unless `alone`, on the rest.

        The launchers are left stopped, so the job must be killed.
        """
        order = list(self._traces.dumps())
        by_pid = {process.pid: process for process in job}
        launchers = set()
        for pid in order:
            while pid in by_pid and (status := by_pid[pid].status()) and status.parent in by_pid:
                launchers.add(by_pid[pid := status.parent])
        with _frozen(launchers):
            others = [it.pid for it in job if it.pid not in order and processes.has_driver(it.pid)]
            snapshots = self.snapshots([] if alone else others, host_only=True)
            dumps = {**dict.fromkeys(order, ""), **self._traces.dumps()}
            for pid, path in dumps.items():
                self._await_dump(by_pid.get(pid), path)
            found = _in_children(
                {pid: functools.partial(self._read, pid, path) for pid, path in dumps.items()},
                _AT_ONCE,
            )
        for pid, report in found.items():
            if report["fault"] is None:
                report.setdefault("notes", []).append(
                    "The driver has dumped a GPU fault, which could not be read."
                )
            report["outcome"] = "gpu-fault"
            self._signed(pid, report)
        return found | {pid: it for pid, it in snapshots.items() if pid not in found}

    def passed_faults(self, sparing: int | None = None) -> dict[int, Report]:
        """Report on the processes to which the driver has returned a fault's error."""
        headers = self._traces.headers()
        errors = {pid: it.error for pid, it in headers.items() if it.error and pid != sparing}
        told = "A kernel has faulted: a CUDA call gave the program error {}."
        return self._from_rings({pid: told.format(error) for pid, error in errors.items()})

    def deadlock(self, pid: int) -> Report:
        return self._from_rings({pid: deadlocks.NOTE})[pid]

    def _from_rings(self, notes: Mapping[int, str]) -> dict[int, Report]:
        look = functools.partial(unfinished_launches, gdb=self._gdb, timeout=_GRACES * self._grace)
        tasks = {pid: functools.partial(look, self._traces.ring_path(pid)) for pid in notes}
        reports = _in_children(tasks, _AT_ONCE)
        for pid, report in reports.items():
            report["outcome"] = "gpu-fault"
            report["notes"] = [notes[pid], *report.get("notes", ())]
            self._signed(pid, report)
        return reports

    def _read(self, pid: int, path: str) -> Report:
        ring_path = self._traces.ring_path(pid)
        return examine(path, gdb=self._gdb, timeout=_GRACES * self._grace, ring=ring_path)

    def _await_dump(self, process: processes.Process | None, path: str) -> None:
        """The driver ends a process once its dump is written."""
        size, grew = -1, time.monotonic()
        while process and process.alive() and time.monotonic() < grew + self._grace:
            time.sleep(0.02)
            with contextlib.suppress(OSError):
                if (now := os.path.getsize(path)) != size:
                    size, grew = now, time.monotonic()

    def _signed(self, pid: int, report: Report) -> Report:
        report["pid"] = pid
        if recorded := ring.load(self._traces.ring_path(pid)):
            report["rank"], report["program"] = recorded.rank, recorded.program
        return report
