"""Tells the user which GPU thread they are in, and what is wrong there."""

import os

import gdb

from cudaext_gdb.guest import say

_announced: str | None = None
_sourceless: set[str] = set()


def fault() -> None:
    from cudaext.report.render import render_fault
    from cudaext_gdb import reporting

    position(always=True)
    if found := reporting.fault(with_stacks=False):
        say(render_fault(found))


def position(always: bool) -> None:
    """Name the thread in focus; unless `always`, only if it is not the one last named."""
    global _announced
    from cudaext_gdb import focus

    now = focus.rename()
    if now is not None and (always or str(now) != _announced):
        say(f"[{now}]")
    _announced = str(now)
    _explain_missing_source()


def forget_position() -> None:
    global _announced
    _announced = None


def _needs_explaining(source: gdb.Symtab | None) -> bool:
    return not (
        source is None or source.filename in _sourceless or os.path.exists(source.fullname())
    )


def _explain_missing_source() -> None:
    # By address first: outside a command, gdb never frees the values that it makes for a frame.
    if not _needs_explaining(gdb.find_pc_line(int(gdb.parse_and_eval("$pc"))).symtab):
        return
    source = gdb.newest_frame().find_sal().symtab  # At an inlined call, gdb shows the caller.
    if not _needs_explaining(source):
        return
    _sourceless.add(source.filename)
    say(
        f'{source.filename} is missing. If it has moved, use "directory"; if it was compiled at\n'
        'run time, clear that compiler\'s cache. "cuda ptx" shows the PTX that the module embeds.'
    )
