"""Defines `job`, which runs a program of many processes until one of them stops.

    gdb -x whole_job.py -ex 'cuda break my_kernel' -ex job --args torchrun ...

gdb also stops whenever a process ends. `job` goes on from that, and starts the program if need be.
"""

import contextlib
import os

import gdb

gdb.execute("set detach-on-fork off")
gdb.execute("set schedule-multiple on")


class Job(gdb.Command):
    """Run or continue all processes, past the exits of some."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        gdb.execute("continue" if gdb.selected_inferior().pid else "run")
        while not gdb.selected_inferior().pid and (thread := _any_thread()):
            _read_all_registers()
            thread.switch()
            gdb.execute("continue")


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
