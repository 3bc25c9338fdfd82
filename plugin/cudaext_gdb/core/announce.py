"""Tells the user which GPU thread they are in, and what is wrong there."""

import os

import gdb

from cudaext.text import os_name
from cudaext_gdb.core import focus
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import say


def fault(session: GpuSession) -> None:
    position(session, always=True)
    if session.engine.fault() is None:
        return
    from cudaext.report.render import render_fault
    from cudaext_gdb.core import reporting

    if found := reporting.fault(session, with_stacks=False):
        say(render_fault(found))


def position(session: GpuSession, always: bool) -> None:
    """Name the thread in focus; unless `always`, only if it is not the one last named."""
    now = focus.rename(session)
    if now is not None and (always or str(now) != session.announced):
        say(f"[{now}]")
    session.announced = str(now)
    _explain_missing_source(session.shared.sourceless)


def _explain_missing_source(told: set[str]) -> None:
    def missing(source: gdb.Symtab | None) -> str | None:
        name = source and text_of(source, "filename")
        there = not name or name in told or os.path.exists(os_name(text_of(source, "fullname")))
        return None if there else str(name)

    # By address first: outside a command, gdb never frees the values that it makes for a frame.
    if not missing(gdb.find_pc_line(int(gdb.parse_and_eval("$pc"))).symtab):
        return
    if name := missing(gdb.newest_frame().find_sal().symtab):  # At an inlined call, the caller.
        told.add(name)
        say(
            f'{name} is missing. If it has moved, use "directory"; if it was compiled at\n'
            'run time, clear that compiler\'s cache. "cuda ptx" shows the PTX in the module.'
        )
