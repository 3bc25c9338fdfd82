"""The half of the `cudaext` command that runs inside gdb. The other half keeps the deadlines."""

import contextlib
import json
import os
import signal
import time

import gdb

from cudaext.batch import processes
from cudaext.batch.job import Job
from cudaext.launches import matching, ring
from cudaext.report import Report, Source, new_report
from cudaext_gdb.core import dumps, launch_sites, process, reporting
from cudaext_gdb.gdbx.quoting import one_line
from cudaext_gdb.gdbx.selection import select_inferior
from cudaext_gdb.instance import registry

#: Signals at which the stacks are worth having. gdb passes all others straight to the program.
_STOPPING = (
    "SIGSEGV SIGBUS SIGFPE SIGILL SIGABRT SIGSYS SIGEMT SIGXCPU SIGXFSZ SIGTERM SIGQUIT SIGHUP"
)

#: A launcher sends these to the program and the command alike, and gdb may hear first.
_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU)
_ENDING_SECONDS = 0.2
_DYING_SECONDS = 5


def main() -> None:
    """Do the job that the environment names, and leave a report in its directory."""
    job = Job.from_environment()
    request = job.read_request()
    if trace := os.environ.get("CUDAEXT_DEBUG_FILE"):
        gdb.set_parameter("cuda debug-file", one_line(trace))
        gdb.set_parameter("debug cuda", True)
    if request["action"] == "run":
        _Run(job).finish()
    elif request["action"] == "attach":
        _attach(job, request["pid"], request["host_only"])
    elif request["action"] == "launches":
        _list_launches(job, request["ring"])
    else:
        _read_dump(job, request["path"], request["ring"])


def _failure(source: Source, error: str) -> Report:
    report = new_report(source)
    report["outcome"], report["error"] = "debugger-failure", error
    return report


def _save(job: Job, report: Report) -> None:
    # With the GPU unwatched, nothing short of a fault can be vouched for.
    if (failure := registry.current().failure) and report["fault"] is None:
        report["outcome"], report["error"] = "debugger-failure", failure
    job.result.put(json.dumps(report))


def _list_launches(job: Job, path: str) -> None:
    report = new_report("live")
    if recorded := ring.load(path):
        report["launches"] = launch_sites.unfinished(registry.current(), recorded)
        report["notes"] = matching.notes(recorded)
    job.result.put(json.dumps(report))


def _read_dump(job: Job, path: str, ring_path: str) -> None:
    try:
        dumps.open_dump(registry, path)
    except gdb.GdbError as error:
        job.refused.put()
        job.result.put(json.dumps(_failure("dump", str(error))))
    else:
        registry.current().dump_ring = ring_path
        _save(job, reporting.collect(registry.current()))


def _attach(job: Job, pid: int, host_only: bool) -> None:
    host = gdb.selected_inferior()
    try:
        gdb.set_parameter("cuda engage", "on-demand" if host_only else "always")
        gdb.execute(f"attach {pid}")
        report = reporting.collect(registry.current(), with_gpu=not host_only)
        if report["fault"]:
            report["fault"]["details"].append(
                "The process is ended: it would have gone on as if there had been no fault."
            )
        _save(job, report)
    except (gdb.error, gdb.GdbError) as error:
        _save(job, _failure("live", f"gdb cannot examine process {pid}: {error}"))
    finally:
        if host.pid:
            select_inferior(host)
            gdb.execute("detach")
    job.done.put()


