"""Owns one batch gdb: starts it, watches it, and clears away whatever it leaves."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from cudaext.batch import processes
from cudaext.batch.job import Job, Request
from cudaext.report import Report, ReportError, Source, failed_report, new_report
from cudaext.report.file import parse

#: Signals that ask the command to wind up: all that would end it and are not its own faults.
ENDING_SIGNALS = frozenset(
    signal.Signals["SIG" + name]
    for name in [
        "TERM",
        "INT",
        "HUP",
        "QUIT",
        "XCPU",
        "ALRM",
        "VTALRM",
        "PROF",
        "PWR",
        "IO",
        "USR1",
        "USR2",
    ]
)

#: The room that gdb's symbol files are given.
_SCRATCH_BYTES = 64 << 20
_POLL_SECONDS = 0.1
_KILL_SECONDS = 2.0
_LOG_TAIL_BYTES = 2000
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

_SETTINGS = (
    "set debuginfod enabled off",
    "set auto-load gdb-scripts off",
    "set auto-load python-scripts off",
    "set print thread-events off",
    "set print inferior-events off",
)


class UsageError(Exception):
    """The command line, or something that it names, cannot be used."""


class Interrupted(Exception):
    """One of ENDING_SIGNALS arrived, and there is no report to show for it."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def plugin_path() -> Path:
    """Return the file that gdb sources, in an installed package or a checkout."""
    package = Path(__file__).resolve().parents[1]
    checkout = package.parent.parent / "plugin" / "cudaext.py"
    installed = package / "plugin" / "cudaext.py"
    return checkout if checkout.is_file() and not installed.is_file() else installed


