"""Makes the user's breakpoints mean the GPU's code, and tells the engine about them."""

import contextlib
import os
from collections.abc import Iterator
from typing import cast

import gdb

from cudaext import _native
from cudaext.placement import linespec
from cudaext_gdb import launch_stubs, old_locations, sliding
from cudaext_gdb.guest import define_hook, quoted, run, say, select_inferior, selection_kept
from cudaext_gdb.process import Hook
from cudaext_gdb.session import current


class Known:
    """What we remember of one breakpoint."""

    def __init__(self, breakpoint: gdb.Breakpoint) -> None:
        self.breakpoint = breakpoint
        self.spec = linespec.parse(breakpoint.location or "")
        self.condition: str | None = None
        self.gpu_only = False
        #: Whether it has had a location on the GPU, or in a host stub that stands for one.
        self.meant_for_gpu = False
        self.hits_before_run = 0
        #: Launches may have gone by unseen before it was set, or before the driver was engaged.
        self.set_late = current.state != "none"
        self.gpu_locations: dict[int, bool] = {}
        self.disabled_by_user: set[int] = set()
        self.false_on_host: dict[int, bool] = {}
        self.filters: dict[int, bytes] = {}


known: dict[int, Known] = {}
#: A location or condition was resolved with the host selected, and the GPU needs its own.
need_reset = False
_updating = False
_prepared = False
_gpu_watchpoints: list[gdb.Breakpoint] = []


def on_new_objfile(event: gdb.NewObjFileEvent) -> None:
    prepare_for(event.new_objfile)


def prepare_for(objfile: gdb.Objfile) -> None:
    """Let conditions name threadIdx and its kin, once there is host code that launches kernels."""
    global _prepared
    if objfile.owner is not None or not launch_stubs.embeds_gpu_code(objfile.filename):
        return
    declarations = current.store("built-ins", _native.builtin_declarations())
    if not any(o.username == declarations for o in gdb.objfiles()):
        run(f"add-symbol-file -readnow {quoted(declarations)}")
    if not _prepared:
        _prepared = True
        # Or `step` on a launch would go through dim3's constructor first.
        run("skip -rfunction ^dim3::dim3")
        define_hook("save hook-breakpoints", "breakpoints.before_save")
        define_hook("save hookpost-breakpoints", "breakpoints.after_save")


def on_create(breakpoint: gdb.Breakpoint) -> None:
    if breakpoint.type == gdb.BP_WATCHPOINT and current.on_gpu():
        _gpu_watchpoints.append(breakpoint)
    on_change(breakpoint)


def on_change(breakpoint: gdb.Breakpoint) -> None:
    global _updating
    if _updating or not breakpoint.is_valid():
        return
    _updating = True
    try:
        if isinstance(breakpoint, Hook):
            old_locations.hold(breakpoint)
            breakpoint.confine()
        elif _is_on_code(breakpoint):
            old_locations.hold(breakpoint)
            if breakpoint.number not in known:
                known[breakpoint.number] = Known(breakpoint)
            _review(known[breakpoint.number])
            _tell_engine()
    finally:
        _updating = False
    if current.state == "dormant" and not current.busy and wants_gpu():
        current.require()


def _is_on_code(breakpoint: gdb.Breakpoint) -> bool:
    kinds = (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT)
    return breakpoint.type in kinds and "cudaext_service" not in (breakpoint.location or "")


def on_delete(breakpoint: gdb.Breakpoint) -> None:
    old_locations.release(breakpoint.number)
    if known.pop(breakpoint.number, None):
        _tell_engine()


def refresh() -> None:
    before_resume()
    for breakpoint in (*gdb.breakpoints(), *(entry.breakpoint for entry in known.values())):
        on_change(breakpoint)
    _tell_engine()


def start_run() -> None:
    for entry in known.values():
        entry.hits_before_run = entry.breakpoint.hit_count
        entry.false_on_host.clear()
        entry.set_late = gdb.selected_inferior().was_attached


def wants_gpu() -> bool:
    return any(
        entry.breakpoint.enabled and (entry.meant_for_gpu or entry.breakpoint.pending)
        for entry in known.values()
    )


def _on_gpu(location: gdb.BreakpointLocation) -> bool:
    return (
        current.gpu is not None
        and current.gpu.is_valid()
        and current.gpu.num in location.thread_groups
    )


def _review(entry: Known) -> None:
    global need_reset
    breakpoint = entry.breakpoint
    on_gpu = {place.address: place for place in breakpoint.locations if _on_gpu(place)}
    # Whenever gdb resolves a breakpoint again, it copies `enabled` between locations by function
    # name. So a location is the user's to disable only while the set of them stands still.
    settled = on_gpu.keys() == entry.gpu_locations.keys()
    for address, location in on_gpu.items():
        if settled and location.enabled != entry.gpu_locations[address]:
            entry.disabled_by_user ^= {address}
        elif not settled:
            entry.filters.clear()
            with _selected(location):
                wrong = sliding.into_another_function(entry.spec.line, location)
            wrong = wrong or (sliding.slid(entry.spec.line, location) and _is_host_line(entry))
            if location.enabled != (wanted := not wrong and address not in entry.disabled_by_user):
                location.enabled = wanted
        entry.meant_for_gpu |= location.enabled
    entry.gpu_locations = {address: location.enabled for address, location in on_gpu.items()}
    for location in breakpoint.locations:
        if location.enabled and not _on_gpu(location) and _false_on_host(entry, location):
            entry.meant_for_gpu = True
            location.enabled = False

    changed = entry.condition != breakpoint.condition
    if changed:
        entry.condition = breakpoint.condition
        entry.filters.clear()
    if entry.condition and current.state == "live" and gdb.selected_inferior() == current.gpu:
        from cudaext_gdb import conditions

        for address, enabled in entry.gpu_locations.items():
            if enabled and address not in entry.filters:
                entry.filters[address] = conditions.filter_for(address, entry.condition)
    by_address = entry.spec.address is not None and entry.meant_for_gpu and not on_gpu
    if current.state == "live" and not current.on_gpu() and ((changed and on_gpu) or by_address):
        need_reset = True
        current.engine.request_service(True)


