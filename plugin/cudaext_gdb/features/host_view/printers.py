"""Pretty-printers for the host's handles on device memory."""

import contextlib
import re
from collections.abc import Iterator
from typing import Protocol

import gdb

from cudaext_gdb.core import scalars, shadows
from cudaext_gdb.core.device_memory import raw_pointer
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.core.shadows import Shadow
from cudaext_gdb.features.host_view.mirror import LAST_PAGE, PAGE, Mirror
from cudaext_gdb.gdbx.output import EXPECTED
from cudaext_gdb.gdbx.printers import Text, wanted_by_another

_VECTOR = re.compile(r"thrust::(\w+::)*device_vector<.*>")
_ELEMENTS_AT_ONCE = 256
_UNREADABLE = "<unreadable device memory>"


class View(Protocol):
    served: list[range]

    def session(self) -> GpuSession | None: ...
    def mirror(self) -> Mirror | None: ...
    def shadow_at(self, address: int) -> Shadow | None: ...


def _fetched(session: GpuSession, address: int, kind: gdb.Type, note: str) -> Text:
    try:
        return Text(f"{gdb.Value(session.engine.read_global(address, kind.sizeof), kind)}{note}")
    except EXPECTED:
        last = address + kind.sizeof - 1
        with contextlib.suppress(*EXPECTED):
            session.engine.read_global(last // PAGE * PAGE - 1, 1)
            return Text(f"<unreadable: {LAST_PAGE}>")
        return Text(_UNREADABLE)


class _Vector:
    def __init__(self, session: GpuSession | None, value: gdb.Value) -> None:
        pointer = raw_pointer(value)
        self._session = session
        self._address, self._element = int(pointer), scalars.plain(pointer.type).target()
        self._length = int(value["m_size"])
        self._problem = "" if session else " <the GPU is not stopped in the debugger>"
        try:
            if session and self._length:
                self._read(0, 1)
                self._read(self._length - 1, 1)
        except (*EXPECTED, TypeError):  # Before its constructor has run, it holds anything.
            self._problem = " " + _UNREADABLE

    def _read(self, start: int, count: int) -> bytes:
        width, session = self._element.sizeof, self._session
        return (
            session.engine.read_global(self._address + start * width, count * width)
            if session
            else b""
        )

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
                yield f"[{start}]", _UNREADABLE
                return
            for n in range(count):
                yield f"[{start + n}]", gdb.Value(data[n * width : (n + 1) * width], self._element)


def choose(value: gdb.Value, view: View) -> _Vector | Text | None:
    """Return our printer for `value`, unless there is none or one of the user's wants it."""
    try:
        printer = _ours(value, view)
    except (*EXPECTED, OverflowError, TypeError):
        return None
    return None if printer and wanted_by_another(value) else printer


def _ours(value: gdb.Value, view: View) -> _Vector | Text | None:
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_STRUCT and _VECTOR.fullmatch(kind.unqualified().name or ""):
        return _Vector(view.session(), value)
    if kind.code in (*scalars.REFERENCES, gdb.TYPE_CODE_FUNC):
        return None
    address, mirror = scalars.address(value), view.mirror()
    if address is not None and (shadow := view.shadow_at(address)):
        return _variable(view, shadow, value, address)
    if mirror is None:
        return None
    inside = address is not None and mirror.is_reserved(address)
    points = kind.code == gdb.TYPE_CODE_PTR and mirror.is_reserved(int(value))
    if not inside and not points:
        return None
    session = view.session()
    if address is not None and inside and (not session or mirror.is_on_device(address)):
        view.served.append(range(address, address + value.type.sizeof))
        if not session:
            return Text("<probably device memory: read it with $gpu(PTR, COUNT)>")
        return _fetched(session, address, value.type, " <device memory>")
    if points and not session:
        return Text(f"{int(value):#x} <probably device memory>")
    if points and mirror.is_on_device(int(value)):
        return Text(f"{int(value):#x} <device memory>")
    return None


def _variable(view: View, shadow: Shadow, value: gdb.Value, address: int) -> Text | None:
    session, mirror = view.session(), view.mirror()
    if shadow.managed:
        if value.type.strip_typedefs().code != gdb.TYPE_CODE_PTR or not int(value):
            return Text("<not the device's value: CUDA has not set it up yet>")
        return Text(str(value.dereference()))
    if mirror and mirror.has_replaced(shadow.span.start):
        return None
    view.served.append(shadow.span)
    found = shadows.on_device(session, shadow) if session else shadows.NO_GPU
    if isinstance(found, str) or not session:
        return Text(f"<not the device's value: {found}>")
    return _fetched(session, found.address + address - shadow.span.start, value.type, "")