class _Run:
    """Runs the program until there is something to report."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._host = gdb.selected_inferior()
        self._exit_code: int | None = None
        self._stop_signal: str | None = None
        #: Taken at a signal that should kill the program, while it still had stacks.
        self._last_moment: Report | None = None

    def finish(self) -> None:
        gdb.events.exited.connect(self._on_exit)
        gdb.events.stop.connect(self._on_stop)
        try:
            report = self._run()
        except (gdb.error, gdb.GdbError) as error:
            # With many threads at the same crash, gdb trips over those that are dying.
            dying = self._last_moment is not None and not self._is_alive()
            report = (
                self._last_moment
                if self._last_moment and dying
                else _failure("live", f"gdb lost control of the program: {error}")
            )
        finally:
            gdb.events.exited.disconnect(self._on_exit)
            gdb.events.stop.disconnect(self._on_stop)
        self._job.busy.put()
        _save(self._job, report)
        self._job.done.put()
        if self._host.pid:
            select_inferior(self._host)
            gdb.execute("kill")

    def _is_alive(self) -> bool:
        deadline = time.monotonic() + _DYING_SECONDS
        while self._host.pid and process.lives(self._host.pid):
            if time.monotonic() > deadline:
                return True
            time.sleep(0.01)
        return False

    def _on_exit(self, event: gdb.ExitedEvent) -> None:
        if event.inferior == self._host:
            self._exit_code = getattr(event, "exit_code", None)

    def _on_stop(self, event: gdb.StopEvent) -> None:
        self._stop_signal = getattr(event, "stop_signal", None)

    def _run(self) -> Report:
        for command in (
            "set disable-randomization off",
            "handle all nostop noprint pass",
            f"handle {_STOPPING} stop print pass",
            "handle SIGSTOP stop print nopass",
        ):
            gdb.execute(command, to_string=True)
        command = "run"
        while True:
            self._resume(command)
            if not self._host.pid:
                return self._ending()
            self._job.busy.put()
            on_gpu = gdb.selected_inferior() != self._host
            number = None if on_gpu else self._host_signal()
            if self._stop_wanted(_ENDING_SECONDS if number in _ENDING else 0):
                return reporting.collect(registry.current())
            fatal = number is not None and not processes.survives(self._host.pid, number)
            if on_gpu or (fatal and not self._last_moment) or self._job.look:
                thread = gdb.selected_thread()
                report = reporting.collect(registry.current())
                if report["fault"]:
                    return report
                if number is not None and fatal:
                    self._hold(report, number)
                elif self._job.look:
                    _save(self._job, report)
                self._job.look.clear()
                thread.switch()
            # gdb keeps these two for itself unless told otherwise.
            kept = number in (signal.SIGINT, signal.SIGTRAP)
            command = f"signal {processes.signal_name(number)}" if number and kept else "continue"
            self._job.busy.clear()

    def _resume(self, command: str) -> None:
        self._stop_signal = None
        try:
            gdb.execute(command)
        except gdb.error:
            # A program that is killed while gdb is looking at it has still ended.
            if self._host.pid or command == "run":
                raise

    def _host_signal(self) -> int | None:
        """Return the signal that the stopped program is about to be given."""
        if self._stop_signal is None:
            # A SIGTRAP of the program's own comes as a stop with no signal.
            with contextlib.suppress(gdb.error):
                if int(gdb.parse_and_eval("$_siginfo")["si_signo"]) == signal.SIGTRAP:
                    return signal.SIGTRAP
            return None
        number = signal.Signals.__members__.get(self._stop_signal)
        return None if number == signal.SIGSTOP else number

    def _stop_wanted(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while not self._job.stop:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
        return True

    def _hold(self, report: Report, number: int) -> None:
        report["outcome"], report["signal"] = "program-failure", processes.signal_name(number)
        self._last_moment = report
        _save(self._job, report)

    def _ending(self) -> Report:
        report = new_report("live")
        if self._exit_code is None:
            number = gdb.convenience_variable("_exitsignal")
            if number is None:
                return _failure("live", "gdb did not see how the program ended.")
            report["signal"] = processes.signal_name(int(number))
            if self._last_moment and self._last_moment["signal"] == report["signal"]:
                report = self._last_moment
        report["exit_code"] = self._exit_code
        report["outcome"] = "clean" if self._exit_code == 0 else "program-failure"
        if fault := registry.current().late_fault:
            report["outcome"], report["fault"] = "gpu-fault", fault
        return report
