"""Collects the report: the fault, the GPU's threads by stack, and the host's stacks."""

import contextlib
import itertools
import re
import struct
from collections import defaultdict

import gdb

from cudaext import _native
from cudaext.coordinates import merge_ranges, unflatten
from cudaext.report import Fault, Frame, Group, HostGroup, Kernel, Report, new_report
from cudaext_gdb.core import focus, launch_stubs, scans
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.selection import frames, select_inferior, selection_kept

#: As many as are read of a GPU thread, so only a host stack can be cut.
MAX_FRAMES = 4096


def collect(session: GpuSession) -> Report:
    report = new_report("dump" if session.state == "dump" else "live")
    for host in session.hosts()[:1]:
        report["pid"], report["program"] = host.pid, text_of(host.progspace, "filename") or None
        report["host_threads"] = _host_groups(session, host)
    if session.state != "none" and not session.failure:
        engine = session.require()
        with focus.kept(session):
            report["fault"] = fault(session, with_stacks=True)
            report["kernels"] = [_kernel(session, kernel) for kernel in engine.kernels()]
    if report["fault"]:
        report["outcome"] = "gpu-fault"
    return report


def _stack(session: GpuSession) -> list[Frame]:
    result: list[Frame] = []
    # What was unwound before a frame that cannot be read is still true.
    with contextlib.suppress(gdb.error):
        for frame in itertools.islice(frames(), MAX_FRAMES):
            if (pc := frame.pc()) >= _native.INVENTED_ADDRESSES:
                break
            line, place = frame.find_sal(), None
            if session.on_gpu():
                place = session.engine.place(max(0, pc - bool(result))) or session.engine.place(pc)
            result.append(
                {
                    "function": text_of(frame, "name") or None,
                    "file": text_of(line.symtab, "filename") if line.symtab else None,
                    "line": line.line or None,
                    "offset": pc - place.entry if place else None,
                }
            )
    return result


def _host_groups(session: GpuSession, host: gdb.Inferior) -> list[HostGroup]:
    groups: dict[str, HostGroup] = {}
    with selection_kept():
        for thread in sorted(host.threads(), key=lambda thread: thread.num):
            thread.switch()
            stack = _stack(session)
            groups.setdefault(repr(stack), {"threads": [], "frames": stack})["threads"].append(
                thread.num
            )
    return list(groups.values())


def fault(session: GpuSession, with_stacks: bool) -> Fault | None:
    """Describe the fault. With stacks, this moves the focus to it."""
    engine = session.engine
    found = engine.fault()
    if found is None:
        return None
    place = engine.place(found.pc) if found.pc else None
    result: Fault = {
        "name": found.name,
        "code": found.code,
        "kernel": place.function if place else None,
        "device": found.lane.device,
        "block": None,
        "thread": None,
        "certainty": found.certainty,
        "address": found.address,
        "details": found.details,
        "frames": [],
        "launch_site": [],
    }
    if place and found.pc:
        line = place.line or None
        result["frames"] = [
            {
                "function": place.function,
                "file": place.file,
                "line": line,
                "offset": found.pc - place.entry,
            }
        ]
    if with_stacks:
        focus.move(session, None)
    if with_stacks or session.on_gpu():
        result["frames"] = _stack(session) or result["frames"]
    if found.certainty != "none":
        at = focus.of_lane(session, found.lane)
        result["kernel"], result["block"], result["thread"] = (
            at.kernel,
            list(at.block),
            list(at.thread),
        )
        if with_stacks and session.state == "live":
            # A graph replay, or a launch from before we attached.
            with contextlib.suppress(_native.Error, gdb.error):
                result["launch_site"] = launch_site(session, at.grid)
    return result


def launch_site(session: GpuSession, grid: _native.Grid) -> list[Frame]:
    """Return the host stack that launched `grid`, without CUDA's own frames."""
    addresses = session.engine.launch_stack(grid)
    stack: list[Frame] = []
    with selection_kept():
        if session.host is not None:
            select_inferior(session.host)
        for address in addresses:
            stack += _host_frames_at(address - 1)
    inside = re.compile(
        r"(__)?cu(da)?Launch|libcudart|__cudart|__device_stub_|__wrapper__device_stub"
    )
    launchers = [
        index for index, frame in enumerate(stack) if inside.match(frame["function"] or "")
    ]
    return stack[launchers[-1] + 1 :] if launchers else stack


def _host_frames_at(address: int) -> list[Frame]:
    space = gdb.selected_inferior().progspace
    block, line = launch_stubs.function_block(address), space.find_pc_line(address)
    symbol = queries.symbol_at(address)
    name = block.function.print_name if block and block.function else symbol and symbol[0]
    if (
        block
        and launch_stubs.in_cuda_file(address)
        and launch_stubs.is_kernel_stub(address)
        and block.superblock
        and block.superblock.is_static
    ):
        name = "__device_stub_"
    return [
        {
            "function": name or None,
            "file": (
                text_of(line.symtab, "filename")
                if line.symtab
                else text_of(space, "solib_name", address)
            )
            or None,
            "line": line.line or None,
            "offset": symbol[1] if symbol else None,
        }
    ]


def _kernel(session: GpuSession, kernel: _native.Kernel) -> Kernel:
    grid = kernel.grid
    wanted = focus.make_filter(session, {"device": grid.device, "grid": grid.id})
    by_pcs: dict[bytes, list[tuple[int, int, int]]] = defaultdict(list)
    for _, _, block, first, last, answer in scans.scan(
        session, lambda part: session.engine.scan_stacks(wanted, part)
    ):
        by_pcs[answer or b""].append((block, first, last))

    # Threads at different instructions of the same lines are one group.
    groups: dict[tuple[object, ...], Group] = {}
    spans: dict[tuple[object, ...], list[tuple[int, int, int]]] = defaultdict(list)
    for answer, members in by_pcs.items():
        barrier, faulted = struct.unpack_from("<QQ", answer or bytes(16))
        wanted.block, wanted.thread = (
            unflatten(members[0][0], grid.size),
            unflatten(members[0][1], grid.block_size),
        )
        stack: list[Frame] = []
        with contextlib.suppress(_native.Unavailable, gdb.error):
            for warp, mask in session.engine.warps(wanted, 1) if answer else ():
                focus.move(session, warp.lane(mask.bit_length() - 1))
                stack = _stack(session)
        key: tuple[object, ...] = (
            barrier,
            faulted,
            *((f["function"], f["file"], f["line"] or f["offset"]) for f in stack),
        )
        spans[key] += members
        groups.setdefault(
            key,
            {
                "threads": 0,
                "ranges": [],
                "frames": stack,
                "waits_for": [],
                "state": "fault" if faulted else "barrier" if barrier else "running",
                "barrier": barrier - 2 if barrier >= 2 else None,
            },
        )["threads"] += sum(last - first + 1 for _, first, last in members)

    order = sorted(
        groups, key=lambda key: ("fault", "running", "barrier").index(groups[key]["state"])
    )
    blocks = [{block for block, _, _ in spans[key]} for key in order]
    for index, key in enumerate(order):
        group = groups[key]
        group["ranges"] = merge_ranges(spans[key], grid.size, grid.block_size)
        if group["state"] == "barrier":
            group["waits_for"] = [
                other
                for other, theirs in enumerate(blocks)
                if other != index and theirs & blocks[index]
            ]
    return {
        "name": kernel.name,
        "device": grid.device,
        "grid": grid.id,
        "grid_dim": list(grid.size),
        "block_dim": list(grid.block_size),
        "groups": [groups[key] for key in order],
    }
