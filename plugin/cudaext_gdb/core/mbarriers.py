"""The mbarriers in the focused block's shared memory, as the program's variables."""

import contextlib
import re
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb.core import focus, scalars
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.selection import frames

#: The classes whose objects in shared memory are mbarriers.
TYPE = re.compile(r"(cuda::(\w+::)*)?barrier<.*>|(cutlass::arch::)?Cluster(Transaction)?Barrier")
_WAITING = re.compile(rf"({TYPE.pattern})::(wait|wait_parity|arrive_and_wait)(\(.*)?")
_WINDOW = 1 << 24


def offset_of(session: GpuSession, address: int | None) -> int | None:
    """Return where a generic address is in the block's shared memory, if it is there."""
    offset = -1 if address is None else address - session.engine.space_base(True)
    return offset if 0 <= offset < _WINDOW else None


def architecture(session: GpuSession, grid: _native.Grid) -> int:
    place = session.engine.place(grid.entry)
    return place.architecture if place else 0


def is_wait(function: str | None) -> bool:
    return bool(_WAITING.fullmatch(function or ""))


def awaited(session: GpuSession) -> tuple[int, int] | None:
    """Return the offset and word of the mbarrier whose `wait` the focused thread is in.

    Under -G, that polls through calls, so the instruction that a thread is at says nothing.
    """
    for frame in frames():
        with contextlib.suppress(gdb.error, ValueError):
            if is_wait(frame.name()):
                address = int(frame.read_var("this"))
                if (offset := offset_of(session, address)) is not None:
                    word = gdb.selected_inferior().read_memory(address, 8)
                    return offset, int.from_bytes(bytes(word), "little")
    return None


def state_of(session: GpuSession, value: gdb.Value) -> str | None:
    """Describe a value of one of those classes. None is one that is not in shared memory."""
    address, now = scalars.address(value), focus.position(session)
    if now is None or address is None or offset_of(session, address) is None:
        return None
    word = int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, 8)), "little")
    if state := _native.mbarrier(architecture(session, now.grid), word):
        copies = f", bytes = {state.bytes}" if state.bytes else ""
        return (
            f"pending = {state.pending}, expected = {state.expected}{copies}, phase = {state.phase}"
        )
    return f"raw = {word:#x} <not initialised, or of a GPU whose layout is not known>"


def name_at(session: GpuSession, offset: int) -> str | None:
    """Return an expression for that mbarrier, in the names of the outermost frame that has one."""
    address = session.engine.space_base(True) + offset
    for frame in reversed(list(frames())):
        for name, value in sorted(_objects(frame), key=lambda it: it[0].startswith("*")):
            with contextlib.suppress(gdb.error):
                if (path := _path(value, address)) is not None:
                    return f"({name}){path}" if name.startswith("*") and path else name + path
    return None


def _objects(frame: gdb.Frame) -> Iterator[tuple[str, gdb.Value]]:
    """Yield a frame's variables, and what its references and pointers lead to."""
    with contextlib.suppress(RuntimeError):
        block: gdb.Block | None = frame.block()
        while block and not block.is_static:
            for symbol in block:
                with contextlib.suppress(gdb.error, ValueError, TypeError):
                    value = symbol.value(frame)
                    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_PTR, *scalars.REFERENCES):
                        yield "*" + symbol.name, value.referenced_value()
                    else:
                        yield symbol.name, value
            block = None if block.function else block.superblock


def _path(value: gdb.Value, address: int) -> str | None:
    """Return the members and indices that lead from `value` to a barrier or word at `address`."""
    kind, start = scalars.plain(value.type), scalars.address(value)
    if start is None or not start <= address < start + kind.sizeof:
        return None
    if kind.code == gdb.TYPE_CODE_ARRAY:
        index = (address - start) // kind.target().sizeof
        rest = _path(value[index], address)
        return None if rest is None else f"[{index}]{rest}"
    if start == address and (
        TYPE.fullmatch(kind.name or "") or scalars.form_of(kind) in ("u8", "i8")
    ):
        return ""
    for field in kind.fields() if kind.code == gdb.TYPE_CODE_STRUCT else ():
        if hasattr(field, "bitpos") and (rest := _path(value[field], address)) is not None:
            return rest if field.is_base_class or not field.name else f".{field.name}{rest}"
    return None
