"""Lists what is on a stopped GPU, as rows."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator

import gdb

from cudaext import _native
from cudaext.coordinates import Dim3, unflatten
from cudaext_gdb.core import focus, origins, rows, scans
from cudaext_gdb.core.filters import Filter
from cudaext_gdb.core.session import GpuSession

_NO_LIMIT = 2**32 - 1
_PHYSICAL = ("device", "sm", "warp", "lane")


def _flatten(point: Dim3, shape: Dim3) -> int:
    return point[0] + shape[0] * (point[1] + shape[1] * point[2])


def _slot(lane: _native.Lane) -> tuple[int, int, int, int]:
    return lane.device, lane.sm, lane.warp, lane.lane


def code_at(session: GpuSession, pc: int) -> rows.Code:
    place = session.engine.place(pc)
    if place is None:
        return rows.Code(pc, None, None, None)
    return rows.Code(pc, place.function or None, place.file, place.line or None)


class _View:
    """The part of the GPU that a filter names, at this stop."""

    def __init__(self, session: GpuSession, wanted: Filter) -> None:
        self._session = session
        if wanted.addresses is not None:
            raise gdb.GdbError('Only "info cuda threads" takes "breakpoint" as a filter.')
        self.engine = session.require()
        self.filter = focus.make_filter(session, wanted.words)
        self.kernels = self.engine.kernels()
        #: The number and shape of each (device, grid id).
        self.grids = {(k.grid.device, k.grid.id): (n, k.grid) for n, k in enumerate(self.kernels)}
        self.now = focus.position(session)
        self.code = functools.cache(functools.partial(code_at, session))

    def warps(self) -> list[tuple[_native.Warp, int]]:
        return self.engine.warps(self.filter, _NO_LIMIT)

    def holds_focus(self, *slot: int) -> bool:
        return self.now is not None and _slot(self.now.lane)[: len(slot)] == slot

    def focus_index(self) -> tuple[int, int, int] | None:
        """Return the focus as a kernel number, a flattened block and a flattened thread."""
        now = self.now
        if now is None or (now.grid.device, now.grid.id) not in self.grids:
            return None
        number, grid = self.grids[now.grid.device, now.grid.id]
        return number, _flatten(now.block, grid.size), _flatten(now.thread, grid.block_size)

    def runs(self, wanted: _native.Filter) -> Iterator[tuple[int, int, int, int, int]]:
        """Yield kernel number, block, first thread, last thread and PC, in launch order."""
        for device, grid, block, first, last, pc in scans.scan(
            self._session, lambda part: self.engine.scan_pcs(wanted, part)
        ):
            if pc is None:
                raise gdb.GdbError("The driver does not say where the GPU's threads are.")
            yield self.grids[device, grid][0], block, first, last, int.from_bytes(pc, "little")

    def locator(self) -> Callable[[_native.Warp, int], rows.Code]:
        """Return what gives a lane's place. Its PC will not do: a warp drifts past its fault."""
        whole_warps = _native.Filter()
        for word in ("device", "sm", "warp", "grid", "cluster", "block"):
            setattr(whole_warps, word, getattr(self.filter, word))
        runs = sorted(self.runs(whole_warps))

        def locate(warp: _native.Warp, lane: int) -> rows.Code:
            number, grid = self.grids[warp.leader.device, warp.grid]
            thread = (number, _flatten(warp.block, grid.size), warp.first_thread + lane)
            return self.code(runs[bisect.bisect(runs, thread, key=lambda run: run[:3]) - 1][4])

        return locate


def _around_focus(session: GpuSession, wanted: Filter, innermost: str) -> Filter:
    """Take the hardware coordinates that a filter leaves out from the focus, to `innermost`."""
    session.require()
    now = focus.position(session)
    if now is None or wanted.wide or wanted.words.keys() - set(_PHYSICAL):
        return wanted
    own, words = now.coordinates(), dict(wanted.words)
    for word in _PHYSICAL[: _PHYSICAL.index(innermost) + 1]:
        if words.get(word) not in (None, own[word]):
            break  # The focus says nothing of what is inside another SM.
        words[word] = own[word]
    return wanted._replace(words=words)


