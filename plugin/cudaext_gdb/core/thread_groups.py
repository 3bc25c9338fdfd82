"""Sorts a kernel's resident threads by their stacks, and finds what holds them. Moves the focus."""

import contextlib
import functools
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import gdb

from cudaext import _native
from cudaext.coordinates import merge_ranges, unflatten
from cudaext.report import Frame, Group, Kernel, waits
from cudaext.report.waits import Wait
from cudaext_gdb.core import focus, mbarriers, scans, stacks
from cudaext_gdb.core.session import GpuSession

#: The kinds of query/waits.h.
_BLOCK, _CLUSTER, _MBARRIER, _WARP, _WARPGROUP = 1, 2, 3, 4, 5
_WARPGROUP_SIZE = 128
#: No instruction waits for a grid: one thread of each block polls in this, and holds up the rest.
_GRID_WAIT = re.compile(r"cooperative_groups::(\w+::)*sync_grids_wait(\(.*)?")
#: Asking gdb what a warp's `wait` is for takes some milliseconds.
_MOST_WARPS_ASKED = 512


class _Run(NamedTuple):
    """Consecutive threads of one block, by their flattened indices, in the same state."""

    block: int
    first: int
    last: int
    pcs: tuple[int, ...]
    faulted: bool
    wait: Wait | None


