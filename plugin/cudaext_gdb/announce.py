"""Tells the user which GPU thread they are in, and what is wrong there."""

import os

import gdb

from cudaext_gdb.guest import say

_announced: str | None = None
_sourceless: set[str] = set()


def fault() -> None:
    from cudaext.render import render_fault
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


def _explain_missing_source() -> None:
    frame = gdb.newest_frame()
    source = frame.find_sal().symtab
    if source is None or source.filename in _sourceless or os.path.exists(source.fullname()):
        return
    _sourceless.add(source.filename)
    say(
        f'{source.filename} is missing. If it has moved, use "directory"; if it was compiled at\n'
        'run time, clear that compiler\'s cache. "cuda ptx" shows the PTX that the module embeds.'
    )
