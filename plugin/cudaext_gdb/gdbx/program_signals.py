"""The program's signals, while we call functions in it."""

import contextlib
import os
import re
import signal
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb.gdbx.commands import run

_GDBS_OWN = {"SIGINT", "SIGTRAP", "SIGSTOP", "SIGKILL"}
FAULTS = {"SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGSYS"}


def _pending(pid: int) -> set[tuple[int, signal.Signals]]:
    """Return what would be taken at once, each with its thread, or 0 if any may take it."""
    found = set()
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/status", "rb") as file:
            fields = re.findall(rb"^(SigPnd|ShdPnd|SigBlk):\s*(\w+)$", file.read(), re.MULTILINE)
            masks = {name: int(mask, 16) for name, mask in fields}
            for taker, field in ((int(thread), b"SigPnd"), (0, b"ShdPnd")):
                mask = masks[field] & ~masks[b"SigBlk"]
                # Real-time signals are queued with values, which sending again would lose.
                found |= {(taker, signal.Signals(n)) for n in range(1, 32) if mask >> (n - 1) & 1}
    return found


def _handle(names: set[str], actions: str) -> None:
    if names:
        with contextlib.suppress(gdb.error):  # If the thread has ended, once the work is done.
            run(f"handle {' '.join(names)} {actions}")


@contextlib.contextmanager
def signals_kept(pid: int) -> Iterator[None]:
    """At a signal that stops the program, gdb would abandon a call half done and drop the signal.

    One that is pending now is pending again afterwards. One that comes meanwhile is passed on as
    `handle` says, without a stop, unless it is a fault.
    """
    rows = re.findall(r"^(SIG\w+)\s+Yes\s+Yes\s+(Yes|No)\s", run("info signals"), re.MULTILINE)
    stopping = {name for name, _ in rows} - _GDBS_OWN
    held = {(thread, it) for thread, it in _pending(pid) if it.name in stopping}
    names = {it.name for _, it in held}
    try:
        _handle(stopping - FAULTS, "nostop")
        _handle(names, "noprint nopass")
        yield
    finally:
        _handle(stopping, "stop")
        _handle(names & {name for name, passed in rows if passed == "Yes"}, "pass")
        for thread, it in held:
            if thread:
                _native.signal_thread(pid, thread, it)
            else:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, it)
