"""`cudaext run`: a program under gdb, from its start to a report."""

import contextlib
import fcntl
import json
import math
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cudaext.batch import processes
from cudaext.batch.children import Children
from cudaext.batch.guard.traces import Traces
from cudaext.batch.launcher import ENDING_SIGNALS, Gdb, UsageError, held
from cudaext.batch.siblings import Siblings
from cudaext.report import Report

_FORWARDED_SIGNALS = frozenset({signal.SIGUSR1, signal.SIGUSR2})

#: gdb reads the program's symbols before it starts it, which may take this many graces.
_START_GRACES = 3
_CENSUS_SECONDS = 1
_INTERRUPT_SECONDS = 0.5
_MAX_INTERPRETERS = 5

# gdb hands this to a shell, followed by the program's path, which the "#" discards.
_WRAPPER = '"$CUDAEXT_PYTHON" -I -S "$CUDAEXT_STARTER" "$CUDAEXT_PROGRAM" "$CUDAEXT_PID" #'


def run(
    arguments: Sequence[str],
    *,
    gdb: str,
    timeout: float | None,
    grace: float,
    alone: bool,
    precise: bool,
    siblings: Siblings | None,
    keep: Callable[[Report], object],
) -> Report:
    """Run a program to its end, a GPU fault, `timeout`, or one of ENDING_SIGNALS.

    Whenever the program is not running, gdb has `grace` seconds before it is killed. If one of
    `siblings` fails, `keep` is given a snapshot and the program goes on.
    """
    path = shutil.which(arguments[0])
    if path is None:
        raise UsageError(f"{arguments[0]}: no such program, or it is not executable")
    binary = _binary(path)
    streams = [_copy(standard) for standard in range(3)]
    try:
        with contextlib.ExitStack() as stack:
            watched = stack.enter_context(held(ENDING_SIGNALS))
            children = Children(stack.enter_context(Traces(True, None)), gdb, grace)
            given = processes.own_environment()
            environment = given if alone else children.prepare(given)
            debugger = stack.enter_context(Gdb(gdb, watched))
            job = debugger.job
            job.program.put(json.dumps(_description(path, arguments, environment, streams)))
            debugger.start(
                {"action": "run", "precise": precise},
                ["-se", binary, "-ex", f"set exec-wrapper {_WRAPPER}"],
                {
                    "SHELL": "/bin/sh",
                    "CUDAEXT_PYTHON": sys.executable,
                    "CUDAEXT_STARTER": str(Path(__file__).with_name("starter.py")),
                    "CUDAEXT_PROGRAM": job.program.path,
                    "CUDAEXT_PID": job.pid.path,
                },
            )
            return _Watch(debugger, path, timeout, grace, children).finish(siblings, keep)
    finally:
        for copy in filter(None, streams):
            os.close(copy)


def _binary(path: str) -> str:
    """Return the ELF file that runs when `path` is executed: for a script, its interpreter."""
    for _ in range(_MAX_INTERPRETERS):
        try:
            if not os.path.isfile(path):
                raise UsageError(f"{path}: no such program")
            with open(path, "rb") as stream:
                start = stream.readline(256)
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from error
        if start.startswith(b"\x7fELF"):
            return os.path.abspath(path)
        if not start.startswith(b"#!") or not start[2:].split():
            break
        path = os.fsdecode(start[2:].split()[0])
    raise UsageError(f"{path}: neither an ELF program nor a script that starts with #!")


def _copy(standard: int) -> int | None:
    """Return an inheritable copy of a standard stream, or None if it is closed."""
    try:
        return fcntl.fcntl(standard, fcntl.F_DUPFD, 3)
    except OSError:
        return None


def _spelt(text: str) -> str:
    return os.fsencode(text).decode("latin-1")


def _description(
    path: str, arguments: Sequence[str], environment: Mapping[str, str], streams: list[int | None]
) -> object:
    """Return what the starter needs to start the program as we were started."""
    # Python ignores SIGPIPE and SIGXFSZ itself.
    inherited = signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}
    return {
        "path": _spelt(path),
        "arguments": list(map(_spelt, arguments)),
        "environment": [list(map(_spelt, pair)) for pair in environment.items()],
        "streams": streams,
        "group": os.getpgrp(),
        "ignored": [number for number in inherited if signal.getsignal(number) == signal.SIG_IGN],
        "blocked": list(
            signal.pthread_sigmask(signal.SIG_BLOCK, ()) - ENDING_SIGNALS - {signal.SIGCHLD}
        ),
    }


