"""Notices the driver's deadlock at a fault, in a process that CUPTI is profiling.

In its dump mode, driver 580 then neither writes the dump nor gives the program its error.
"""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

from cudaext.launches.ring import Header

SECONDS = 10
_LOOK_SECONDS = 0.5
NOTE = (
    f"A kernel has very likely faulted: the CUDA driver has been deadlocked for {SECONDS} s, as "
    "happens at a fault under a profiler such as torch.profiler. Without the profiler, the report "
    "has the fault's thread."
)


def _at_lock(thread: Path) -> bool:
    """Kernels name the place differently: futex_wait_queue, futex_do_wait, __futex_wait."""
    return b"futex" in (thread / "wchan").read_bytes()


def _spins(thread: Path) -> bool:
    return (thread / "stat").read_bytes().rpartition(b")")[2].startswith(b" R")


def _looks_deadlocked(pid: int, header: Header) -> bool:
    """The program waits, and the driver's event thread, which should poll, does not.

    The program may be at a lock, or spinning in a call. The event thread also runs its callbacks,
    which may take any time.
    """
    process = Path(f"/proc/{pid}")
    with contextlib.suppress(OSError):
        threads = (process / "task").iterdir()
        handlers = (it for it in threads if (it / "comm").read_bytes() == b"cuda-EvtHandlr\n")
        return (
            not header.callbacks
            and (header.inside > 0 or _at_lock(process))
            and any(_spins(it) or _at_lock(it) for it in handlers)
            and b"/libcupti" in (process / "maps").read_bytes()
        )
    return False


class Deadlocks:
    def __init__(self) -> None:
        #: Each process's count of calls that have ended, and when it was last seen to be well.
        self._well: dict[int, tuple[int, float]] = {}
        self._next_look = 0.0
        self.found: int | None = None

    def look(self, headers: Mapping[int, Header]) -> int | None:
        """Take the processes' rings, and return one that is deadlocked."""
        if self.found is None and (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            for pid, header in headers.items():
                progress, since = self._well.get(pid, (-1, now))
                if progress != header.progress or not _looks_deadlocked(pid, header):
                    self._well[pid] = header.progress, now
                elif now - since >= SECONDS:
                    self.found = pid
        return self.found
