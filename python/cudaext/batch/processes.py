"""Linux processes, as /proc shows them."""

import contextlib
import os
import re
import signal
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

_DRIVER_THREAD = re.compile(rb"cuda[0-9a-f]{11}\n")


class Status(NamedTuple):
    state: str
    parent: int
    threads: int
    start_time: int


class Process(NamedTuple):
    """One process. Its start time tells it from a later one that is given the same id."""

    pid: int
    start_time: int

    def status(self) -> Status | None:
        """Return None once the process is gone."""
        status = _status(self.pid)
        return status if status and status.start_time == self.start_time else None

    def alive(self) -> bool:
        status = self.status()
        # A main thread that left by pthread_exit is a zombie while the others run on.
        return status is not None and (status.state not in "ZX" or status.threads > 1)

    def send(self, number: int) -> None:
        """Send a signal, unless the process is gone or not ours to signal."""
        if self.status():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


def find(pid: int) -> Process | None:
    status = _status(pid)
    return Process(pid, status.start_time) if status else None


def descendants(excluding: Collection[Process] = ()) -> list[Process]:
    """Return this process's descendants, less those in `excluding` and theirs."""
    children = defaultdict(list)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if status := _status(pid):
            children[status.parent].append(Process(pid, status.start_time))
    found = []
    pending = children.pop(os.getpid(), [])
    while pending:
        process = pending.pop()
        if process not in excluding:
            found.append(process)
            pending += children.pop(process.pid, [])
    return found


def environment(pid: int) -> list[tuple[str, str]]:
    """Return the variables that a process started with, as Latin-1. Raises OSError."""
    with open(f"/proc/{pid}/environ", "rb") as stream:
        entries = [entry.partition("=") for entry in stream.read().decode("latin-1").split("\0")]
    return [(name, value) for name, equals, value in entries if name and equals]


def has_driver(pid: int) -> bool:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
        return b"/libcuda.so" in maps.read()
    return False


def has_driver_thread(pid: int) -> bool:
    """The driver starts a thread of its own at cuInit. Raises OSError if the process is gone."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/comm", "rb") as name:
            if _DRIVER_THREAD.match(name.read()):
                return True
    return False


def is_untraced_cuda_program(pid: int) -> bool:
    """A debugger's helpers use the driver too, and do not count."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        name = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
        helper = name.startswith(("cudaext-engine", "cudbgprocess"))
        return not helper and b"TracerPid:\t0\n" in status.read() and has_driver_thread(pid)
    return False


def own_environment() -> dict[str, str]:
    """Return what this process started with. Python may add LC_CTYPE to os.environ."""
    return {
        os.fsdecode(name.encode("latin-1")): os.fsdecode(value.encode("latin-1"))
        for name, value in environment(os.getpid())
    }


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


def survives(pid: int, number: int) -> bool:
    """Tell whether a process is known to catch or ignore a signal."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as stream:
        return any(
            line.startswith((b"SigCgt:", b"SigIgn:")) and int(line[7:], 16) >> (number - 1) & 1
            for line in stream
        )
    return False


def _status(pid: int) -> Status | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stream:
            # The command name before these fields may itself hold spaces and parentheses.
            fields = stream.read().rpartition(b")")[2].split()
        return Status(fields[0].decode(), int(fields[1]), int(fields[17]), int(fields[19]))
    except (OSError, IndexError):
        return None