class _Watch:
    """Keeps the deadlines of one run."""

    def __init__(
        self, debugger: Gdb, path: str, timeout: float | None, grace: float, children: Children
    ) -> None:
        self._gdb, self._path, self._children = debugger, path, children
        self._job = debugger.job
        self._grace = grace
        self._started = time.monotonic()
        self._time_limit = self._started + (timeout or math.inf)
        self._pid: int | None = None
        self._program: processes.Process | None = None
        self._ended_by: signal.Signals | None = None
        self._stop_asked = math.inf
        self._interrupted = -math.inf
        self._last_running = self._counted = self._started
        self._notes: list[str] = []

    def finish(self, siblings: Siblings | None, keep: Callable[[Report], object]) -> Report:
        cause, looking = None, False
        while self._gdb.running and not (cause := self._overdue()):
            received = self._gdb.wait()
            self._find_program()
            if siblings and siblings.one_has_failed():
                looking = True
                self._job.look.put()
            elif looking and not self._job.look and (snapshot := self._gdb.result()):
                looking = False
                keep(self._named(snapshot))
            if received in _FORWARDED_SIGNALS:
                if self._program:
                    self._program.send(received)
            elif received or time.monotonic() >= self._time_limit:
                self._ask_for_stop(received)
            if self._children.faulted(self._pid):
                self._ask_for_stop(None)
            self._interrupt()
            self._take_census()
        self._find_program()
        return self._report(cause)

    def _find_program(self) -> None:
        if self._pid is None and (line := self._job.pid.get()):
            self._pid = int(line)
            self._program = next((p for p in processes.descendants() if p.pid == self._pid), None)
            self._last_running = time.monotonic()

    def _take_census(self) -> None:
        if not self._notes and time.monotonic() >= self._counted + _CENSUS_SECONDS:
            self._counted, self._notes = time.monotonic(), self._children.notes(self._gdb.started())

    def _ask_for_stop(self, received: signal.Signals | None) -> None:
        if self._stop_asked == math.inf:
            self._stop_asked = time.monotonic()
            self._ended_by = received
            self._job.stop.put()

    def _interrupt(self) -> None:
        # A program cannot block SIGSTOP, but gdb swallows one that comes during start-up.
        now = time.monotonic()
        wanted = now >= self._stop_asked or (self._job.look and not self._job.busy)
        if self._program and wanted and now >= self._interrupted + _INTERRUPT_SECONDS:
            self._interrupted = now
            self._program.send(signal.SIGSTOP)

    def _overdue(self) -> str | None:
        """Return what gdb has failed to do in time, if anything."""
        now = time.monotonic()
        if self._program and self._program.alive() and not self._job.busy:
            self._last_running = now
        if now > self._stop_asked + self._grace:
            reason = self._ended_by.name if self._ended_by else "the timeout"
            return f"gdb did not finish within {self._grace:g} s of {reason}."
        if self._pid is None:
            if now > self._started + _START_GRACES * self._grace:
                return f"gdb did not start the program within {_START_GRACES * self._grace:g} s."
        elif now > self._last_running + self._grace:
            return f"gdb did not finish within {self._grace:g} s of the program's stopping."
        return None

    def _report(self, cause: str | None) -> Report:
        # A saved result is the whole story, even if gdb then failed to tidy up.
        report = self._gdb.result()
        early = report and report["outcome"] == "snapshot" and not self._job.done
        if report is None or early:
            report = self._gdb.failure("live", cause)
        elif report["outcome"] == "debugger-failure":
            report["error"] = "\n".join(filter(None, [report["error"], self._gdb.last_words()]))
        elif report["outcome"] == "snapshot":
            if self._ended_by:
                report["signal"] = self._ended_by.name
            else:
                report["outcome"] = "timeout"
        report = self._children.most_telling(self._named(report), self._gdb.started())
        report["notes"] += self._notes
        self._gdb.spare_orphans = report["exit_code"] is not None
        return report

    def _named(self, report: Report) -> Report:
        report["pid"], report["program"] = self._pid, self._path
        return report
