"""Arrays in the GPU's global memory, read from a host frame or a GPU frame."""

import contextlib
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb.core import scalars, scans
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.parameters import no_calls

_BYTES_AT_ONCE = 1 << 20


def raw_pointer(value: gdb.Value) -> gdb.Value:
    """Return the pointer that a pointer, array, thrust::device_ptr or device_vector stands for."""
    value = scalars.referent(value)
    while (kind := scalars.plain(value.type)).code == gdb.TYPE_CODE_STRUCT:
        if not (kind.name or "").startswith("thrust::"):
            break
        for member in ("m_storage", "m_begin", "m_iterator"):
            with contextlib.suppress(gdb.error):
                value = value[member]
                break
        else:
            break
    if kind.code == gdb.TYPE_CODE_ARRAY and (address := scalars.address(value)) is not None:
        return gdb.Value(address).cast(kind.target().pointer())
    if kind.code != gdb.TYPE_CODE_PTR or scalars.plain(kind.target()).code == gdb.TYPE_CODE_VOID:
        raise gdb.GdbError(
            f'Expected a typed pointer, not "{value.type}". Cast it, as in "(float*)p".'
        )
    return value


class DeviceArray:
    def __init__(self, session: GpuSession, pointer: gdb.Value, count: gdb.Value | int) -> None:
        pointer = raw_pointer(pointer)
        self.address, self.count = int(pointer), int(count)
        self.element = scalars.plain(pointer.type).target()
        self.size = self.count * self.element.sizeof
        if self.count < 1 or self.element.sizeof < 1 or self.address + self.size >= 2**64:
            raise gdb.GdbError(f"Cannot read {self.count} elements of {self.element.sizeof} bytes.")
        self._session, self._engine = session, session.require()

    def pieces(self) -> Iterator[bytes]:
        width = self.element.sizeof
        for start, end in scans.pieces(self.count, max(1, _BYTES_AT_ONCE // width), "elements"):
            yield self._read(self.address + start * width, (end - start) * width)

    def _read(self, address: int, size: int) -> bytes:
        try:
            return self._engine.read_global(address, size)
        except _native.Unavailable:
            if self._session.on_gpu():  # Shared and local memory are those of the thread in focus.
                with contextlib.suppress(gdb.MemoryError):
                    return bytes(gdb.selected_inferior().read_memory(address, size))
        raise gdb.GdbError(
            f"Cannot read {size} bytes of device memory at {address:#x}. "
            "Check the pointer and the count."
        )

    def value(self) -> gdb.Value:
        limit = gdb.parameter("max-value-size")
        if isinstance(limit, int) and 0 < limit < self.size:
            raise gdb.GdbError(
                f'{self.size} bytes is more than max-value-size. Try "cuda stats" or "cuda save".'
            )
        return gdb.Value(b"".join(self.pieces()), self.element.array(self.count - 1))

    def layout(self) -> tuple[str, tuple[int, ...]]:
        """Return the format of its numbers, and its shape: elements can be arrays themselves."""
        kind, shape = scalars.plain(self.element), [self.count]
        while kind.code == gdb.TYPE_CODE_ARRAY:
            shape.append(kind.sizeof // kind.target().sizeof)
            kind = scalars.plain(kind.target())
        if (small := scalars.small_reals(kind)) and small[1] > 1:
            return small[0], (*shape, small[1])
        if (form := scalars.form_of(kind)) is None:
            raise gdb.GdbError(f'"{kind}" is not a number. Cast the pointer, as in "(float*)p".')
        return form, tuple(shape)


def split_count(words: str, usage: str) -> tuple[str, str]:
    """Split PTR COUNT. COUNT is the last word, or the last part in parentheses."""
    depth = 0
    for index in reversed(range(len(words))):
        depth += (words[index] in ")]") - (words[index] in "([")
        if depth == 0 and words[index] in " \t,":
            return words[:index].rstrip(" \t,"), words[index + 1 :]
    raise gdb.GdbError(usage)


def named_array(session: GpuSession, words: str, usage: str) -> DeviceArray:
    pointer, count = split_count(words, usage)
    with no_calls():
        return DeviceArray(session, gdb.parse_and_eval(pointer), gdb.parse_and_eval(count))
