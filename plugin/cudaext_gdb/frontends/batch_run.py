"""gdb's half of `cudaext run`: runs the program until there is something to report."""

import contextlib
import json
import signal
import time

import gdb

from cudaext.batch import processes
from cudaext.batch.job import Job
from cudaext.report import Report, failed_report, new_report
from cudaext_gdb.core import process, reporting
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


def save(job: Job, report: Report) -> None:
    # With the GPU unwatched, nothing short of a fault can be vouched for.
    if (failure := registry.current().failure) and report["fault"] is None:
        report["outcome"], report["error"] = "debugger-failure", failure
    job.result.put(json.dumps(report))


class Run:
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
                else failed_report("live", f"gdb lost control of the program: {error}")
            )
        finally:
            gdb.events.exited.disconnect(self._on_exit)
            gdb.events.stop.disconnect(self._on_stop)
        self._job.busy.put()
        save(self._job, report)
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
                    save(self._job, report)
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
        save(self._job, report)

    def _ending(self) -> Report:
        report = new_report("live")
        if self._exit_code is None:
            number = gdb.convenience_variable("_exitsignal")
            if number is None:
                return failed_report("live", "gdb did not see how the program ended.")
            report["signal"] = processes.signal_name(int(number))
            if self._last_moment and self._last_moment["signal"] == report["signal"]:
                report = self._last_moment
        report["exit_code"] = self._exit_code
        reporting.add_warnings(registry.current(), report)
        report["outcome"] = "clean" if self._exit_code == 0 else "program-failure"
        if fault := registry.current().late_fault:
            report["outcome"], report["fault"] = "gpu-fault", fault
        return report
