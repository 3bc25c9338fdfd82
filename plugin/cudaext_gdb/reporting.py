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
from cudaext_gdb import focus, scans
from cudaext_gdb.guest import frames, run, select_inferior, selection_kept
from cudaext_gdb.session import current

#: As many as are read of a GPU thread, so only a host stack can be cut.
MAX_FRAMES = 4096


def collect() -> Report:
    report = new_report("dump" if current.state == "dump" else "live")
    hosts = [inferior for inferior in gdb.inferiors() if inferior != current.gpu and inferior.pid]
    if host := current.host or next(iter(hosts), None):
        report["pid"], report["program"] = host.pid, host.progspace.filename
        report["host_threads"] = _host_groups(host)
    if current.state != "none" and not current.failure:
        engine = current.require()
        with focus.kept():
            report["fault"] = fault(with_stacks=True)
            report["kernels"] = [_kernel(kernel) for kernel in engine.kernels()]
    if report["fault"]:
        report["outcome"] = "gpu-fault"
    return report


def _stack() -> list[Frame]:
    result: list[Frame] = []
    for frame in itertools.islice(frames(), MAX_FRAMES):
        if frame.pc() >= _native.INVENTED_ADDRESSES:
            break
        line = frame.find_sal()
        place = current.engine.place(frame.pc() - 1 + (not result)) if current.on_gpu() else None
        place = place or (current.engine.place(frame.pc()) if current.on_gpu() else None)
        result.append(
            {
                "function": frame.name(),
                "file": line.symtab.filename if line.symtab else None,
                "line": line.line or None,
                "offset": frame.pc() - place.entry if place else None,
            }
        )
    return result


def _host_groups(host: gdb.Inferior) -> list[HostGroup]:
    groups: dict[str, HostGroup] = {}
    with selection_kept():
        for thread in sorted(host.threads(), key=lambda thread: thread.num):
            thread.switch()
            stack = _stack()
            groups.setdefault(repr(stack), {"threads": [], "frames": stack})["threads"].append(
                thread.num
            )
    return list(groups.values())


def fault(with_stacks: bool) -> Fault | None:
    """Describe the fault. With stacks, this moves the focus to it."""
    engine = current.engine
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
        focus.move(None)
    if with_stacks or current.on_gpu():
        result["frames"] = _stack() or result["frames"]
    if found.certainty != "none":
        at = focus.of_lane(found.lane)
        result["kernel"], result["block"], result["thread"] = (
            at.kernel,
            list(at.block),
            list(at.thread),
        )
        if with_stacks and current.state == "live":
            # A graph replay, or a launch from before we attached.
            with contextlib.suppress(_native.Unavailable):
                result["launch_site"] = launch_site(at.grid)
    return result


def launch_site(grid: _native.Grid) -> list[Frame]:
    """Return the host stack that launched `grid`, without CUDA's own frames."""
    addresses = current.engine.launch_stack(grid)
    stack: list[Frame] = []
    with selection_kept():
        if current.host is not None:
            select_inferior(current.host)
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
    from cudaext_gdb import launch_stubs

    space = gdb.selected_inferior().progspace
    block, line = launch_stubs.function_block(address), space.find_pc_line(address)
    symbol = re.match(r"(.+?)(?: \+ (\d+))? in section ", run(f"info symbol {address:#x}"))
    name = block.function.print_name if block and block.function else symbol and symbol[1]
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
            "file": line.symtab.filename if line.symtab else space.solib_name(address),
            "line": line.line or None,
            "offset": int(symbol[2] or 0) if symbol else None,
        }
    ]


def _kernel(kernel: _native.Kernel) -> Kernel:
    grid = kernel.grid
    wanted = focus.make_filter({"device": grid.device, "grid": grid.id})
    by_pcs: dict[bytes, list[tuple[int, int, int]]] = defaultdict(list)
    for _, _, block, first, last, answer in scans.scan(
        lambda part: current.engine.scan_stacks(wanted, part)
    ):
        by_pcs[answer or b""].append((block, first, last))

    # Threads at different instructions of the same lines are one group.
    groups: dict[tuple[object, ...], Group] = {}
    spans: dict[tuple[object, ...], list[tuple[int, int, int]]] = defaultdict(list)
    for answer, members in by_pcs.items():
        barrier, faulted = struct.unpack_from("<QQ", answer)
        wanted.block, wanted.thread = (
            unflatten(members[0][0], grid.size),
            unflatten(members[0][1], grid.block_size),
        )
        ((warp, mask),) = current.engine.warps(wanted, 1)
        focus.move(warp.lane(mask.bit_length() - 1))
        stack = _stack()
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
