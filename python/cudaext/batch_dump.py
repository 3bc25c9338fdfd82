"""A report on a GPU core dump, made by gdb."""

import os

from cudaext.launcher import ENDING_SIGNALS, Gdb, Interrupted, held
from cudaext.report import Report, ReportError


def read_dump(path: str, *, gdb: str, timeout: float) -> Report:
    """Raises ReportError if the file is not a usable dump."""
    with held(ENDING_SIGNALS) as watched, Gdb(gdb, watched) as debugger:
        debugger.start({"action": "dump", "path": os.path.abspath(path)})
        if received := debugger.wait_for_end(timeout):
            raise Interrupted(received)
        report = debugger.result()
        if report is None and debugger.running:
            report = debugger.failure("dump", f"gdb did not finish within {timeout:g} s.")
            report["outcome"] = "timeout"
        elif report is None:
            report = debugger.failure("dump")
        elif debugger.job.refused.exists():
            cause = report["error"] or "not a GPU core dump"
            raise ReportError(path, cause.split(f'{os.path.abspath(path)}": ')[-1])
    # The rank in our environment is not that of the process that was dumped.
    report["source"], report["rank"] = "dump", None
    return report
