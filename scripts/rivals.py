"""Runs the same commands in cudaext and in cuda-gdb, for `bench` and the `compare` scripts."""

import contextlib
import importlib
import os
import re
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
harness = importlib.import_module("harness")
leftovers = importlib.import_module("leftovers")

PROGRAMS = ROOT / "tests/programs"
PEAK_MEMORY = "shell grep VmHWM /proc/$PPID/status"
_PEAK = re.compile(r"VmHWM:\s+(\d+) kB")
_MARK = re.compile(r"@@\d+@@\n")
_QUIET = ("set width 0", "set breakpoint pending on", f"directory {PROGRAMS}")


class Failed(Exception):
    """A session did not do what was asked of it. The message is what it printed."""


class TimedOut(Failed):
    """A session ran past its limit."""


def program(source: str | Path, *flags: str) -> str:
    return str(harness.program(source, (*harness.DEBUG, *flags)))


def _environment() -> dict[str, str]:
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    paths = [os.environ.get("LD_LIBRARY_PATH"), f"{toolkit}/lib64", f"{toolkit}/lib"]
    return {
        "CUDAEXT_MODULE_DIR": str(harness.BUILD / "python"),
        **os.environ,
        "DEBUGINFOD_URLS": "",
        "LD_LIBRARY_PATH": ":".join(filter(None, paths)),
    }


@dataclass
class Session:
    """What a process printed, and when each of its marks arrived, in seconds since its start."""

    text: str
    marks: list[float]
    total: float
    engine_kilobytes: int

    def output(self, command: int) -> str:
        return _MARK.split(self.text)[command + 1]

    def seconds(self, command: int) -> float:
        return self.marks[command + 1] - self.marks[command]

    def expect(self, pattern: str, command: int | None = None) -> re.Match[str]:
        text = self.text if command is None else self.output(command)
        if found := re.search(pattern, text, re.MULTILINE):
            return found
        raise Failed(f"{self.text[-1500:]}\nExpected {pattern}")

    def expect_gpu_debugged(self) -> None:
        """For a session with no GPU stop, which would look fast if the debugger had not started."""
        if "cannot be debugged" in self.text:
            raise Failed(self.text[-1500:])

    def megabytes(self) -> float:
        """The answer to PEAK_MEMORY, and the peak of the debugger's engine if it had one."""
        return (int(self.expect(_PEAK.pattern)[1]) + self.engine_kilobytes) / 1024


def _engine_peak(gdb: int) -> int:
    peak = 0
    for engine in leftovers.engines_of(gdb):
        with contextlib.suppress(OSError):
            found = _PEAK.search(Path(f"/proc/{engine}/status").read_text())
            peak += int(found[1]) if found else 0
    return peak


def watch(command: Sequence[str], limit: float) -> Session:
    """Run `command`. Marks are timed as they arrive, so they cost the debugger only an `echo`."""
    start = time.monotonic()
    text = ""
    marks: list[float] = []
    scanned = engine = 0
    with (
        subprocess.Popen(
            command,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as child,
        selectors.DefaultSelector() as selector,
    ):
        assert child.stdout is not None
        selector.register(child.stdout, selectors.EVENT_READ)
        try:
            while (left := start + limit - time.monotonic()) > 0:
                if PEAK_MEMORY in command:  # An engine ends with its run, before gdb is asked.
                    engine = max(engine, _engine_peak(child.pid))
                if not selector.select(min(left, 0.1)):
                    if child.poll() is None:
                        continue
                    break  # A helper of the driver's still holds the pipe.
                now = time.monotonic() - start
                if not (data := os.read(child.stdout.fileno(), 1 << 20)):
                    break
                text += data.decode(errors="replace")
                for mark in _MARK.finditer(text, scanned):
                    marks.append(now)
                    scanned = mark.end()
            else:
                raise TimedOut(text[-1500:])
        finally:
            child.kill()
    return Session(text, marks, time.monotonic() - start, engine)


@dataclass(frozen=True)
class Debugger:
    name: str
    command: tuple[str, ...]

    def run(self, target: Sequence[str], commands: Sequence[str], limit: float) -> Session:
        line = [*self.command, "-nx", "-q", "-batch"]
        for command in _QUIET:
            line += ["-iex", command]
        for index, command in enumerate(commands):
            line += ["-ex", f"echo @@{index}@@\\n", "-ex", command]
        line += ["-ex", f"echo @@{len(commands)}@@\\n"]
        session = watch([*line, "--args", *target] if target else line, limit)
        if len(session.marks) <= len(commands):
            raise Failed(f"{session.text[-1500:]}\n{self.name} ended early")
        return session


GDB = Debugger("gdb", (harness.GDB,))
CUDAEXT = Debugger("cudaext", (harness.GDB, "-iex", f"source {harness.PLUGIN}"))


def find_peer() -> Debugger | None:
    """$CUDA_GDB, or the cuda-gdb on PATH or in the toolkit."""
    search = f"{os.environ['PATH']}:/usr/local/cuda/bin"
    found = shutil.which(os.environ.get("CUDA_GDB", "cuda-gdb"), path=search)
    return Debugger("cuda-gdb", (found,)) if found else None
