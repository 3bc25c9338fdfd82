"""Arrays in the GPU's global memory, read from a host frame or a GPU frame."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator

import gdb

from cudaext import _native, arrays, npy
from cudaext.files import writing
from cudaext.text import plural
from cudaext_gdb import scalars, scans
from cudaext_gdb.guest import no_calls, say
from cudaext_gdb.session import current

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
    def __init__(self, pointer: gdb.Value, count: gdb.Value | int) -> None:
        pointer = raw_pointer(pointer)
        self.address, self.count = int(pointer), int(count)
        self.element = scalars.plain(pointer.type).target()
        self.size = self.count * self.element.sizeof
        if self.count < 1 or self.element.sizeof < 1 or self.address + self.size >= 2**64:
            raise gdb.GdbError(f"Cannot read {self.count} elements of {self.element.sizeof} bytes.")
        self._engine = current.require()

    def pieces(self) -> Iterator[bytes]:
        width = self.element.sizeof
        for start, end in scans.pieces(self.count, max(1, _BYTES_AT_ONCE // width), "elements"):
            yield self._read(self.address + start * width, (end - start) * width)

    def _read(self, address: int, size: int) -> bytes:
        try:
            return self._engine.read_global(address, size)
        except _native.Unavailable:
            if current.on_gpu():  # Shared and local memory are those of the thread in focus.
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
        if (form := scalars.form_of(kind)) is None:
            raise gdb.GdbError(f'"{kind}" is not a number. Cast the pointer, as in "(float*)p".')
        return form, tuple(shape)


def _array(words: str, usage: str) -> DeviceArray:
    """COUNT is the last word, or the last part in parentheses; PTR is all before it."""
    depth = 0
    for index in reversed(range(len(words))):
        depth += (words[index] in ")]") - (words[index] in "([")
        if depth == 0 and words[index] in " \t,":
            pointer, count = words[:index].rstrip(" \t,"), words[index + 1 :]
            with no_calls():
                return DeviceArray(gdb.parse_and_eval(pointer), gdb.parse_and_eval(count))
    raise gdb.GdbError(usage)


def stats(argument: str) -> None:
    array = _array(argument, "Usage: cuda stats PTR COUNT")
    form, _ = array.layout()
    found = arrays.Statistics()
    for piece in array.pieces():
        found.add(arrays.decode(piece, form))
    say(f"{plural(found.count, 'number')} at {array.address:#x}, as {array.element}")
    digits = {"f8": ".17g", "f4": ".9g"}.get(form, ".5g" if form in scalars.REALS else "d")
    if found.minimum and found.maximum:
        note = " (of the finite ones)" if found.nan.count or found.inf.count else ""
        say(f"min   {found.minimum[0]:{digits}} at [{found.minimum[1]}]{note}")
        say(f"max   {found.maximum[0]:{digits}} at [{found.maximum[1]}]{note}")
        say(f"mean  {found.mean:.9g}{note}")
    for name, tally in (("NaN", found.nan), ("Inf", found.inf)) if form in scalars.REALS else ():
        say(f"{name}   " + (f"{tally.count}, first at [{tally.first}]" if tally.count else "none"))


def save(argument: str) -> None:
    usage = "Usage: cuda save PTR COUNT FILE.npy"
    parts = re.fullmatch(r"""(.*?)\s+("[^"]+"|'[^']+'|(?:\\.|\S)+)""", argument)
    if not parts:
        raise gdb.GdbError(usage)
    array, path = _array(parts[1], usage), os.path.expanduser(shlex.split(parts[2])[0])
    form, shape = array.layout()
    if os.path.exists(path) and not os.path.isfile(path):
        raise gdb.GdbError(f'"{path}" is not a regular file.')
    try:
        with writing(path) as file:
            file.write(npy.header("<" + arrays.portable(b"", form)[1], shape))
            for piece in array.pieces():
                file.write(arrays.portable(piece, form)[0])
    except OSError as error:
        raise gdb.GdbError(f'Cannot write "{path}": {error.strerror}.') from None
    note = ", as float32 because NumPy has no bfloat16" if form == arrays.BFLOAT else ""
    say(f"Saved {plural(array.count, 'element')} of {array.element} to {path}{note}.")
