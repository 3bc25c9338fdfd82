"""`cudaext attach`: a report on a running process, which carries on afterwards."""

import contextlib
import os
import signal

from cudaext.batch import processes
from cudaext.batch.launcher import ENDING_SIGNALS, Gdb, Interrupted, UsageError, held
from cudaext.report import Report, rank_in


def attach(pid: int, *, gdb: str, timeout: float, grace: float, host_only: bool = False) -> Report:
    """Attach, report and detach. After `timeout`, gdb has `grace` seconds to let go."""
    target = processes.find(pid)
    before = target.status() if target else None
    if target is None or before is None or not target.alive():
        raise UsageError(f"process {pid} is not running")
    if pid == os.getpid():
        raise UsageError(f"process {pid} is this command")
    rank, program = None, None
    with contextlib.suppress(OSError):
        rank = rank_in(dict(processes.environment(pid)))
        program = os.readlink(f"/proc/{pid}/exe")

    with held(ENDING_SIGNALS) as watched, Gdb(gdb, watched) as debugger:
        try:
            debugger.start({"action": "attach", "pid": pid, "host_only": host_only})
            received = debugger.wait_for_end(timeout)
            gave_up = debugger.running
            if gave_up:
                debugger.terminate()
                received = debugger.wait_for_end(grace) or received
        finally:
            debugger.kill()
            detached = bool(debugger.job.done)
            if not detached and before.state != "T":
                # The kernel detaches a dead gdb, but leaves behind the SIGSTOP of its attach.
                target.send(signal.SIGCONT)
        if received:
            raise Interrupted(received)
        report = debugger.result() if detached else None
        if report is None:
            cause = f"gdb did not finish within {timeout:g} s." if gave_up else None
            report = debugger.failure("live", cause)
            if gave_up and report["fault"] is None:
                report["outcome"] = "timeout"
    report["pid"], report["rank"], report["program"] = pid, rank, program
    return report