def kernels(session: GpuSession, wanted: Filter) -> list[rows.Kernel]:
    view = _View(session, wanted)
    chosen = set(view.grids)
    if wanted.words:
        chosen = {(warp.leader.device, warp.grid) for warp, _ in view.warps()}
    here = view.focus_index()
    return [
        rows.Kernel(
            here is not None and here[0] == number, number, it.grid.device, it.grid.id, it.name,
            it.grid.size, it.grid.block_size, it.blocks, it.threads,
        )
        for number, it in enumerate(view.kernels)
        if (it.grid.device, it.grid.id) in chosen
    ]  # fmt: skip


def threads(session: GpuSession, wanted: Filter) -> list[rows.Threads]:
    view = _View(session, wanted._replace(addresses=None))
    grids = [kernel.grid for kernel in view.kernels]
    shapes = [(grid.size, grid.block_size) for grid in grids]
    sizes = [math.prod(block) for _, block in shapes]
    # Threads are numbered through the whole grid, so that a run goes on into the next block.
    merged: list[list[int]] = []
    for number, block, first, last, pc in view.runs(view.filter):
        if wanted.addresses is not None and pc not in wanted.addresses:
            continue
        start = block * sizes[number]
        if merged and merged[-1][:3] == [number, pc, start + first - 1]:
            merged[-1][2] = start + last
        else:
            merged.append([number, pc, start + last, start + first])
    here = view.focus_index()
    result = []
    for number, pc, last, first in merged:
        size, (outer, inner) = sizes[number], shapes[number]
        focused = (
            here is not None and here[0] == number and first <= here[1] * size + here[2] <= last
        )
        result.append(
            rows.Threads(
                focused, number,
                unflatten(first // size, outer), unflatten(first % size, inner),
                unflatten(last // size, outer), unflatten(last % size, inner),
                last - first + 1, view.code(pc),
            )
        )  # fmt: skip
    return result


def _stretches(places: set[tuple[int, int]]) -> list[list[int]]:
    """Merge (kernel number, index) into the number, a first index and a last."""
    merged: list[list[int]] = []
    for number, index in sorted(places):
        if merged and merged[-1][0] == number and merged[-1][2] == index - 1:
            merged[-1][2] = index
        else:
            merged.append([number, index, index])
    return merged


def blocks(session: GpuSession, wanted: Filter) -> list[rows.Blocks]:
    view = _View(session, wanted)
    here = view.focus_index()
    result = []
    for number, first, last in _stretches({run[:2] for run in view.runs(view.filter)}):
        shape = view.kernels[number].grid.size
        focused = here is not None and here[0] == number and first <= here[1] <= last
        ends = unflatten(first, shape), unflatten(last, shape)
        result.append(rows.Blocks(focused, number, *ends, last - first + 1))
    return result


def clusters(session: GpuSession, wanted: Filter) -> list[rows.Clusters]:
    focus.require_clusters(session)
    view = _View(session, wanted)

    def index(device: int, grid_id: int, block: Dim3) -> tuple[int, int]:
        number, grid = view.grids[device, grid_id]
        return number, _flatten(grid.cluster_of(block), grid.cluster_of(grid.size))

    now = view.now
    here = index(now.grid.device, now.grid.id, now.block) if now and view.focus_index() else None
    result = []
    resident = {index(warp.leader.device, warp.grid, warp.block) for warp, _ in view.warps()}
    for number, first, last in _stretches(resident):
        if (grid := view.kernels[number].grid).clustered:
            focused = here is not None and here[0] == number and first <= here[1] <= last
            shape = grid.cluster_of(grid.size)
            ends = unflatten(first, shape), unflatten(last, shape)
            result.append(
                rows.Clusters(focused, number, *ends, last - first + 1, grid.cluster_size)
            )
    return result


def warps(session: GpuSession, wanted: Filter) -> list[rows.Warp]:
    view = _View(session, _around_focus(session, wanted, "sm"))
    locate = view.locator()
    result = []
    for warp, _ in view.warps():
        device, sm, slot, leader = _slot(warp.leader)
        number, grid = view.grids[device, warp.grid]
        result.append(
            rows.Warp(
                view.holds_focus(device, sm, slot), device, sm, slot,
                warp.active & warp.valid, warp.valid & ~warp.active, number, warp.block,
                unflatten(warp.first_thread + leader, grid.block_size), locate(warp, leader),
            )
        )  # fmt: skip
    return sorted(result, key=lambda row: (row.device, row.sm, row.warp))


def lanes(session: GpuSession, wanted: Filter) -> list[rows.Lane]:
    view = _View(session, _around_focus(session, wanted, "warp"))
    locate = view.locator()
    fault = view.engine.fault()
    faults = {}
    if fault is not None and fault.certainty in ("certain", "likely"):
        faults[_slot(fault.lane)] = fault.name + " (likely)" * (fault.certainty == "likely")
    result = []
    for warp, mask in view.warps():
        shape = view.grids[warp.leader.device, warp.grid][1].block_size
        for lane in (bit for bit in range(mask.bit_length()) if mask >> bit & 1):
            slot = _slot(warp.lane(lane))
            result.append(
                rows.Lane(
                    view.holds_focus(*slot), *slot, bool(warp.active >> lane & 1), warp.block,
                    unflatten(warp.first_thread + lane, shape), locate(warp, lane),
                    faults.get(slot),
                )
            )  # fmt: skip
    return sorted(result, key=lambda row: (row.device, row.sm, row.warp, row.lane))


def sms(session: GpuSession, wanted: Filter) -> list[rows.Sm]:
    view = _View(session, wanted)
    masks: dict[tuple[int, int], int] = {}
    resident: dict[tuple[int, int], set[tuple[int, Dim3]]] = {}
    for warp, _ in view.warps():
        device, sm, slot, _ = _slot(warp.leader)
        masks[device, sm] = masks.get((device, sm), 0) | 1 << slot
        resident.setdefault((device, sm), set()).add((warp.grid, warp.block))
    return [
        rows.Sm(view.holds_focus(*sm), *sm, masks[sm], len(resident[sm])) for sm in sorted(masks)
    ]


def _device_view(session: GpuSession, wanted: Filter) -> _View:
    if wanted.words.keys() - {"device"}:
        raise gdb.GdbError('This list takes only "device N" as a filter.')
    return _View(session, wanted)


def devices(session: GpuSession, wanted: Filter) -> list[rows.Device]:
    view = _device_view(session, wanted)
    busy = sms(session, wanted)
    return [
        rows.Device(
            view.holds_focus(it.index), it.index, it.name, it.architecture, it.sms, it.warps_per_sm,
            sum(1 << sm.sm for sm in busy if sm.device == it.index),
        )
        for it in view.engine.devices()
        if view.filter.device in (None, it.index)
    ]  # fmt: skip


def _focused_module(view: _View) -> int | None:
    place = view.engine.place(view.now.grid.entry) if view.now else None
    return place.module if place else None


def contexts(session: GpuSession, wanted: Filter) -> list[rows.Context]:
    view = _device_view(session, wanted)
    module = _focused_module(view)
    focused = {(it.device, it.context) for it in view.engine.modules() if it.id == module}
    return [
        rows.Context((it.device, it.id) in focused, it.id, it.device, it.host_thread or None)
        for it in view.engine.contexts()
        if view.filter.device in (None, it.device)
    ]


def modules(session: GpuSession, wanted: Filter) -> list[rows.Module]:
    view = _device_view(session, wanted)
    focused = _focused_module(view)
    loaded = [
        it
        for it in view.engine.modules()
        if not it.unloaded and view.filter.device in (None, it.device)
    ]
    origin = origins.of(session, loaded)
    return [
        rows.Module(
            it.id == focused, it.id, it.device, origin.get(it.id), it.architecture, it.level,
            it.loaded_functions, it.functions, it.first_kernel, it.source,
        )
        for it in loaded
    ]  # fmt: skip
