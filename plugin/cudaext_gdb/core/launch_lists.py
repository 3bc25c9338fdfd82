"""Lists kernels with how they were launched, and the barriers that hold their threads."""

import contextlib

import gdb

from cudaext import _native
from cudaext_gdb.core import focus, listings, rows
from cudaext_gdb.core.filters import Filter
from cudaext_gdb.core.session import GpuSession

_ALL = Filter({}, True, None)


def kernels(session: GpuSession, wanted: Filter) -> list[rows.Launch]:
    return [_launch(session, row) for row in listings.kernels(session, wanted)]


def _launch(session: GpuSession, row: rows.Kernel) -> rows.Launch:
    grid, _ = session.engine.kernel_of(row.device, row.grid)
    shared = None
    own = focus.make_filter(session, {"device": row.device, "grid": row.grid})
    with contextlib.suppress(_native.Unavailable):
        for warp, _ in session.engine.warps(own, 1):
            shared = session.engine.shared_size(warp.leader)
    return rows.Launch(row, grid.parent, grid.cluster_size if grid.clustered else None, shared)


def _chosen(session: GpuSession, wanted: Filter) -> tuple[rows.Launch, list[rows.Launch]]:
    """Return the kernel that a filter names, or else the focus's, and all those of its device."""
    if wanted.words.keys() - {"kernel"} or wanted.addresses is not None:
        raise gdb.GdbError('This list takes only "kernel N" as a filter.')
    everything, number = kernels(session, _ALL), wanted.words.get("kernel")
    for launch in everything:
        if launch.focused if number is None else launch.row.kernel == number:
            return launch, [it for it in everything if it.row.device == launch.row.device]
    raise gdb.GdbError('Name one of "info cuda kernels", as in "kernel 0".')


def trace(session: GpuSession, wanted: Filter) -> list[rows.Launch]:
    first, others = _chosen(session, wanted)
    chain, by_grid = [first], {it.row.grid: it for it in others if it != first}
    while (parent := chain[-1].parent) is not None and parent in by_grid:
        chain.append(by_grid.pop(parent))
    return chain


def children(session: GpuSession, wanted: Filter) -> list[rows.Launch]:
    parent, others = _chosen(session, wanted)
    return [it for it in others if it.parent == parent.row.grid]


def barriers(session: GpuSession, wanted: Filter) -> list[rows.Barrier]:
    from cudaext.report.render import barrier_name, barrier_state
    from cudaext_gdb.core import thread_groups

    if wanted.words.keys() - {"kernel", "grid", "device"}:
        raise gdb.GdbError('This list takes only "kernel N", "grid N" and "device N" as a filter.')
    chosen, everything = listings.kernels(session, wanted), session.engine.kernels()
    with focus.kept(session):
        return [
            rows.Barrier(row.kernel, barrier, barrier_name(barrier), barrier_state(barrier))
            for row in chosen
            for barrier in thread_groups.of(session, everything[row.kernel])["barriers"]
        ]
