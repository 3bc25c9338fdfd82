"""`set cuda record-launches` and `cuda launches`."""

import os

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import environment
from cudaext_gdb.gdbx.output import say

_SHOWN = 10
_SHOWN_PARAMETERS = 32


def _launches(session: GpuSession, argument: str) -> None:
    """List the last kernel launches, oldest first, with the user's line that made each.
    Usage: cuda launches [N]
    It needs "set cuda record-launches on", or a process that runs under "cudaext guard".
    Waited says whether a synchronisation has since succeeded. Parameters has their first bytes,
    in words of 8."""
    from cudaext import _native, table
    from cudaext.coordinates import show
    from cudaext.launches import matching
    from cudaext.launches.ring import Entry, Kind
    from cudaext.report.frames import format_frame, own_frame
    from cudaext_gdb.core import launch_sites

    if argument and not (argument.isascii() and argument.isdigit() and int(argument)):
        raise gdb.GdbError("Usage: cuda launches [N]")
    if not (recorded := launch_sites.recording(session)):
        raise gdb.GdbError(
            'No launch has been recorded. Use "set cuda record-launches on", then "run".'
        )
    unfinished = {entry.serial for entry in matching.unfinished(recorded)}

    def row(entry: Entry) -> list[str]:
        frames = matching.frames_of(entry, launch_sites.symbols(session))
        data = entry.parameters[:_SHOWN_PARAMETERS]
        words = (int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8))
        cells = ["(a graph)", "", "", ""]
        if entry.kind == Kind.LAUNCH:
            name = _native.full_name(entry.kernel or "??")
            cells = [name, show(entry.grid), show(entry.block), " ".join(map(hex, words))]
        place = format_frame(frames[own_frame(frames)]) if frames else ""
        waited = "no" if entry.serial in unfinished else "yes"
        return [waited, f"{entry.stream:#x}", *cells[:3], place, cells[3]]

    entries = [it for it in recorded.recent if it.kind <= Kind.REPLAY][-int(argument or _SHOWN) :]
    headings = "Waited", "Stream", "Kernel", "GridDim", "BlockDim", "From", "Parameters"
    say("\n".join([*table.lines(headings, map(row, entries)), *matching.notes(recorded)]))


class _Switch:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._before: dict[str, str | None] = {}

    def follow(self) -> None:
        from cudaext.launches import folder

        registry = self._registry
        while self._before:
            environment.put(*self._before.popitem())
        if registry.settings.record_launches.value:
            os.mkdir(path := registry.scratch.fresh("launches"))
            folder.prepare(path)
            own = {name: environment.get(name) for name in folder.variables(path, {})}
            for name, value in folder.variables(path, {k: v or "" for k, v in own.items()}).items():
                environment.put(name, value)
            self._before = own


def register(registry: Registry) -> None:
    registry.settings.record_launches.listeners.append(_Switch(registry).follow)
    registry.command("cuda launches", _launches)
