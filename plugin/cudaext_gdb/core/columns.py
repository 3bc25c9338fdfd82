"""The columns of each `info cuda` list: a heading for people, and a key for GDB/MI.

The keys and table names are cuda-gdb's where it has them, since front ends depend on those.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cudaext.coordinates import show
from cudaext_gdb.core import launch_lists, listings
from cudaext_gdb.core.filters import Filter
from cudaext_gdb.core.session import GpuSession


class Column(NamedTuple):
    #: None for a column that only GDB/MI shows.
    heading: str | None
    key: str
    value: Callable[[Any], object]
    #: Tells which rows make it worth showing to people. By default, any.
    needed_by: Callable[[Any], object] = lambda _: True

    def text(self, row: object) -> str:
        value = self.value(row)
        return "" if value is None else show(value) if isinstance(value, tuple) else str(value)


class Listing(NamedTuple):
    table: str
    rows: Callable[[GpuSession, Filter], Sequence[object]]
    columns: Sequence[Column]


_FOCUS = Column("", "current", lambda row: "*" if row.focused else " ")
_KERNEL = Column("Kernel", "kernel", lambda row: row.kernel)
_DEVICE = Column("Dev", "device", lambda row: row.device)
_SM = Column("SM", "sm", lambda row: row.sm)
_WARP = Column("Warp", "warp", lambda row: row.warp)
_BLOCK = Column("BlockIdx", "blockIdx", lambda row: row.block)
_THREAD = Column("ThreadIdx", "threadIdx", lambda row: row.thread)
_FUNCTION = Column("Function", "function", lambda row: row.code.function)
_LINE = Column("Line", "line", lambda row: row.code.line)


def _pc(key: str) -> Column:
    return Column("PC", key, lambda row: f"{row.code.pc:#018x}")


def _file_name(path: str | None) -> str | None:
    return path and path.rpartition("/")[2]


def _is_nested(launch: Any) -> bool:
    return launch.parent is not None


def _launch_columns(in_full: bool) -> Sequence[Column]:
    return (
        _FOCUS,
        Column("Kernel", "kernel", lambda it: it.row.kernel),
        Column("Dev", "device", lambda it: it.row.device),
        Column("Grid", "grid", lambda it: it.row.grid),
        Column("Parent-Grid", "parent_grid", lambda it: it.parent, _is_nested),
        Column(
            "Status", "status", lambda it: "Active" if it.row.threads else "Sleeping", _is_nested
        ),
        Column("GridDim", "gridDim", lambda it: it.row.grid_dim),
        Column(
            "ClusterDim" if in_full else None,
            "clusterDim",
            lambda it: it.cluster_dim,
            lambda it: it.cluster_dim,
        ),
        Column("BlockDim", "blockDim", lambda it: it.row.block_dim),
        Column("Shared" if in_full else None, "shared_bytes", lambda it: it.shared_bytes),
        Column("Blocks", "blocks", lambda it: it.row.blocks),
        Column("Threads", "threads", lambda it: it.row.threads),
        Column("Name", "invocation", lambda it: it.row.name),
    )


_CAUSES = {
    "nobody": "nobody who can arrive", "deadlock": "deadlocked threads",
    "running": "running threads", "barriers": "other barriers",
}  # fmt: skip

LISTINGS = {
    "kernels": Listing("InfoCudaKernelsTable", launch_lists.kernels, _launch_columns(False)),
    "launch trace": Listing("InfoCudaLaunchTraceTable", launch_lists.trace, _launch_columns(True)),
    "launch children": Listing(
        "InfoCudaLaunchChildrenTable", launch_lists.children, _launch_columns(True)
    ),
    "clusters": Listing("CoalescedInfoCudaClustersTable", listings.clusters, (
        _FOCUS, _KERNEL,
        Column("ClusterIdx", "from", lambda row: row.cluster),
        Column("To-ClusterIdx", "to", lambda row: row.to_cluster),
        Column("Count", "count", lambda row: row.clusters),
        Column("ClusterDim", "clusterDim", lambda row: row.cluster_dim),
    )),
    "barriers": Listing("InfoCudaBarriersTable", launch_lists.barriers, (
        _KERNEL,
        Column("BlockIdx", "blockIdx", lambda row: tuple(row.barrier["block"])),
        Column("Blocks", "blocks", lambda row: row.barrier["blocks"]),
        Column(None, "kind", lambda row: row.barrier["kind"]),
        Column("Barrier", "barrier", lambda row: row.name),
        Column("Held", "waiting", lambda row: row.barrier["waiting"]),
        Column("Waits-For", "waits_for", lambda row: _CAUSES[row.barrier["cause"]]),
        Column("State", "state", lambda row: row.state),
    )),
    "threads": Listing("CoalescedInfoCudaThreadsTable", listings.threads, (
        _FOCUS, _KERNEL,
        Column("BlockIdx", "from_blockIdx", lambda row: row.block),
        Column("ThreadIdx", "from_threadIdx", lambda row: row.thread),
        Column("To-BlockIdx", "to_blockIdx", lambda row: row.to_block),
        Column("To-ThreadIdx", "to_threadIdx", lambda row: row.to_thread),
        Column("Count", "count", lambda row: row.threads),
        _pc("virtual_pc"), _FUNCTION,
        Column("File", "file", lambda row: _file_name(row.code.file)),
        Column(None, "filename", lambda row: row.code.file),
        _LINE,
    )),
    "blocks": Listing("CoalescedInfoCudaBlocksTable", listings.blocks, (
        _FOCUS, _KERNEL,
        Column("BlockIdx", "from", lambda row: row.block),
        Column("To-BlockIdx", "to", lambda row: row.to_block),
        Column("Count", "count", lambda row: row.blocks),
        Column(None, "state", lambda _: "running"),
    )),
    "warps": Listing("InfoCudaWarpsTable", listings.warps, (
        _FOCUS, _DEVICE, _SM, _WARP,
        Column("Active", "active_lanes_mask", lambda row: f"{row.active:#010x}"),
        Column("Divergent", "divergent_lanes_mask", lambda row: f"{row.divergent:#010x}"),
        _KERNEL, _BLOCK, _THREAD, _pc("active_physical_pc"), _FUNCTION, _LINE,
    )),
    "lanes": Listing("InfoCudaLanesTable", listings.lanes, (
        _FOCUS, _DEVICE, _SM, _WARP,
        Column("Lane", "lane", lambda row: row.lane),
        Column("State", "state", lambda row: "active" if row.active else "divergent"),
        _BLOCK, _THREAD, _pc("physical_pc"), _FUNCTION, _LINE,
        Column("Fault", "exception", lambda row: row.fault),
    )),
    "sms": Listing("InfoCudaSmsTable", listings.sms, (
        _FOCUS, _DEVICE, _SM,
        Column("Blocks", "blocks", lambda row: row.blocks),
        Column("Warps", "warps", lambda row: row.warps.bit_count()),
        Column("Warp-Mask", "active_warps_mask", lambda row: f"{row.warps:#018x}"),
    )),
    "devices": Listing("InfoCudaDevicesTable", listings.devices, (
        _FOCUS, _DEVICE,
        Column("Name", "name", lambda row: row.name),
        Column("Arch", "sm_type", lambda row: row.architecture),
        Column("SMs", "num_sms", lambda row: row.sms),
        Column("Warps/SM", "num_warps", lambda row: row.warps_per_sm),
        Column("Active-SMs", "active_sms", lambda row: row.active_sms.bit_count()),
        Column(None, "active_sms_mask", lambda row: f"{row.active_sms:#x}"),
    )),
    "contexts": Listing("InfoCudaContextsTable", listings.contexts, (
        _FOCUS,
        Column("Context", "context", lambda row: f"{row.context:#018x}"),
        _DEVICE,
        Column("Host-Thread", "host_thread", lambda row: row.host_thread),
    )),
    "modules": Listing("InfoCudaModulesTable", listings.modules, (
        _FOCUS,
        Column("Module", "module", lambda row: row.module),
        _DEVICE,
        Column("Origin", "origin", lambda row: row.origin or "unknown"),
        Column("Arch", "sm_type", lambda row: f"sm_{row.architecture}"),
        Column("Debug-Info", "debug_info", lambda row: row.level),
        Column("Loaded", "loaded", lambda row: f"{row.loaded_functions}/{row.functions}"),
        Column("Source", "file", lambda row: _file_name(row.source)),
        Column(None, "filename", lambda row: row.source),
        Column("First-Kernel", "first_kernel", lambda row: row.first_kernel),
    )),
}  # fmt: skip
