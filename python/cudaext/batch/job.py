"""What the `cudaext` command and its gdb say to each other.

It is kept in the command's memory files, so a full or cleaned TMPDIR loses none of it.
"""

import json
import os
from typing import Literal, TypedDict, cast

#: Names the files in gdb's environment. The program never sees it.
VARIABLE = "CUDAEXT_JOB"
_SLOTS = ("request", "log", "program", "stop", "look", "pid", "busy", "result", "refused", "done")
_MFD_CLOEXEC = 1


class Request(TypedDict, total=False):
    action: Literal["run", "attach", "dump", "launches"]
    pid: int
    host_only: bool
    precise: bool
    path: str
    #: The path of a process's recorded launches.
    ring: str


def _memory_file(name: str) -> int:
    """Through libc, since conda-forge builds Python without `os.memfd_create`."""
    import ctypes

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Slot:
    """Holds the last line that was put in it. As a marker, it is set while it holds any."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @property
    def path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self.descriptor}"

    def __bool__(self) -> bool:
        return os.fstat(self.descriptor).st_size > 0

    def put(self, line: str = "") -> None:
        with open(self.descriptor, "ab", closefd=False) as stream:
            stream.write(line.encode() + b"\n")

    def clear(self) -> None:
        os.ftruncate(self.descriptor, 0)

    def tail(self, size: int) -> bytes:
        return os.pread(self.descriptor, size, max(0, os.fstat(self.descriptor).st_size - size))

    def get(self) -> bytes | None:
        """A line that is still being written, or whose writer was killed, does not count."""
        lines = self.tail(os.fstat(self.descriptor).st_size).split(b"\n")[:-1]
        return lines[-1] if lines else None


class Job:
    """The slots of one gdb run."""

    request: Slot
    log: Slot
    #: From the command: how to start the program. Only the starter reads it.
    program: Slot
    #: Marker from the command: report on the program at its next stop, and end it.
    stop: Slot
    #: Marker from the command: report on it at its next stop, and go on. gdb clears it.
    look: Slot
    #: From the starter: the program's process id.
    pid: Slot
    #: Marker from gdb: the program is not running, so gdb is on the clock.
    busy: Slot
    #: From gdb: the best report so far.
    result: Slot
    #: Marker from gdb: the result's error is about the input, not the debugger.
    refused: Slot
    #: Marker from gdb: the result is its last, and it has let go of a process that it attached to.
    done: Slot

    def __init__(self, descriptors: list[int]) -> None:
        self._slots = [Slot(descriptor) for descriptor in descriptors]
        vars(self).update(zip(_SLOTS, self._slots, strict=True))

    @classmethod
    def create(cls) -> "Job":
        return cls([_memory_file("cudaext-" + name) for name in _SLOTS])

    @classmethod
    def from_environment(cls) -> "Job":
        return cls([os.open(path, os.O_RDWR) for path in os.environ[VARIABLE].split()])

    def environment(self) -> dict[str, str]:
        return {VARIABLE: " ".join(slot.path for slot in self._slots)}

    def close(self) -> None:
        for slot in self._slots:
            os.close(slot.descriptor)

    def read_request(self) -> Request:
        return cast(Request, json.loads(self.request.get() or b""))
