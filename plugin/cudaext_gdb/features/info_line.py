"""`info cuda line`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import refuse_arguments
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import say


def _line(session: GpuSession, argument: str) -> None:
    """Show the selected GPU frame's line, and the lines at which it was inlined."""
    refuse_arguments("info cuda line", argument)
    session.require_gpu_frame()
    frame: gdb.Frame | None = gdb.selected_frame()
    lead = f"{gdb.selected_frame().pc():#x} is at"
    while frame:
        where, name = frame.find_sal(), text_of(frame, "name") or "??"
        if where.symtab is None or not where.line:
            raise gdb.GdbError(f"{name} has no lines here. Build it with -lineinfo or -G.")
        say(f'{lead} line {where.line} of "{text_of(where.symtab, "filename")}", in {name}')
        frame, lead = frame.older() if frame.type() == gdb.INLINE_FRAME else None, "  inlined at"


def register(registry: Registry) -> None:
    registry.command("info cuda line", _line)
