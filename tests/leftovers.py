"""What a debugger must not leave behind."""

import contextlib
import time
from pathlib import Path


def processes_in(folder):
    """Those that were started there, or whose arguments name it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            cwd, line = (process / "cwd").readlink(), (process / "cmdline").read_bytes()
            if cwd == folder or bytes(folder / "tmp") in line:
                found.append(line or process.name)
    return found


def wait_until(done, seconds=10):
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(0.01)
    return done()


def assert_nothing_left(debugger):
    wait_until(lambda: not processes_in(debugger.folder), 20)  # An engine may take 10 to leave.
    assert not processes_in(debugger.folder)
    assert not list((debugger.folder / "tmp").glob("cudaext*"))


def engines_of(pid):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name, _, rest = (process / "stat").read_text().rpartition(") ")
            state, parent = rest.split()[:2]
            if name.endswith("(cudaext-engine") and int(parent) == pid and state != "Z":
                found.append(int(process.name))
    return found