def scratch(parents: Sequence[str] = (), room: int = _SCRATCH_BYTES) -> str | None:
    """Make a directory in the first of `parents`, TMPDIR and the usual places that has room."""
    for parent in filter(
        None, (*parents, os.environ.get("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp")
    ):
        with contextlib.suppress(OSError):
            if shutil.disk_usage(parent).free >= room:
                return os.path.abspath(tempfile.mkdtemp(prefix="cudaext-", dir=parent))
    return None


def adopt_orphans() -> None:
    """Orphans become our children, so everything that we have started can be found."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants(sparing: Collection[processes.Process], reap: Callable[[], object]) -> None:
    """SIGCHLD must be held. Gives up on a process that is stuck in the driver."""
    deadline = time.monotonic() + _KILL_SECONDS
    while (ours := processes.descendants(sparing)) and time.monotonic() < deadline:
        for process in ours:
            process.send(signal.SIGKILL)
        signal.sigtimedwait({signal.SIGCHLD}, 0.02)
        reap()


@contextlib.contextmanager
def held(numbers: Collection[signal.Signals]) -> Iterator[set[signal.Signals]]:
    """Hold back signals for `Gdb.wait`, and drop any that it has not taken by the end.

    Yields the signals held: one that is ignored, as under nohup, stays so.
    """
    watched = {number for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    try:
        yield watched
    finally:
        while signal.sigtimedwait(watched, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


class Gdb:
    """A context that leaves no process or file behind. Enter it from the only thread."""

    def __init__(self, command: str, watched: Collection[signal.Signals]) -> None:
        """`wait` returns the signals in `watched`, which the caller must have `held`."""
        self._command = command
        self._watched = {*watched, signal.SIGCHLD}
        self._child: subprocess.Popen[bytes] | None = None
        self._start_error: str | None = None
        #: Set when the program ended by itself: what it left running is its own business.
        self.spare_orphans = False

    def __enter__(self) -> "Gdb":
        self._prctl = ctypes.CDLL(None).prctl
        adopt_orphans()
        # A shell that ran `cudaext ... 2> >(tee log)` has left us a child that is not ours.
        self._inherited = set(processes.descendants())
        self.job, self.scratch = Job.create(), scratch()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.kill()
        finally:
            self.job.close()
            if self.scratch:
                shutil.rmtree(self.scratch, ignore_errors=True)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def start(
        self,
        request: Request,
        arguments: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Start gdb on `request`. If that fails it counts as ended, and `failure` says why."""
        self.job.request.put(json.dumps(request))
        command = [self._command, "-nx", "-batch"]
        for setting in _SETTINGS:
            command += ["-iex", setting]
        command += ["-ix", str(plugin_path()), *arguments]
        command += ["-ex", "python import cudaext_gdb.frontends.batch as batch; batch.main()"]
        environment = {
            **os.environ,
            **(variables or {}),
            **self.job.environment(),
            "DEBUGINFOD_URLS": "",
        }
        if self.scratch:  # The plugin's files go when ours do, even if gdb has to be killed.
            environment["TMPDIR"] = self.scratch
        attaching = request["action"] == "attach"

        def prepare() -> None:
            # srun signals every process of a job, and gdb must live to write the report. One
            # that has attached must instead hear SIGTERM, and outlive us, in order to detach.
            deaf = set() if attaching else self._watched - {signal.SIGCHLD}
            signal.pthread_sigmask(signal.SIG_SETMASK, deaf)
            if not attaching:
                self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)

        try:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self.job.log.descriptor,
                stderr=self.job.log.descriptor,
                env=environment,
                # The program inherits our descriptors, such as an MPI launcher's PMI_FD.
                close_fds=request["action"] != "run",
                start_new_session=attaching,
                preexec_fn=prepare,
            )
        except OSError as error:
            self._start_error = (
                f'Cannot start "{self._command}": {error.strerror}. Choose a gdb with --gdb.'
            )

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.returncode is None

    def wait(self) -> signal.Signals | None:
        """Sleep for a moment, or until gdb ends. Return a watched signal if one came."""
        info = signal.sigtimedwait(self._watched, _POLL_SECONDS)
        self._reap()
        if info is None or info.si_signo == signal.SIGCHLD:
            return None
        return signal.Signals(info.si_signo)

    def wait_for_end(self, seconds: float) -> signal.Signals | None:
        """Wait until gdb ends, `seconds` pass, or a watched signal comes, which is returned."""
        deadline = time.monotonic() + seconds
        while self.running and time.monotonic() < deadline:
            if received := self.wait():
                return received
        return None

    def started(self) -> list[processes.Process]:
        """Return gdb and all that has come of it, as far as they live."""
        return [it for it in processes.descendants(self._inherited) if it.alive()]

    def terminate(self) -> None:
        """Ask gdb to quit, which detaches it."""
        for process in self.started():
            process.send(signal.SIGTERM)

    def kill(self) -> None:
        """End gdb and all that it started."""
        if self.running or not self.spare_orphans:
            kill_descendants(self._inherited, self._reap)

    def result(self) -> Report | None:
        """Return the last report that gdb saved."""
        if (line := self.job.result.get()) is None:
            return None
        try:
            return parse(line, "")
        except ReportError as error:
            return failed_report("live", f"gdb's report is unusable: {error.cause}.")

    def failure(self, source: Source, cause: str | None = None) -> Report:
        """Return the result so far, marked with `cause`, or else with how gdb ended."""
        report = self.result() or new_report(source)
        if report["fault"] is None:
            report["outcome"] = "debugger-failure"
        lines = [report["error"], self._start_error or cause or self._ending(), self.last_words()]
        report["error"] = "\n".join(filter(None, lines))
        return report

    def last_words(self) -> str:
        """Return the end of gdb's output under a heading, or nothing."""
        text = self.job.log.tail(_LOG_TAIL_BYTES).decode(errors="replace")
        lines = [line for line in text.splitlines() if line]
        return "\n  ".join(["gdb's last output:", *lines]) if lines else ""

    def _ending(self) -> str:
        code = self._child.returncode if self._child else 0
        how = f"died of signal {-code}" if code < 0 else f"exited with code {code}"
        return f"gdb {how} before it had finished."

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._child and self.running and ended[0] == self._child.pid:
                    self._child.returncode = os.waitstatus_to_exitcode(ended[1])
