"""gdb's half of `cudaext run`: runs the program until there is something to report."""

import contextlib
import json
import signal
import time

import gdb

from cudaext.batch import processes
from cudaext.batch.job import Job
from cudaext.report import Report, failed_report, new_report, rank_in
from cudaext_gdb.core import process, reporting
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import family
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


class Run:
    def __init__(self, job: Job, forks: bool) -> None:
        self._job, self._forks = job, forks
        self._host = gdb.selected_inferior()
        self._exit_code: int | None = None
        self._stop_signal: str | None = None
        #: Taken at a signal that should kill the program, while it still had stacks.
        self._last_moment: Report | None = None
        #: Why a process that has ended went unwatched, and a fault that was found as one ended.
        self._past_failure: str | None = None
        self._late: Report | None = None

    def finish(self) -> None:
        gdb.events.exited.connect(self._on_exit)
        gdb.events.stop.connect(self._on_stop)
        registry.on_end.append(self._on_session_end)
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
        self._save(report)
        self._job.done.put()
        # What a program leaves running when it exits is its own business.
        for inferior in self._processes():
            family.end(inferior, "kill" if report["exit_code"] is None else "detach")

    def _save(self, report: Report) -> None:
        # With a GPU unwatched, nothing short of a fault can be vouched for.
        failures = [self._past_failure, *(it.failure for it in registry.sessions)]
        if report["fault"] is None and (failure := next(filter(None, failures), None)):
            report["outcome"], report["error"] = "debugger-failure", failure
        self._job.result.put(json.dumps(report))

    def _processes(self) -> list[gdb.Inferior]:
        held = [it for it in gdb.inferiors() if it.pid and not registry.is_gpu(it)]
        return sorted(held, key=lambda inferior: inferior.num)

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

    def _on_session_end(self, session: GpuSession) -> None:
        self._past_failure = self._past_failure or session.failure
        if session.late_fault and session.process and not self._late:
            self._late = new_report("live")
            self._late["outcome"], self._late["fault"] = "gpu-fault", session.late_fault
            self._late["pid"] = session.process.pid

    def _run(self) -> Report:
        for command in (
            "set disable-randomization off",
            "handle all nostop noprint pass",
            f"handle {_STOPPING} stop print pass",
            "handle SIGSTOP stop print nopass",
        ):
            gdb.execute(command, to_string=True)
        if self._forks:
            with registry.own_doing():
                family.follow(_fork_may_use_cuda)
        command = "run"
        while True:
            self._resume(command)
            if not self._host.pid:
                return self._ending()
            self._job.busy.put()
            if self._late:
                return self._late
            inferior, thread = gdb.selected_inferior(), gdb.selected_thread()
            on_gpu = registry.is_gpu(inferior)
            number = None if on_gpu or thread is None else self._host_signal()
            own = number if inferior == self._host else None
            if self._stop_wanted(_ENDING_SECONDS if own in _ENDING else 0):
                return self._collect()
            fatal = own is not None and not processes.survives(self._host.pid, own)
            if on_gpu or (fatal and not self._last_moment) or self._job.look:
                report = self._collect(own_stacks=fatal)
                if report["fault"]:
                    return report
                if own is not None and fatal:
                    self._hold(report, own)
                elif self._job.look:
                    self._save(report)
                self._job.look.clear()
            if thread is None or len(self._processes()) > 1:
                family.select_survivor(self._processes())
            if thread is not None:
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

    def _collect(self, own_stacks: bool = False) -> Report:
        """Report on a process that has a fault, or else the first that has kernels running."""
        live = sorted(
            (it for it in registry.live() if it.has_target and it.host),
            key=lambda session: session.host.num if session.host else 0,
        )
        telling = [it for it in live if it.engine.fault()]
        telling += [it for it in live if not own_stacks and it.engine.warp_count()]
        host = telling[0].host if telling and telling[0].host else self._host
        select_inferior(host)
        session = registry.owner(host) or GpuSession(registry)
        session.home = host
        report = reporting.collect(session)
        if host != self._host and report["rank"] is None:
            with contextlib.suppress(OSError):
                report["rank"] = rank_in(dict(processes.environment(host.pid)))
        if others := sorted(it.host.pid for it in live if it.host and it.host != host):
            report["notes"].append(
                f"Other processes of the job use CUDA: {', '.join(map(str, others))}. "
                '"cudaext guard" reports on each.'
            )
        return report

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
        self._save(report)

    def _ending(self) -> Report:
        self._job.busy.put()
        if any(it.has_target and it.engine.final_fault() for it in registry.live()):
            return self._collect()
        report = new_report("live")
        if self._exit_code is None:
            number = gdb.convenience_variable("_exitsignal")
            if number is None:
                return failed_report("live", "gdb did not see how the program ended.")
            report["signal"] = processes.signal_name(int(number))
            if self._last_moment and self._last_moment["signal"] == report["signal"]:
                report = self._last_moment
        report["exit_code"] = self._exit_code
        report["outcome"] = "clean" if self._exit_code == 0 else "program-failure"
        if self._late:
            report["outcome"], report["fault"] = "gpu-fault", self._late["fault"]
            report["pid"] = self._late["pid"]
        return report


def _fork_may_use_cuda() -> bool:
    """The driver refuses the fork of a process that has initialised it, such as a data loader."""
    parent = gdb.selected_inferior()
    if (session := registry.owner(parent)) and session.host:
        return False
    with contextlib.suppress(OSError):
        return bool(process.libraries(parent.pid, r"libcuda(rt)?[.-]")) or process.embeds_gpu_code(
            f"/proc/{parent.pid}/exe"
        )
    return False
