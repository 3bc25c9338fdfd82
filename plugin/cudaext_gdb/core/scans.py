"""Long walks over the GPU, in pieces, so that they show progress and yield to Ctrl-C."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import gdb

from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.commands import yield_to_ctrl_c

_Row = TypeVar("_Row")
_WARPS_AT_ONCE = 256


def pieces(total: int, size: int, noun: str) -> Iterator[tuple[int, int]]:
    """Yield [start, end) in turn. After a second, a terminal sees how far it has got."""
    quiet_until, shown = time.monotonic() + 1, ""
    try:
        for start in range(0, total, size):
            yield_to_ctrl_c()
            if time.monotonic() > quiet_until and os.isatty(2):
                shown = f"{start} of {total} {noun} (Ctrl-C stops)"
                gdb.write("\r" + shown, gdb.STDERR)
                gdb.flush(gdb.STDERR)
            yield start, min(total, start + size)
    finally:
        if shown:
            gdb.write("\r" + " " * len(shown) + "\r", gdb.STDERR)


def scan(session: GpuSession, ask: Callable[[tuple[int, int]], Iterable[_Row]]) -> Iterator[_Row]:
    """Ask one of the engine's scans of all resident warps."""
    for part in pieces(session.engine.warp_count(), _WARPS_AT_ONCE, "warps"):
        yield from ask(part)
