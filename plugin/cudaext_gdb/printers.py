"""Pretty-printers for the host's handles on device memory."""

import os
import re
from collections.abc import Iterator

import gdb

from cudaext_gdb import scalars
from cudaext_gdb.guest import EXPECTED, warn
from cudaext_gdb.session import current

_VECTOR = re.compile(r"thrust::(\w+::)*device_vector<.*>")
_ELEMENTS_AT_ONCE = 256
#: The host's inaccessible mappings, as of this stop.
_reserved: list[range] | None = None


def _forget(_: object) -> None:
    global _reserved
    _reserved = None


gdb.events.cont.connect(_forget)
gdb.events.stop.connect(_forget)


def _gpu_is_stopped() -> bool:
    return current.active and not current.busy and not current.gpu_thread().is_running()


def _is_reserved(address: int) -> bool:
    """The driver reserves device addresses in the host with a mapping that allows no access."""
    global _reserved
    if gdb.selected_inferior() != current.host:
        return False
    if _reserved is None:
        with open(f"/proc/{gdb.selected_inferior().pid}/maps", "rb") as file:
            found = re.findall(rb"^(\w+)-(\w+) ---", file.read(), re.MULTILINE)
        _reserved = [range(int(low, 16), int(high, 16)) for low, high in found]
    return any(address in each for each in _reserved)


def _is_device_address(address: int) -> bool:
    return (
        _is_reserved(address) and _gpu_is_stopped() and bool(current.engine.read_global(address, 1))
    )


def undo_write(address: int, size: int) -> None:
    """A write to device memory lands in the host's empty mapping, where reads would find it."""
    if _is_reserved(address):
        with open(f"/proc/{gdb.selected_inferior().pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), bytes(size), address)
        warn("Nothing was written: the host cannot reach that memory. Select a GPU thread first.")


class _Text:
    def __init__(self, text: str) -> None:
        self._text = text

    def to_string(self) -> str:
        return self._text


class _Pointee:
    """What gdb would read from the host's mapping is not the device's data."""

    def __init__(self, value: gdb.Value, address: int) -> None:
        self._type, self._address = value.type, address

    def to_string(self) -> str:
        try:
            data = current.engine.read_global(self._address, self._type.sizeof)
            return f"{gdb.Value(data, self._type)} <device memory>"
        except EXPECTED:
            return "<unreadable device memory>"


class _Vector:
    def __init__(self, value: gdb.Value) -> None:
        from cudaext_gdb.device_memory import raw_pointer

        pointer = raw_pointer(value)
        self._address, self._element = int(pointer), scalars.plain(pointer.type).target()
        self._length = int(value["m_size"])
        self._problem = ""
        try:
            if not _gpu_is_stopped():
                self._problem = " <the GPU is not stopped in the debugger>"
            elif self._length:
                self._read(0, 1)
                self._read(self._length - 1, 1)
        except (*EXPECTED, TypeError):  # Before its constructor has run, it holds anything.
            self._problem = " <unreadable device memory>"

    def _read(self, start: int, count: int) -> bytes:
        width = self._element.sizeof
        return current.engine.read_global(self._address + start * width, count * width)

    def to_string(self) -> str:
        return f"thrust::device_vector of length {self._length}{self._problem}"

    def display_hint(self) -> str:
        return "array"

    def children(self) -> Iterator[tuple[str, gdb.Value | str]]:
        width = self._element.sizeof
        for start in range(0, 0 if self._problem else self._length, _ELEMENTS_AT_ONCE):
            count = min(_ELEMENTS_AT_ONCE, self._length - start)
            try:
                data = self._read(start, count)
            except EXPECTED:
                yield f"[{start}]", "<unreadable device memory>"
                return
            for n in range(count):
                yield f"[{start + n}]", gdb.Value(data[n * width : (n + 1) * width], self._element)


_Printer = _Pointee | _Vector | _Text


def choose(value: gdb.Value) -> _Printer | None:
    """Return our printer for `value`, unless there is none or one of the user's wants it."""
    try:
        printer = _ours(value)
    except (*EXPECTED, OverflowError, TypeError):
        return None
    # Printers of object files and program spaces have had their turn; global ones may follow ours.
    for other in gdb.pretty_printers if printer else ():
        if (
            getattr(other, "name", "") != "cudaext"
            and getattr(other, "enabled", True)
            and other(value)
        ):
            return None
    return printer


def _ours(value: gdb.Value) -> _Printer | None:
    kind = value.type.strip_typedefs()
    if current.on_gpu():
        return None
    if kind.code == gdb.TYPE_CODE_STRUCT and _VECTOR.fullmatch(kind.unqualified().name or ""):
        return _Vector(value)
    if current.host is None or kind.code in (*scalars.REFERENCES, gdb.TYPE_CODE_FUNC):
        return None
    address = scalars.address(value)
    if current.state == "dormant":
        if address is not None and _is_reserved(address):
            return _Text("<probably device memory: read it with $gpu(PTR, COUNT)>")
        if kind.code == gdb.TYPE_CODE_PTR and _is_reserved(int(value)):
            return _Text(f"{int(value):#x} <probably device memory>")
        return None
    if address is not None and _is_device_address(address):
        return _Pointee(value, address)
    if kind.code == gdb.TYPE_CODE_PTR and _is_device_address(int(value)):
        return _Text(f"{int(value):#x} <device memory>")
    return None
