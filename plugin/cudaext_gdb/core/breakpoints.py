"""Makes the user's breakpoints mean the GPU's code, and tells the engines about them."""

import contextlib
import os
from collections.abc import Iterator
from typing import cast

import gdb

from cudaext import _native
from cudaext.placement import linespec
from cudaext.text import decoded
from cudaext_gdb.core import launch_stubs, process, sliding
from cudaext_gdb.core.known import Known, Site
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.hidden import Hidden, Hook
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import guarded, say
from cudaext_gdb.gdbx.quoting import quoted
from cudaext_gdb.gdbx.selection import select_inferior, selection_kept

_Locations = dict[Site, gdb.BreakpointLocation]


def prepare_for(registry: Registry, objfile: gdb.Objfile) -> None:
    """Let conditions name threadIdx and its kin, once there is host code that launches kernels."""
    if (
        registry.is_gpu(gdb.selected_inferior())
        or objfile.owner is not None
        or not process.embeds_gpu_code(text_of(objfile, "filename"))
    ):
        return
    declarations = decoded(registry.scratch.store("built-ins", _native.builtin_declarations()))
    if not any(text_of(it, "username") == declarations for it in gdb.objfiles()):
        run(f"add-symbol-file -readnow {quoted(declarations)}")
    registry.note_cuda()
    registry.on_program()


@contextlib.contextmanager
def updating(registry: Registry) -> Iterator[None]:
    """Within this, changes to breakpoints are not looked into."""
    before, registry.updating = registry.updating, True
    try:
        yield
    finally:
        registry.updating = before


@contextlib.contextmanager
def host_stops_lifted(registry: Registry, inferior: gdb.Inferior) -> Iterator[None]:
    """At one of the user's breakpoints, gdb would abandon a call of ours half done."""
    lifted = [it for it in gdb.breakpoints() if it.visible and it.enabled and _stops(it, inferior)]

    def enable(enabled: bool) -> None:
        with updating(registry):
            for it in lifted:
                if it.is_valid():
                    it.enabled = enabled

    enable(False)
    try:
        yield
    finally:
        enable(True)


def _stops(breakpoint: gdb.Breakpoint, inferior: gdb.Inferior) -> bool:
    if breakpoint.type not in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT):
        return breakpoint.type == gdb.BP_CATCHPOINT  # gdb lifts watchpoints by itself.
    return any(it.enabled and inferior.num in it.thread_groups for it in breakpoint.locations)


def on_change(registry: Registry, breakpoint: gdb.Breakpoint) -> None:
    if registry.updating or not breakpoint.is_valid():
        return
    # While symbols are added, `refresh` follows and tells the engine of all changes at once.
    if _look_into(registry, breakpoint) and not registry.syncing:
        _tell_engines(registry)
    for session in registry.sessions:
        if session.state == "dormant" and not registry.busy and wants_gpu(registry):
            session.require()


def _look_into(registry: Registry, breakpoint: gdb.Breakpoint) -> bool:
    """Return whether it is one of the user's, on code."""
    with updating(registry):
        if isinstance(breakpoint, Hook):
            registry.old_locations.hold(breakpoint)
            breakpoint.confine()
        on_code = breakpoint.type in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT)
        if isinstance(breakpoint, Hidden) or not on_code:
            return False
        registry.old_locations.hold(breakpoint)
        if breakpoint.number not in registry.known:
            late = any(it.state != "none" for it in registry.sessions)
            entry = Known(breakpoint, text_of(breakpoint, "location"), late)
            registry.known[breakpoint.number] = entry
        _review(registry, registry.known[breakpoint.number])
    return True


def refresh(registry: Registry) -> None:
    if not registry.updating:
        if registry.knows_cuda and (not registry.syncing or registry.dprintfs.any()):
            note_dprintfs(registry)
        users = {it.number: it for it in gdb.breakpoints()}
        users |= {number: entry.breakpoint for number, entry in registry.known.items()}
        for breakpoint in users.values():
            if breakpoint.is_valid():
                _look_into(registry, breakpoint)
    _tell_engines(registry)


def start_run(registry: Registry) -> None:
    for entry in registry.known.values():
        entry.hits_before_run = entry.breakpoint.hit_count
        entry.false_on_host.clear()
        entry.past.clear()
        entry.set_late = gdb.selected_inferior().was_attached


