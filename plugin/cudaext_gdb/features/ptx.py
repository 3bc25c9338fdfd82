"""`cuda ptx`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say

_LINES = 10


def _ptx(session: GpuSession, argument: str) -> None:
    """Show the PTX around the selected GPU frame.
    Usage: cuda ptx [all]
    Modules built with -G or -lineinfo embed their PTX, so this works when the source is gone."""
    if argument not in ("", "all"):
        raise gdb.GdbError("Usage: cuda ptx [all]")
    lines, here = session.require().ptx(gdb.selected_frame().pc())
    if not lines:
        raise gdb.GdbError(
            "This frame has no PTX. Only GPU code built with -G or -lineinfo embeds it."
        )
    for number, line in enumerate(lines, 1):
        if line and (argument == "all" or not here or abs(number - here) <= _LINES):
            say(f"{'=>' if number == here else '  '} {number:<5} {line.expandtabs()}")


def register(registry: Registry) -> None:
    registry.command("cuda ptx", _ptx, lambda: ["all"])
