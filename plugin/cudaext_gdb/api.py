"""The interface for scripts that run in gdb. docs/python-api.md has examples.

Call it from gdb's main thread, while the program is stopped or a dump is open. It acts on the
selected inferior's GPU. Results are immutable values that stay as they were when the program goes
on. Failures are gdb.GdbError.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import gdb

from cudaext.coordinates import Dim3, parse_selection, show
from cudaext_gdb.core import filters, listings
from cudaext_gdb.core import focus as _focus
from cudaext_gdb.core.rows import Code, Kernel, Threads
from cudaext_gdb.gdbx.output import as_gdb_errors
from cudaext_gdb.instance import registry as _registry

__all__ = [
    "Code", "Dim3", "Fault", "Focus", "Kernel", "Launch", "Threads",
    "break_on_launch", "fault", "focus", "kernels", "on_fault", "on_launch", "read_memory",
    "set_focus", "threads",
]  # fmt: skip

_READ_AT_ONCE = 16 << 20


class Focus(NamedTuple):
    """One GPU thread. `name` is its kernel's."""

    name: str
    grid: int
    block: Dim3
    thread: Dim3
    device: int
    sm: int
    warp: int
    lane: int


class Launch(NamedTuple):
    """A kernel that has just started."""

    name: str
    device: int
    grid: int
    grid_dim: Dim3
    block_dim: Dim3


class Fault(NamedTuple):
    """A GPU fault. `thread` is None unless the certainty is "certain" or "likely"."""

    name: str
    certainty: Literal["certain", "likely", "warp", "none"]
    thread: Focus | None
    code: Code | None
    address: int | None
    details: tuple[str, ...]


def kernels() -> tuple[Kernel, ...]:
    """Return the kernels that have threads on the GPU."""
    session = _registry.current()
    with as_gdb_errors():
        return tuple(
            it for it in listings.kernels(session, filters.parse(session, "")) if it.threads
        )


def threads(where: str = "") -> tuple[Threads, ...]:
    """Return runs of resident threads. `where` is a filter of `info cuda threads`."""
    session = _registry.current()
    with as_gdb_errors():
        return tuple(listings.threads(session, filters.parse(session, where)))


def _describe(at: _focus.Position) -> Focus:
    lane = at.lane
    slot = lane.device, lane.sm, lane.warp, lane.lane
    return Focus(at.kernel, at.grid.id, at.block, at.thread, *slot)


def focus() -> Focus | None:
    """Return the GPU thread that gdb has selected, or None if it has selected no such thread."""
    session = _registry.current()
    if not session.on_gpu():
        return None
    with as_gdb_errors():
        session.require()
        now = _focus.position(session)
        return _describe(now) if now else None


def set_focus(
    *,
    kernel: int | None = None,
    grid: int | None = None,
    block: int | Dim3 | None = None,
    thread: int | Dim3 | None = None,
    device: int | None = None,
    sm: int | None = None,
    warp: int | None = None,
    lane: int | None = None,
) -> Focus:
    """Select a GPU thread silently, as `cuda block 3 thread 200` would, and return it.

    gdb.parse_and_eval and gdb.selected_frame then see that thread. If it is not resident, the
    focus stays where it was.
    """
    given = {
        "kernel": kernel, "grid": grid, "block": block, "thread": thread,
        "device": device, "sm": sm, "warp": warp, "lane": lane,
    }  # fmt: skip
    session = _registry.current()
    with as_gdb_errors():
        session.require()
        words = [
            f"{word} {value if isinstance(value, int) else show(value)}"
            for word, value in given.items()
            if value is not None
        ]
        _focus.move(session, _focus.find(session, parse_selection(" ".join(words))))
    if (now := focus()) is None:
        raise gdb.GdbError("The GPU thread has exited.")
    return now


def read_memory(address: int, size: int) -> bytes:
    """Return `size` bytes of the GPU's global memory, from a host frame or a GPU frame."""
    if not 0 <= address <= address + size < 2**64:
        raise gdb.GdbError(f"There are no {size} bytes at {address:#x}.")
    session = _registry.current()
    with as_gdb_errors():
        engine = session.require()
        return b"".join(
            engine.read_global(address + start, min(_READ_AT_ONCE, size - start))
            for start in range(0, size, _READ_AT_ONCE)
        )


def fault() -> Fault | None:
    """Return the fault that has stopped the GPU, if there is one."""
    session = _registry.current()
    with as_gdb_errors():
        engine = session.require()
        found = engine.fault()
        if found is None:
            return None
        known = found.certainty in ("certain", "likely")
        guilty = _describe(_focus.of_lane(session, found.lane)) if known else None
        code = listings.code_at(session, found.pc) if found.pc else None
        return Fault(found.name, found.certainty, guilty, code, found.address, tuple(found.details))


def break_on_launch(which: str = "application") -> None:
    """Stop at kernel launches: "all", "application", "system", "none", or a name's regex."""
    with as_gdb_errors():
        _registry.break_on_launch(which)


def _listen(wanted: str, tell: Callable[[], None]) -> Callable[[], None]:
    def listener(_: object, cause: str) -> None:
        if cause == wanted:
            tell()

    def cancel() -> None:
        if listener in _registry.on_gpu_stop:
            _registry.on_gpu_stop.remove(listener)

    _registry.on_gpu_stop.append(listener)
    return cancel


def on_launch(callback: Callable[[Launch], object]) -> Callable[[], None]:
    """Call `callback` at each stop that break_on_launch asks for. Return what cancels this.

    The kernel's first thread is selected. The callback must not resume the program.
    """

    def tell() -> None:
        if now := _focus.position(_registry.current()):
            grid = now.grid
            callback(Launch(now.kernel, grid.device, grid.id, grid.size, grid.block_size))

    return _listen("launch", tell)


def on_fault(callback: Callable[[Fault], object]) -> Callable[[], None]:
    """Call `callback` when a GPU fault stops the program. Return what cancels this.

    The faulting thread is selected. The callback must not resume the program.
    """

    def tell() -> None:
        if found := fault():
            callback(found)

    return _listen("fault", tell)
