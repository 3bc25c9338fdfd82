"""Which GPU thread gdb's one GPU thread stands for."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import gdb

from cudaext import _native
from cudaext.coordinates import Dim3, Selection, parse_selection, show, unflatten
from cudaext_gdb import gpu_inferior, symbols
from cudaext_gdb.guest import run, select_inferior, selection_kept
from cudaext_gdb.session import current


class Position(NamedTuple):
    kernel: str
    grid: _native.Grid
    block: Dim3
    thread: Dim3
    lane: _native.Lane

    def coordinates(self) -> dict[str, int | Dim3]:
        lane = self.lane
        return {
            "grid": self.grid.id,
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


def locate(warp: _native.Warp, lane: int) -> Position:
    grid, kernel = current.engine.kernel_of(warp.leader.device, warp.grid)
    thread = unflatten(warp.first_thread + lane, grid.block_size)
    return Position(kernel, grid, warp.block, thread, warp.lane(lane))


def of_lane(lane: _native.Lane) -> Position:
    where: Selection = {"device": lane.device, "sm": lane.sm, "warp": lane.warp}
    ((warp, _),) = current.engine.warps(make_filter(where), 1)
    return locate(warp, lane.lane)


def position() -> Position | None:
    """Return the GPU thread in focus, whether or not gdb has it selected."""
    found = current.engine.focus() if current.active else None
    return locate(*found) if found else None


def parse(text: str) -> Selection:
    """Read focus words, whose numbers may be convenience variables."""
    return parse_selection(
        re.sub(r"\$\w+", lambda name: str(int(gdb.parse_and_eval(name[0]))), text)
    )


def make_filter(selection: Selection) -> _native.Filter:
    """A word with no value stands for the focus's own; `kernel N` is a row of the kernel list."""
    selection = dict(selection)
    if None in selection.values():
        if (now := position()) is None:
            raise gdb.GdbError("No GPU thread is in focus, so each word needs a number.")
        own = now.coordinates()
        if "kernel" in selection and selection["kernel"] is None:
            selection["grid"] = selection.pop("kernel")
        # A block is one of a grid, and a warp one of an SM.
        for word, outer in (
            ("thread", "block"),
            ("block", "grid"),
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
        kernels = current.engine.kernels()
        if number >= len(kernels):
            raise gdb.GdbError(f'There is no kernel {number}. "info cuda kernels" lists them.')
        selection.update(device=kernels[number].grid.device, grid=kernels[number].grid.id)
    result = _native.Filter()
    for word, value in selection.items():
        setattr(result, word, value)
    return result


def find(selection: Selection) -> _native.Lane:
    """Return the thread that `selection` names, taking what it leaves out from the focus."""
    now = position()
    physical = selection.keys() & {"sm", "warp", "lane"}
    order = ("device", "sm", "warp", "lane") if physical else ("device", "grid", "block", "thread")
    given = {"grid", "device"} | selection.keys() if "kernel" in selection else selection.keys()
    kept = [word for word in order if word not in given] if now else []
    innermost = max((order.index(word) for word in given if word in order), default=-1)
    # What is inside the given words may give way, if that thread is not there. What is around
    # them may not: `cuda thread 5` never means another block's.
    while True:
        own = now.coordinates() if now else {}
        wanted = make_filter({**{word: own[word] for word in kept}, **selection})
        for warp, lanes in current.engine.warps(wanted, 1):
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


def forget_cached_state() -> None:
    run("maint flush register-cache")
    run("maint flush dcache")


def rename() -> Position | None:
    """Name gdb's thread after the focus, for `info threads` and front ends."""
    from cudaext.text import printable

    now = position()
    name = f"{now.kernel[:60]} block {show(now.block)} thread {show(now.thread)}" if now else "GPU"
    gpu_inferior.name_threads(printable(name))
    return now


def move(lane: _native.Lane | None) -> None:
    """Make gdb's GPU thread this lane, or with None the faulting one, and select it."""
    if lane is None:
        current.engine.select_fault()
    else:
        current.engine.select(lane)
    if not current.on_gpu():
        current.host_thread = gdb.selected_thread() or current.host_thread
    current.gpu_thread().switch()
    forget_cached_state()
    symbols.sync_focus(False)
    rename()


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Put back the focus, and gdb's selection, after looking at other threads."""
    before = position()
    with selection_kept():
        try:
            yield
        finally:
            if before is not None:
                move(before.lane)
            elif current.engine.fault() is not None:
                move(None)


def select_host() -> None:
    """Select the host thread that launched the focused kernel, or else the last one used."""
    hosts = [current.host] if current.host else [i for i in gdb.inferiors() if i != current.gpu]
    threads = [thread for host in hosts for thread in host.threads()]
    if not threads:
        raise gdb.GdbError(
            'There is no host thread. "core-file FILE" in inferior 1 opens a host core.'
        )
    now = position()
    launcher = [t for t in threads if now and t.ptid[1] == now.grid.host_thread]
    last = [t for t in threads if t is current.host_thread]
    if launcher or last:
        (launcher or last)[0].switch()
    else:
        select_inferior(threads[0].inferior)
