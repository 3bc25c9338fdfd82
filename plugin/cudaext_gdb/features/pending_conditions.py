"""Keeps a pending breakpoint enabled after `condition`, as in a script of saved breakpoints.

gdb takes such a breakpoint for one that has been resolved. At the next symbol file that lacks its
code, it disables it, and sends no event. So it is held: disabled while the program runs, which
keeps gdb quiet, and enabled again at each stop and once its code is loaded.
"""

import gdb

from cudaext_gdb.core import breakpoints
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import guarded


def register(registry: Registry) -> None:
    conditions: dict[int, str] = {}
    fragile: set[int] = set()

    def on_created(breakpoint: gdb.Breakpoint) -> None:
        if breakpoint.number in registry.known and breakpoint.pending:
            conditions[breakpoint.number] = text_of(breakpoint, "condition")

    def on_modified(breakpoint: gdb.Breakpoint) -> None:
        entry = registry.known.get(number := breakpoint.number)
        if not entry or number not in conditions or registry.updating:
            return
        if breakpoint.pending:
            if conditions[number] != text_of(breakpoint, "condition"):
                fragile.add(number)
            entry.held = number in fragile and breakpoint.enabled
            return
        del conditions[number]
        if entry.held:
            entry.held = False
            breakpoint.enabled = True

    def enable(enabled: bool) -> None:
        with breakpoints.updating(registry):
            for entry in registry.known.values() if fragile else ():
                if entry.held and entry.breakpoint.is_valid():
                    entry.breakpoint.enabled = enabled

    gdb.events.breakpoint_created.connect(guarded(on_created))
    gdb.events.breakpoint_modified.connect(guarded(on_modified))
    gdb.events.exited.connect(guarded(lambda _: enable(True)))
    gdb.events.before_prompt.connect(guarded(lambda *_: enable(True)))
    registry.on_resume.append(lambda: enable(False))
    registry.on_stop.append(lambda: enable(True))