def wants_gpu(registry: Registry) -> bool:
    return any(
        entry.enabled and (entry.meant_for_gpu or entry.breakpoint.pending)
        for entry in registry.known.values()
    )


def _review(registry: Registry, entry: Known) -> None:
    gpus = {it.gpu.num: it for it in registry.sessions if it.gpu}
    on_gpu: _Locations = {}
    on_host = []
    for location in entry.breakpoint.locations:
        groups = location.thread_groups
        if groups and groups[0] in gpus:
            on_gpu[groups[0], location.address] = location
        else:
            on_host.append(location)
    _settle_gpu_locations(registry, entry, on_gpu, on_host)
    for location in on_host:
        if location.enabled and _false_on_host(registry, entry, location):
            entry.meant_for_gpu = True
            location.enabled = False

    condition = text_of(entry.breakpoint, "condition") or None
    if changed := entry.condition != condition:
        entry.condition = condition
        entry.filters.clear()
    selected = gdb.selected_inferior().num
    for number, session in gpus.items():
        if session.state != "live":
            continue
        if number == selected:
            _make_filters(entry, number)
            continue
        here = any(where == number for where, _ in on_gpu)
        by_address = entry.spec.address is not None and entry.meant_for_gpu and not here
        if (changed and here) or (by_address and not registry.syncing):
            session.need_reset = True
            session.engine.request_service()


def _settle_gpu_locations(
    registry: Registry, entry: Known, on_gpu: _Locations, on_host: list[gdb.BreakpointLocation]
) -> None:
    # Whenever gdb resolves a breakpoint again, it copies `enabled` between locations by function
    # name. So a location is the user's to disable only while the set of them stands still.
    if on_gpu.keys() == entry.sites.keys():
        now = {site: location.enabled for site, location in on_gpu.items()}
        entry.disabled_by_user ^= {site for site in now if now[site] != entry.sites[site]}
    else:
        for site in entry.sites.keys() - on_gpu.keys():
            entry.past.add(site[1])
            entry.slides.pop(site, None)
            entry.filters.pop(site, None)
        for site in on_gpu.keys() - entry.slides.keys():
            with _selected(on_gpu[site]):
                entry.slides[site] = sliding.distance(entry.spec.line, on_gpu[site])
        # A line that the host has is not meant to slide on the GPU at all.
        host_line = 1 in entry.slides.values() and any(
            not (sliding.slid(entry.spec.line, it) or _false_on_host(registry, entry, it))
            for it in on_host
        )
        now = {}
        for site, location in on_gpu.items():
            wanted = entry.slides[site] < 2 - host_line and site not in entry.disabled_by_user
            if location.enabled != wanted:
                location.enabled = wanted
            now[site] = location.enabled
    entry.sites = now
    entry.meant_for_gpu |= any(now.values())


def _make_filters(entry: Known, gpu: int) -> None:
    for site, enabled in entry.sites.items() if entry.condition else ():
        if enabled and site[0] == gpu and site not in entry.filters:
            from cudaext_gdb.core import conditions

            entry.filters[site] = conditions.filter_for(site[1], entry.condition or "")


@contextlib.contextmanager
def _selected(location: gdb.BreakpointLocation) -> Iterator[None]:
    with selection_kept(gdb.selected_inferior().num not in location.thread_groups):
        if gdb.selected_inferior().num not in location.thread_groups:
            select_inferior(next(i for i in gdb.inferiors() if i.num in location.thread_groups))
        yield


def _false_on_host(registry: Registry, entry: Known, location: gdb.BreakpointLocation) -> bool:
    address, line = location.address, entry.spec.line
    if entry.gpu_only or not location.thread_groups:
        return entry.gpu_only
    if entry.location.startswith("*"):
        on_gpu = address >= _native.INVENTED_ADDRESSES or any(
            it.active and it.engine.place(address) for it in registry.sessions
        )
        return on_gpu or entry.meant_for_gpu
    if sliding.slid(line, location) and 0 in entry.slides.values():
        return True
    if address not in entry.false_on_host:
        with _selected(location):
            entry.false_on_host[address] = (
                "__device_stub_" not in entry.location
                and launch_stubs.in_cuda_file(address)
                and (
                    launch_stubs.is_kernel_stub(address)
                    or launch_stubs.is_device_function_shell(address)
                    or sliding.out_of_device_lambda(line, location)
                    or (sliding.distance(line, location) == 2 and sliding.from_code(line, location))
                )
            )
    return entry.false_on_host[address]


