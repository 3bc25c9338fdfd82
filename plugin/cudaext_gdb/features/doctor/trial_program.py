"""The smallest CUDA program, for `cuda doctor` to debug. It needs only the standard library.

gdb's own Python runs it, as that is the one interpreter that is sure to be there.
"""

import ctypes
import json
import os
import signal


def _loaded(name: str) -> str:
    with open("/proc/self/maps", errors="replace") as maps:
        paths = [line.split(None, 5)[-1].rstrip("\n") for line in maps]
    return next((path for path in paths if os.path.basename(path).startswith(name)), name)


def _debugger_library(beside: str) -> str | None:
    name = "libcudadebugger.so.1"
    for candidate in (os.environ.get("CUDBG_INJECTION_PATH"), name, os.path.join(beside, name)):
        try:
            if candidate and ctypes.CDLL(candidate):
                return _loaded("libcudadebugger.so") if candidate == name else candidate
        except OSError:
            continue
    return None


def note(path: str, **facts: object) -> None:
    """Add to the findings at once, since the next step may never return."""
    with open(path, "a") as file:
        file.write(json.dumps(facts) + "\n")


def main(findings: str) -> None:
    note(findings, traced=True)
    try:
        libcuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        note(findings, libcuda_error=str(error))
        return
    path = _loaded("libcuda.so")
    note(findings, libcuda=path)
    note(findings, cuinit=libcuda.cuInit(0))
    note(findings, debugger=_debugger_library(os.path.dirname(path)))
    signal.raise_signal(signal.SIGTRAP)


if __name__ == "__main__":
    main(os.environ["CUDAEXT_FINDINGS"])
