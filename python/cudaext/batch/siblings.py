"""Gets the other ranks' snapshots written before Open MPI kills them.

It follows its SIGTERM with SIGKILL after 250 ms, too soon for gdb. So a rank that fails leaves a
note beside its report and holds back its exit, and the others look for that note.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Mapping

#: How long a failed rank waits for the others' reports.
PATIENCE = 5.0
_LOOK_SECONDS = 0.5


class Siblings:
    def __init__(self, note: str, reports: list[str]) -> None:
        self._note, self._reports = note, reports
        self._next_look = 0.0
        self._started = time.time()

    @classmethod
    def find(cls, pattern: str | None, environment: Mapping[str, str]) -> "Siblings | None":
        job, size = environment.get("PMIX_NAMESPACE"), environment.get("OMPI_COMM_WORLD_SIZE", "")
        if not (job and size.isdecimal() and pattern and "%r" in pattern):
            return None
        folder, name = os.path.split(pattern)
        if "%" in folder or name.count("%") != name.count("%r"):
            return None
        note = ".cudaext-failed-" + hashlib.sha256(os.fsencode(job)).hexdigest()[:16]
        reports = [pattern.replace("%r", str(rank)) for rank in range(int(size))]
        return cls(os.path.join(folder, note), reports)

    def one_has_failed(self) -> bool:
        """True once at most."""
        if time.monotonic() < self._next_look:
            return False
        failed = os.path.exists(self._note)
        self._next_look = float("inf") if failed else time.monotonic() + _LOOK_SECONDS
        return failed

    def warn_and_wait(self) -> None:
        deadline = time.monotonic() + PATIENCE
        with contextlib.suppress(OSError):
            open(self._note, "x").close()
            try:
                while time.monotonic() < deadline and not all(map(self._is_new, self._reports)):
                    time.sleep(0.1)
            finally:
                os.unlink(self._note)

    def _is_new(self, path: str) -> bool:
        return os.path.exists(path) and os.path.getmtime(path) >= self._started