def _by_warp(run: _Run) -> Iterator[_Run]:
    for start in range(run.first // 32 * 32, run.last + 1, 32):
        yield run._replace(first=max(start, run.first), last=min(start + 31, run.last))


def _in_its_warp(run: _Run, lanes: int) -> _Run:
    warp = run.first // 32
    return run._replace(wait=Wait("warp", warp, members=lanes << 32 * warp))


def _in_warpgroups(runs: list[_Run]) -> Iterator[_Run]:
    """A warp at a `wgmma` is only passing, unless something else holds part of its warpgroup."""
    held = {
        (run.block, number)
        for run in runs
        if run.wait and run.wait.kind != "warpgroup"
        for number in range(run.first // _WARPGROUP_SIZE, run.last // _WARPGROUP_SIZE + 1)
    }
    for run in runs:
        if not run.wait or run.wait.kind != "warpgroup":
            yield run
            continue
        for part in _by_warp(run):
            number = part.first // _WARPGROUP_SIZE
            members = (1 << _WARPGROUP_SIZE) - 1 << _WARPGROUP_SIZE * number
            wait = Wait("warpgroup", number, members=members)
            yield part._replace(wait=wait if (run.block, number) in held else None)


def _is_library_wait(function: str | None) -> bool:
    return mbarriers.is_wait(function) or bool(_GRID_WAIT.fullmatch(function or ""))


def of(session: GpuSession, kernel: _native.Kernel) -> Kernel:
    return _Survey(session, kernel.grid).report(kernel.name)


class _Survey:
    def __init__(self, session: GpuSession, grid: _native.Grid) -> None:
        self._session, self._grid = session, grid
        self._architecture = mbarriers.architecture(session, grid)
        self._stacks: dict[tuple[int, ...], list[Frame]] = {}
        self._ahead = functools.cache(
            lambda pcs: session.engine.barriers_ahead(grid.device, list(pcs))
        )
        self._warps_asked = 0

    def report(self, name: str) -> Kernel:
        grid, members = self._grid, self._grouped()
        groups = [self._group(runs) for runs in members]
        bits: dict[tuple[int, int, tuple[int, ...], Wait | None], int] = defaultdict(int)
        for index, runs in enumerate(members):
            for run in runs:
                bits[run.block, index, run.pcs, run.wait] |= (2 << run.last) - (1 << run.first)
        parties = [
            waits.Party(
                unflatten(block, grid.size),
                index,
                threads,
                wait,
                functools.partial(self._ahead, pcs),
            )
            for (block, index, pcs, wait), threads in bits.items()
        ]
        barriers = waits.barriers(parties, grid.size, grid.block_size, grid.cluster_size)
        name_in = functools.cache(lambda index: self._mbarrier_name(members[index][0]))
        for barrier in barriers:
            barrier["name"] = name_in(barrier["groups"][0])
            for group in (groups[index] for index in barrier["groups"]):
                group["waits_for"] = sorted({*group["waits_for"], *barrier["waits_for"]})
        return {
            "name": name,
            "device": grid.device,
            "grid": grid.id,
            "grid_dim": list(grid.size),
            "block_dim": list(grid.block_size),
            "groups": groups,
            "barriers": barriers,
        }

    def _grouped(self) -> list[list[_Run]]:
        """Threads at different instructions of the same lines are one group. Faults come first."""
        groups: dict[tuple[object, ...], list[_Run]] = defaultdict(list)
        settled = [run for found in list(self._scan()) for run in self._settled(found)]
        for run in _in_warpgroups(settled):
            stack = self._stack(run)
            lines = [(it["function"], it["file"], it["line"] or it["offset"]) for it in stack]
            groups[run.wait and run.wait[:3], run.faulted, tuple(lines)].append(run)
        return sorted(groups.values(), key=lambda it: (not it[0].faulted, bool(it[0].wait)))

    def _settled(self, run: _Run) -> Iterable[_Run]:
        """Add what the instruction alone does not tell."""
        if run.faulted:
            return [run]
        functions = [it["function"] or "" for it in self._stack(run._replace(wait=None))]
        if any(map(_GRID_WAIT.fullmatch, functions)):
            return [run._replace(wait=Wait("grid"))]
        if run.wait and run.wait.kind == "warp":
            return [_in_its_warp(part, run.wait.members) for part in _by_warp(run)]
        in_wait = not run.wait and any(map(mbarriers.is_wait, functions))
        return self._by_awaited(run) if in_wait else [run]

    def _scan(self) -> Iterator[_Run]:
        session = self._session
        wanted = focus.make_filter(session, {"device": self._grid.device, "grid": self._grid.id})
        for _, _, block, first, last, answer in scans.scan(
            session, lambda part: session.engine.scan_stacks(wanted, part)
        ):
            words = struct.iter_unpack("<Q", answer or bytes(32))
            kind, which, state, faulted, *pcs = (word for (word,) in words)
            yield _Run(
                block, first, last, tuple(pcs), bool(faulted), self._wait(kind, which, state)
            )

    def _wait(self, kind: int, which: int, state: int) -> Wait | None:
        if kind == _BLOCK:
            return Wait("named", which, expected=state) if state else Wait("block", which)
        if kind == _WARP:
            return Wait("warp", members=state)
        if kind != _MBARRIER:
            return {_CLUSTER: Wait("cluster"), _WARPGROUP: Wait("warpgroup")}.get(kind)
        found = _native.mbarrier(self._architecture, state)
        fields = (found.expected, found.pending, found.bytes, found.phase) if found else ()
        return Wait("mbarrier", None, which, *fields)._replace(word=state)

    def _by_awaited(self, run: _Run) -> Iterator[_Run]:
        """Each warp's part of a run waits for what its first and last threads do."""
        for part in _by_warp(run):
            self._warps_asked += 1
            if self._warps_asked <= _MOST_WARPS_ASKED:
                first, last = (
                    mbarriers.awaited(self._session) if self._visit(run.block, thread) else None
                    for thread in (part.first, part.last)
                )
                if first and first == last and _native.mbarrier(self._architecture, first[1]):
                    part = part._replace(wait=self._wait(_MBARRIER, *first))
            yield part

    def _visit(self, block: int, thread: int) -> bool:
        grid = self._grid
        wanted = focus.make_filter(self._session, {"device": grid.device, "grid": grid.id})
        wanted.block, wanted.thread = (
            unflatten(block, grid.size),
            unflatten(thread, grid.block_size),
        )
        with contextlib.suppress(_native.Unavailable, gdb.error):
            for warp, mask in self._session.engine.warps(wanted, 1):
                focus.move(self._session, warp.lane(mask.bit_length() - 1))
                return True
        return False

    def _stack(self, run: _Run) -> list[Frame]:
        if run.pcs not in self._stacks:
            seen = run.pcs and self._visit(run.block, run.first)
            self._stacks[run.pcs] = stacks.selected(self._session) if seen else []
        stack = self._stacks[run.pcs]
        # Where a thread is in the polling loop inside `wait` is chance, and would split its group.
        calls = [level for level, it in enumerate(stack) if _is_library_wait(it["function"])]
        return stack[calls[-1] :] if run.wait and calls else stack

    def _group(self, runs: list[_Run]) -> Group:
        first = runs[0]
        return {
            "threads": sum(run.last - run.first + 1 for run in runs),
            "ranges": merge_ranges(
                (run[:3] for run in runs), self._grid.size, self._grid.block_size
            ),
            "frames": self._stack(first),
            "waits_for": [],
            "state": "fault" if first.faulted else "barrier" if first.wait else "running",
            "barrier": first.wait.number if first.wait and not first.wait.members else None,
        }

    def _mbarrier_name(self, run: _Run) -> str | None:
        if run.wait and run.wait.address is not None and self._visit(run.block, run.first):
            with contextlib.suppress(gdb.error):
                return mbarriers.name_at(self._session, run.wait.address)
        return None
