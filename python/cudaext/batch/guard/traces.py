"""What a job's processes leave for the guard: their launches, and at a fault their dumps."""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping

from cudaext import janitor
from cudaext.batch.launcher import scratch
from cudaext.launches import folder, ring

#: The driver starts the dump of a late fault within 100 ms.
_HOLD_MS = 250
#: Shared memory is used only where it is plentiful, since jobs need it too.
_SHARED_ROOM = 1 << 30
#: With skip_global_memory alone, driver 580 cuts a dump short.
_LIGHT = (
    "skip_global_memory,skip_nonrelocated_elf_images,skip_constbank_memory,"
    "skip_shared_memory,skip_local_memory"
)
#: The user's own choice of mode would switch ours off, or let a fault pass.
_MODES = re.compile(r"CUDA_(DEVICE_WAITS_ON_EXCEPTION|ENABLE_\w*COREDUMP\w*|COREDUMP_\w+)")


class Traces:
    """A context that leaves no file behind."""

    def __init__(self, catch: bool, whole_dumps_in: str | None) -> None:
        self._catch, self._whole_dumps_in = catch, whole_dumps_in
        self._rings: str | None = None
        self._dumps: str | None = None
        #: Why launches are not recorded, or faults not caught.
        self.problems: list[str] = []

    def __enter__(self) -> "Traces":
        return self

    def __exit__(self, *exception: object) -> None:
        for path in filter(None, (self._rings, self._dumps)):
            shutil.rmtree(path, ignore_errors=True)

    def prepare(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return the job's environment."""
        environment = dict(given)
        if self._catch:
            self._dumps = scratch([self._whole_dumps_in] if self._whole_dumps_in else ())
        prefix = os.path.join(self._dumps, "dump.") if self._dumps else ""
        if "%" in prefix or (self._catch and not prefix):
            prefix = ""
            self.problems.append(
                "there is no usable folder for dumps, so faults pass to the program"
            )
        if prefix:
            environment = {
                name: value for name, value in given.items() if not _MODES.fullmatch(name)
            }
            environment["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] = "1"
            environment["CUDA_COREDUMP_FILE"] = prefix + "%p"
            if not self._whole_dumps_in:
                environment["CUDA_COREDUMP_GENERATION_FLAGS"] = _LIGHT
        self._rings = scratch(["/dev/shm"], _SHARED_ROOM) or scratch()
        try:
            if not self._rings:
                raise OSError("no temporary folder has room")
            janitor.start(self._rings)
            folder.prepare(self._rings, os.getpid(), _HOLD_MS if prefix else 0, prefix)
            environment |= folder.variables(self._rings, environment)
        except OSError as error:
            self.problems.append(
                f"launches are not recorded, and a late fault can be lost: {error}"
            )
        return environment

    def ring_path(self, pid: int) -> str:
        return folder.ring_path(self._rings, pid) if self._rings else ""

    def headers(self) -> dict[int, ring.Header]:
        with contextlib.suppress(OSError):
            paths = folder.rings(self._rings) if self._rings else {}
            return {pid: header for pid, path in paths.items() if (header := ring.peek(path))}
        return {}

    def dumps(self) -> dict[int, str]:
        """Return each process's dump, which may still be growing."""
        if not self._dumps:
            return {}
        with contextlib.suppress(OSError):
            os.makedirs(self._dumps, 0o700, exist_ok=True)  # A cleaner may have taken it.
            names = (re.fullmatch(r"dump\.([0-9]{1,10})", name) for name in os.listdir(self._dumps))
            return {int(name[1]): os.path.join(self._dumps, name[0]) for name in names if name}
        return {}