@contextlib.contextmanager
def _selected(location: gdb.BreakpointLocation) -> Iterator[None]:
    with selection_kept(gdb.selected_inferior().num not in location.thread_groups):
        if gdb.selected_inferior().num not in location.thread_groups:
            select_inferior(next(i for i in gdb.inferiors() if i.num in location.thread_groups))
        yield


def _false_on_host(entry: Known, location: gdb.BreakpointLocation) -> bool:
    address, text = location.address, entry.breakpoint.location or ""
    if entry.gpu_only or not location.thread_groups:
        return entry.gpu_only
    if text.startswith("*"):
        on_gpu = address >= _native.INVENTED_ADDRESSES or (
            current.active and current.engine.place(address)
        )
        return bool(on_gpu) or entry.meant_for_gpu
    if sliding.slid(entry.spec.line, location) and any(
        _on_gpu(other) and not sliding.slid(entry.spec.line, other)
        for other in entry.breakpoint.locations
    ):
        return True
    if address not in entry.false_on_host:
        with _selected(location):
            entry.false_on_host[address] = (
                "__device_stub_" not in text
                and launch_stubs.in_cuda_file(address)
                and (
                    launch_stubs.is_kernel_stub(address)
                    or launch_stubs.is_device_function_shell(address)
                    or sliding.out_of_device_lambda(entry.spec.line, location)
                    or (
                        sliding.into_another_function(entry.spec.line, location)
                        and sliding.from_code(entry.spec.line, location)
                    )
                )
            )
    return entry.false_on_host[address]


def _is_host_line(entry: Known) -> bool:
    return any(
        not (_on_gpu(other) or sliding.slid(entry.spec.line, other) or _false_on_host(entry, other))
        for other in entry.breakpoint.locations
    )


def before_resume() -> None:
    if _prepared or current.state == "live":
        note_dprintfs()
        _tell_engine()
    if current.state == "live":
        watched = any(it.type == gdb.BP_WATCHPOINT and it.enabled for it in gdb.breakpoints())
        current.engine.set_watching(watched)


def end_gpu_watchpoints() -> None:
    """They follow one GPU thread by stepping it, and would only slow the host once it has gone."""
    while _gpu_watchpoints:
        if (watchpoint := _gpu_watchpoints.pop()).is_valid():
            say(f"Watchpoint {watchpoint.number} deleted because its GPU thread has ended.")
            watchpoint.delete()


def note_dprintfs() -> None:
    from cudaext_gdb import dprintf

    for found in dprintf.all_now():
        on_change(cast(gdb.Breakpoint, found))
    for number in [n for n, entry in known.items() if not entry.breakpoint.is_valid()]:
        del known[number]


def before_save() -> None:
    """`save breakpoints` would record the host stubs that we disable, as `disable $bpnum.1`.

    gdb reads that back as disabling the whole breakpoint.
    """
    global _updating
    if current.busy:
        return
    _updating = True
    try:
        for entry in known.values():
            for location in entry.breakpoint.locations if entry.meant_for_gpu else ():
                if not _on_gpu(location):
                    with contextlib.suppress(gdb.error):  # Its condition is invalid there.
                        location.enabled = True
    finally:
        _updating = False


def after_save() -> None:
    if not current.busy:
        refresh()


def _tell_engine() -> None:
    if current.state != "live":
        return
    sites: dict[int, tuple[bool, bytes]] = {}
    for entry in known.values():
        breakpoint = entry.breakpoint
        judged = bool(breakpoint.condition) or hasattr(breakpoint, "stop")
        for address, enabled in entry.gpu_locations.items():
            if enabled and breakpoint.enabled:
                # Where breakpoints share an address, one's filter would hide the other's hits.
                if address in sites:
                    sites[address] = judged or sites[address][0], b""
                else:
                    sites[address] = judged, entry.filters.get(address, b"")
    current.engine.set_sites(sites)
    specs = [entry.spec for entry in known.values()]
    current.engine.set_interest(
        [spec.function for spec in specs if spec.function],
        [os.path.basename(spec.file) for spec in specs if spec.file],
        [spec.address for spec in specs if spec.address],
        [
            (spec.function, spec.offset)
            for spec in specs
            if spec.function and spec.offset is not None
        ],
    )


def create_on_gpu(location: str, condition: str | None) -> gdb.Breakpoint:
    """Make a pending breakpoint that has no host locations and whose condition is not checked."""
    # In one command: gdb disables a pending breakpoint that is given its condition afterwards.
    suffix = f" -force-condition if {condition}" if condition else ""
    run(f"with breakpoint pending on -- break {linespec.with_offset_as_label(location)}{suffix}")
    breakpoint = max(gdb.breakpoints(), key=lambda candidate: candidate.number)
    entry = known[breakpoint.number]
    entry.gpu_only = entry.meant_for_gpu = True
    on_change(breakpoint)
    return breakpoint
