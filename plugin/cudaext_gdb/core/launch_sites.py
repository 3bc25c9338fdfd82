"""Where kernels were launched: by the driver's account, or by the launch recorder's."""

import contextlib
import os
import re
from collections.abc import Sequence

import gdb

from cudaext import _native
from cudaext.batch import processes
from cudaext.launches import folder, matching, ring
from cudaext.launches.ring import Ring, Site
from cudaext.report import Frame
from cudaext.report.schema import Launches
from cudaext_gdb.core import focus, launch_stubs, process
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.quoting import quoted
from cudaext_gdb.gdbx.selection import (
    enclosing_function,
    first_inferior,
    select_inferior,
    selection_kept,
)

_KERNEL_STUB = "__device_stub_"
_LAUNCHER = re.compile(
    r"(__)?cu(da)?(Graph)?Launch|libcudart|__cudart|__device_stub_|__wrapper__device_stub"
)


def from_driver(session: GpuSession, grid: _native.Grid) -> list[Frame]:
    """Return the host stack that launched `grid`, without CUDA's own frames."""
    addresses = session.engine.launch_stack(grid)
    return _native_frames(session, [Site(None, None, None, address) for address in addresses])


def recording_folder(pid: int) -> str | None:
    with contextlib.suppress(OSError, KeyError):
        path = dict(processes.environment(pid))[folder.VARIABLE]
        return process.reachable(pid, os.fsdecode(path.encode("latin-1")))
    return None


def recording(session: GpuSession) -> Ring | None:
    """Return the ring of the session's process, or the one that came with its dump."""
    if session.state == "dump":
        return ring.load(session.dump_ring) if session.dump_ring else None
    pid = next((host.pid for host in session.hosts()), 0)
    path = recording_folder(pid) if pid else None
    return ring.load(folder.ring_path(path, pid)) if path else None


def symbols(session: GpuSession) -> matching.Symbols:
    return lambda stack: _native_frames(session, stack)


def of_lane(session: GpuSession, recorded: Ring, lane: _native.Lane) -> Launches:
    grid = focus.of_lane(session, lane).grid
    place = session.engine.place(grid.entry)
    subject = matching.Subject(place.linkage_name if place else None, (grid.size, grid.block_size))
    with contextlib.suppress(_native.Error):
        subject = subject._replace(parameters=session.engine.parameters(lane))
    return _matching(session, recorded, subject)


def of_fault(session: GpuSession, recorded: Ring, fault: _native.Fault) -> Launches:
    if fault.certainty != "none":
        return of_lane(session, recorded, fault.lane)
    place = session.engine.place(fault.pc or 0)
    name = place.linkage_name if place and place.kernel else None
    return _matching(session, recorded, matching.Subject(name))


def unfinished(session: GpuSession, recorded: Ring) -> Launches:
    entries = matching.unfinished(recorded)
    return _named(matching.describe("unfinished", entries, (), symbols(session)))


def _matching(session: GpuSession, recorded: Ring, subject: matching.Subject) -> Launches:
    found = matching.candidates(recorded, subject)
    return _named(matching.describe(*found, symbols(session)))


def _named(launches: Launches) -> Launches:
    for site in launches["sites"]:
        site["kernel"] = site["kernel"] and _native.full_name(site["kernel"])
    return launches


def _native_frames(session: GpuSession, sites: Sequence[Site]) -> list[Frame]:
    host = next(iter(session.hosts()), None)
    stack: list[Frame] = []
    with selection_kept():
        select_inferior(host or first_inferior())
        for site in sites:
            stack += _frames_at(site.address - 1) if host else _frames_in_file(site)
    launchers = [n for n, frame in enumerate(stack) if _LAUNCHER.match(frame["function"] or "")]
    if not launchers:
        return stack
    inner, outer = stack[launchers[-1]]["function"] or "", stack[launchers[-1] + 1 :]
    # A stub that is inlined is known by its name, which is in that of the function that it calls.
    leaf = re.split(r"[<(]", outer[0]["function"] or "")[0].split()[-1:] if outer else []
    leaf = [it.rpartition(":")[2] for it in leaf]
    named = any(re.search(rf"stub_(.*{len(it)})?{re.escape(it)}", inner) for it in leaf)
    return outer[named:]


def _frames_in_file(site: Site) -> list[Frame]:
    """With the process gone, its files are opened one at a time."""
    with contextlib.suppress(gdb.error):
        if site.file and os.path.isfile(path := os.path.realpath(site.file)):
            if text_of(gdb.selected_inferior().progspace, "filename") != path:
                run(f"file {quoted(path)}")
            found = _frames_at(site.address_in_file - 1)
            return [{**frame, "file": frame["file"] or site.file} for frame in found]
    return matching.libraries_only([site])


def _frames_at(address: int) -> list[Frame]:
    """Return the function at a host address, after any that are inlined there."""
    space = gdb.selected_inferior().progspace
    block, place = launch_stubs.function_block(address), space.find_pc_line(address)
    symbol, source, line = queries.symbol_at(address), place.symtab, place.line
    frames: list[Frame] = []
    while True:
        name = block.function.print_name if block and block.function else symbol and symbol[0]
        caller = enclosing_function(block.superblock) if block else None
        whole = block and not caller and not frames and launch_stubs.in_cuda_file(address)
        if whole and not _LAUNCHER.match(name or "") and launch_stubs.is_kernel_stub(address):
            name = _KERNEL_STUB
        file = text_of(source, "filename") if source else text_of(space, "solib_name", address)
        offset = symbol[1] if symbol else None
        frames.append(
            Frame(function=name or None, file=file or None, line=line or None, offset=offset)
        )
        if not (block and block.function and caller):
            return frames
        # The symbol of an inlined call has the place of the call.
        source, line, block = block.function.symtab, block.function.line, caller
