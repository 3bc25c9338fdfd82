"""Defines `job`, which runs a program of many processes until one of them stops.

    gdb -x whole_job.py -ex 'cuda break my_kernel' -ex job --args torchrun ...

gdb also stops whenever a process ends. `job` goes on from that, and starts the program if need be.
"""

import contextlib
import os
from pathlib import Path

import gdb

gdb.execute("set detach-on-fork off")
gdb.execute("set schedule-multiple on")


class Job(gdb.Command):
    """Run or continue all processes, past the exits of some."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        gdb.execute("continue" if gdb.selected_inferior().pid else "run")
        while not gdb.selected_inferior().pid:
            _drop_ended()
            if not (thread := _any_thread()):
                return
            _read_all_registers()
            thread.switch()
            gdb.execute("continue")


def _drop_ended() -> None:
    """gdb fails to resume a job if a second process has ended while it was stopping the rest."""
    for inferior in gdb.inferiors():
        on_host = inferior.connection and inferior.connection.type == "native"
        if on_host and (pid := inferior.pid) and (ending := _ending(pid)):
            gdb.execute(f"kill inferiors {inferior.num}", to_string=True)
            print(f"[Inferior {inferior.num} (process {pid}) {ending}]")


def _ending(pid: int) -> "str | None":
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return "has ended"
    state, threads, status = fields[0], fields[17], fields[49]
    if state != b"Z" or threads != b"1":  # A process can outlive its main thread.
        return None
    if not (code := os.waitstatus_to_exitcode(int(status))):
        return "has ended"  # A sandbox can give 0 for any status.
    return f"has died of signal {-code}" if code < 0 else f"has ended with code {code}"


def _read_all_registers() -> None:
    """gdb resumes threads one by one, and fails at one that another's exit has just ended,
    unless it has that thread's registers already.
    """
    for inferior in gdb.inferiors():
        for thread in inferior.threads() if os.path.exists(f"/proc/{inferior.pid}/exe") else ():
            thread.switch()
            with contextlib.suppress(gdb.error):
                gdb.newest_frame().pc()


def _any_thread() -> "gdb.InferiorThread | None":
    """gdb lists a process that has just ended, and cannot continue from it."""
    alive = [it for it in gdb.inferiors() if os.path.exists(f"/proc/{it.pid}/exe")]
    return min(
        (thread for it in alive for thread in it.threads()),
        key=lambda t: t.global_num,
        default=None,
    )


Job("job", gdb.COMMAND_RUNNING)
