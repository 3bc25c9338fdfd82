"""The report in an input: a saved one, or one that gdb makes of a GPU core dump."""

import signal
import time
from collections.abc import Collection

from cudaext import inputs
from cudaext.batch.job import Request
from cudaext.batch.launcher import ENDING_SIGNALS, Gdb, Interrupted, held
from cudaext.report import Report, ReportError
from cudaext.report.file import read


def examine(path: str, *, gdb: str, timeout: float, ring: str = "") -> Report:
    """Raises ReportError if the file is neither."""
    deadline = time.monotonic() + timeout
    watched: Collection[signal.Signals] = ()

    def poll() -> None:
        if watched and (received := signal.sigtimedwait(watched, 0)):
            raise Interrupted(received.si_signo)
        if time.monotonic() > deadline:
            raise inputs.InputError(f"it was not read within {timeout:g} s; see --timeout")

    try:
        with inputs.opened(path, poll) as file:
            if not file.is_elf:
                return read(file, path)
            with (
                held(ENDING_SIGNALS) as watched,
                Gdb(gdb, watched) as debugger,
                file.dump_path(debugger.scratch) as plain,
            ):
                report = _ask_gdb(
                    debugger, {"action": "dump", "path": plain, "ring": ring}, timeout
                )
    except inputs.InputError as error:
        raise ReportError(path, str(error)) from None
    # The rank in our environment is not that of the process that was dumped.
    report["source"], report["rank"] = "dump", None
    return report


def unfinished_launches(ring: str, *, gdb: str, timeout: float) -> Report:
    """Return a report that has only those of a process that has ended. gdb names native frames."""
    with held(ENDING_SIGNALS) as watched, Gdb(gdb, watched) as debugger:
        return _ask_gdb(debugger, {"action": "launches", "ring": ring}, timeout)


def _ask_gdb(debugger: Gdb, request: Request, timeout: float) -> Report:
    debugger.start(request)
    if received := debugger.wait_for_end(timeout):
        raise Interrupted(received)
    report = debugger.result()
    if report is None and debugger.running:
        report = debugger.failure("dump", f"gdb did not finish within {timeout:g} s.")
        report["outcome"] = "timeout"
    elif report is None:
        report = debugger.failure("dump")
    elif debugger.job.refused:
        raise inputs.InputError((report["error"] or "").split(request["path"] + '": ')[-1])
    return report
