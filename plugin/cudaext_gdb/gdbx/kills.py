"""Killing a process that is running."""

import contextlib
import os
import signal
from collections.abc import Iterator

from cudaext_gdb.gdbx.signals import blocked

_ANY_KIND_OF_CHILD = 0x40000000  # __WALL
_PATIENCE = 0.25


@contextlib.contextmanager
def strays_reaped(pid: int) -> Iterator[None]:
    """gdb's `kill` waits for ever if the process has just made a thread that gdb has not heard of.

    That thread is traced, so the process cannot end until someone in gdb collects it.
    """
    import threading

    done = threading.Event()

    def reap() -> None:
        while not done.wait(_PATIENCE):
            with contextlib.suppress(OSError):
                for thread in set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}:
                    with open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
                        if stat.read().rpartition(b") ")[2].startswith(b"Z"):
                            os.waitpid(thread, os.WNOHANG | _ANY_KIND_OF_CHILD)

    reaper = threading.Thread(target=reap)
    with blocked(*signal.valid_signals()):
        reaper.start()
    try:
        yield
    finally:
        done.set()
        reaper.join()