def before_resume(registry: Registry) -> None:
    if registry.knows_cuda:
        note_dprintfs(registry)
        _tell_engines(registry)
        watching = any(it.type == gdb.BP_WATCHPOINT and it.enabled for it in gdb.breakpoints())
        if watching != registry.watching:
            registry.watching = watching
            registry.configure()


def end_gpu_watchpoints(session: GpuSession) -> None:
    """They follow one GPU thread by stepping it, and would only slow the host once it has gone."""
    while session.watchpoints:
        if (watchpoint := session.watchpoints.pop()).is_valid():
            say(f"Watchpoint {watchpoint.number} deleted because its GPU thread has ended.")
            watchpoint.delete()


def note_dprintfs(registry: Registry) -> None:
    for found in registry.dprintfs.all_now():
        on_change(registry, cast(gdb.Breakpoint, found))
    for number in [n for n, entry in registry.known.items() if not entry.breakpoint.is_valid()]:
        del registry.known[number]


def _tell_engines(registry: Registry) -> None:
    if not (live := registry.live()):
        return
    entries = [entry for entry in registry.known.values() if entry.breakpoint.is_valid()]
    specs = [entry.spec for entry in entries]
    interest = _native.Interest(
        [spec.function for spec in specs if spec.function],
        [os.path.basename(spec.file) for spec in specs if spec.file],
        [spec.address for spec in specs if spec.address],
        [(it.function, it.offset) for it in specs if it.function and it.offset is not None],
    )
    for session in live:
        sites: dict[int, tuple[bool, bytes]] = {}
        gpu = session.gpu
        for entry in entries if gpu else ():
            judged = bool(entry.condition) or hasattr(entry.breakpoint, "stop")
            for address in entry.addresses(gpu) if gpu and entry.breakpoint.enabled else ():
                # Where breakpoints share an address, one's filter would hide the other's hits.
                if address in sites:
                    sites[address] = judged or sites[address][0], b""
                elif gpu:
                    sites[address] = judged, entry.filters.get((gpu.num, address), b"")
        session.engine.set_breakpoints(sites, interest)


def create_on_gpu(registry: Registry, location: str, condition: str | None) -> Known:
    """Make a pending breakpoint that has no host locations and whose condition is not checked."""
    registry.note_cuda()
    # In one command: gdb disables a pending breakpoint that is given its condition afterwards.
    suffix = f" -force-condition if {condition}" if condition else ""
    with registry.own_doing():
        run(
            f"with breakpoint pending on -- break {linespec.with_offset_as_label(location)}{suffix}"
        )
    entry = registry.known[max(it.number for it in gdb.breakpoints())]
    entry.gpu_only = entry.meant_for_gpu = True
    on_change(registry, entry.breakpoint)
    return entry


def connect(registry: Registry) -> None:
    unprepared: list[gdb.Objfile] = []

    def on_create(breakpoint: gdb.Breakpoint) -> None:
        if breakpoint.type == gdb.BP_WATCHPOINT and registry.current().on_gpu():
            registry.current().watchpoints.append(breakpoint)
        on_change(registry, breakpoint)

    def on_new_objfile(event: gdb.NewObjFileEvent) -> None:
        unprepared.append(event.new_objfile)
        # In the child of a fork, gdb has yet to move the breakpoints to where the program is.
        if not (gdb.selected_inferior().pid and queries.is_executable(event.new_objfile)):
            while unprepared:
                if (objfile := unprepared.pop()).is_valid():
                    prepare_for(registry, objfile)

    def on_delete(breakpoint: gdb.Breakpoint) -> None:
        registry.old_locations.release(breakpoint.number)
        if registry.known.pop(breakpoint.number, None):
            _tell_engines(registry)

    events = gdb.events
    events.new_objfile.connect(guarded(on_new_objfile))
    events.breakpoint_created.connect(guarded(on_create))
    events.breakpoint_modified.connect(guarded(lambda it: on_change(registry, it)))
    events.breakpoint_deleted.connect(guarded(on_delete))
    registry.on_symbols.append(lambda _: refresh(registry))
    registry.on_resume.append(lambda: before_resume(registry))
