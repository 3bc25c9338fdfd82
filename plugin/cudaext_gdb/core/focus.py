"""Which GPU thread gdb's one GPU thread stands for."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import gdb

from cudaext import _native
from cudaext.coordinates import Dim3, Selection, parse_selection, show, unflatten
from cudaext.text import printable
from cudaext_gdb.core import symbols
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.selection import (
    forget_cached_state,
    select_inferior,
    selected_thread,
    selection_kept,
)


class Position(NamedTuple):
    kernel: str
    grid: _native.Grid
    block: Dim3
    thread: Dim3
    lane: _native.Lane

    @property
    def cluster(self) -> Dim3:
        return self.grid.cluster_of(self.block)

    def coordinates(self) -> dict[str, int | Dim3]:
        lane = self.lane
        return {
            "grid": self.grid.id,
            **({"cluster": self.cluster} if self.grid.clustered else {}),
            "block": self.block,
            "thread": self.thread,
            "device": lane.device,
            "sm": lane.sm,
            "warp": lane.warp,
            "lane": lane.lane,
        }

    def __str__(self) -> str:
        words = [
            f"{word} {show(value) if isinstance(value, tuple) else value}"
            for word, value in self.coordinates().items()
        ]
        launch = f"<<<{show(self.grid.size)},{show(self.grid.block_size)}>>>"
        return f"CUDA kernel {self.kernel}{launch}, " + ", ".join(words)


def locate(session: GpuSession, warp: _native.Warp, lane: int) -> Position:
    grid, kernel = session.engine.kernel_of(warp.leader.device, warp.grid)
    thread = unflatten(warp.first_thread + lane, grid.block_size)
    return Position(kernel, grid, warp.block, thread, warp.lane(lane))


def of_lane(session: GpuSession, lane: _native.Lane) -> Position:
    where: Selection = {"device": lane.device, "sm": lane.sm, "warp": lane.warp}
    ((warp, _),) = session.engine.warps(make_filter(session, where), 1)
    return locate(session, warp, lane.lane)


def position(session: GpuSession) -> Position | None:
    """Return the GPU thread in focus, whether or not gdb has it selected."""
    found = session.engine.focus() if session.active else None
    return locate(session, *found) if found else None


def require_clusters(session: GpuSession) -> None:
    if not any(kernel.grid.clustered for kernel in session.require().kernels()):
        raise gdb.GdbError(
            "No kernel on the GPU was launched in clusters, which need sm_90 and up."
        )


def parse(text: str) -> Selection:
    """Read focus words, whose numbers may be convenience variables."""
    return parse_selection(
        re.sub(r"\$\w+", lambda name: str(int(gdb.parse_and_eval(name[0]))), text)
    )


def make_filter(session: GpuSession, selection: Selection) -> _native.Filter:
    """A word with no value stands for the focus's own; `kernel N` is a row of the kernel list."""
    selection = dict(selection)
    if None in selection.values():
        if (now := position(session)) is None:
            raise gdb.GdbError("No GPU thread is in focus, so each word needs a number.")
        own = {**now.coordinates(), "cluster": now.cluster}
        if "kernel" in selection and selection["kernel"] is None:
            selection["grid"] = selection.pop("kernel")
        # A block is one of a grid, and a warp one of an SM.
        for word, outer in (
            ("thread", "block"),
            ("block", "grid"),
            ("cluster", "grid"),
            ("lane", "warp"),
            ("warp", "sm"),
            ("sm", "device"),
            ("grid", "device"),
        ):
            if word in selection and selection[word] is None:
                selection[word] = own[word]
                selection.setdefault(outer, None)
        if "device" in selection and selection["device"] is None:
            selection["device"] = own["device"]
    if isinstance(number := selection.pop("kernel", None), int):
        kernels = session.engine.kernels()
        if number >= len(kernels):
            raise gdb.GdbError(f'There is no kernel {number}. "info cuda kernels" lists them.')
        selection.update(device=kernels[number].grid.device, grid=kernels[number].grid.id)
    result = _native.Filter()
    for word, value in selection.items():
        setattr(result, word, value)
    return result


def find(session: GpuSession, selection: Selection) -> _native.Lane:
    """Return the thread that `selection` names, taking what it leaves out from the focus."""
    now = position(session)
    physical = selection.keys() & {"sm", "warp", "lane"}
    order: tuple[str, ...]
    order = ("device", "sm", "warp", "lane") if physical else ("device", "grid", "block", "thread")
    given = {"grid", "device"} | selection.keys() if "kernel" in selection else selection.keys()
    kept = [word for word in order if word not in given] if now else []
    if "cluster" in given and not physical:  # It says where to look for the block.
        order = ("device", "grid", "cluster", "block", "thread")
        kept = [word for word in kept if word != "block"]
    innermost = max((order.index(word) for word in given if word in order), default=-1)
    # What is inside the given words may give way, if that thread is not there. What is around
    # them may not: `cuda thread 5` never means another block's.
    while True:
        own = now.coordinates() if now else {}
        wanted = make_filter(session, {**{word: own[word] for word in kept}, **selection})
        for warp, lanes in session.engine.warps(wanted, 1):
            lanes = lanes & warp.active or lanes
            return warp.lane((lanes & -lanes).bit_length() - 1)
        if not kept or order.index(kept.pop()) < innermost:
            break
    named = " ".join(
        f"{w} {show(v) if isinstance(v, tuple) else v}"
        for w, v in selection.items()
        if v is not None
    )
    raise gdb.GdbError(
        f"{named.capitalize()} is not resident on the GPU. "
        '"info cuda threads" lists those that are.'
        if named
        else "No kernel is running on the GPU."
    )


def rename(session: GpuSession) -> Position | None:
    """Name gdb's thread after the focus, for `info threads` and front ends."""
    now = position(session)
    name = f"{now.kernel[:60]} block {show(now.block)} thread {show(now.thread)}" if now else "GPU"
    session.name_threads(printable(name))
    return now


def move(session: GpuSession, lane: _native.Lane | None) -> None:
    """Make gdb's GPU thread this lane, or with None the faulting one, and select it."""
    session.engine.select(lane)
    if not session.shared.is_gpu(gdb.selected_inferior()):
        session.host_thread = selected_thread() or session.host_thread
    session.gpu_thread().switch()
    forget_cached_state()
    symbols.sync(session, False, for_focus=True)
    rename(session)


@contextlib.contextmanager
def kept(session: GpuSession) -> Iterator[None]:
    """Put back the focus, and gdb's selection, after looking at other threads."""
    before = position(session)
    with selection_kept():
        try:
            yield
        finally:
            if before is not None:
                move(session, before.lane)
            elif session.engine.fault() is not None:
                move(session, None)


def select_host(session: GpuSession) -> None:
    """Select the host thread that launched the focused kernel, or else the last one used."""
    threads = [thread for host in session.hosts() for thread in host.threads()]
    if not threads:
        raise gdb.GdbError(
            'There is no host thread. "core-file FILE" in inferior 1 opens a host core.'
        )
    now = position(session)
    launcher = [t for t in threads if now and t.ptid[1] == now.grid.host_thread]
    last = [t for t in threads if t is session.host_thread]
    if launcher or last:
        (launcher or last)[0].switch()
    else:
        select_inferior(threads[0].inferior)
