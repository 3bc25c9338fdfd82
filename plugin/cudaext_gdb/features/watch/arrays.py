"""Where on the GPU an array that the user names really is."""

import contextlib
from typing import NamedTuple

import gdb

from cudaext import _native
from cudaext_gdb.core import focus, shadows
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries

_LARGEST_ELEMENT = 1 << 16
_PAGE = 4096


class Watched(NamedTuple):
    #: A global address, or an offset in the shared memory of each block of `kernel`.
    start: int
    length: int
    element: gdb.Type
    kernel: int | None = None


def locate(session: GpuSession, address: int, length: int, element: gdb.Type) -> Watched | str:
    """Return it, or why it is not in global or shared memory."""
    if element.sizeof > _LARGEST_ELEMENT:
        return f"its elements are larger than {_LARGEST_ELEMENT} bytes; cast the pointer"
    if session.on_gpu() and (now := focus.position(session)):
        offset = address - session.engine.space_base(True)
        if 0 <= offset <= _native.WINDOW_SIZE - length * element.sizeof:
            return Watched(offset, length, element, now.grid.entry)
        local = address - session.engine.space_base(False)
        if 0 <= local < _native.WINDOW_SIZE or address >= _native.INVENTED_ADDRESSES:
            return 'it is one thread\'s own; plain "watch" follows that thread'
    elif (shadow := _shadow_at(address)) and not shadow.managed:
        if isinstance(variable := shadows.on_device(session, shadow), str):
            return variable
        address += variable.address - shadow.span.start
    # The driver cannot read the last partial page of a large allocation.
    for known in (address, address // _PAGE * _PAGE - 1):
        with contextlib.suppress(_native.Unavailable):
            session.engine.read_global(known % 2**64, 1)
            return Watched(address, length, element)
    return f"{address:#x} is not in device memory"


def _shadow_at(address: int) -> shadows.Shadow | None:
    units = (it.symtab.static_block() for it in queries.variables_at(address) if it.symtab)
    return next((it for unit in units for it in shadows.in_unit(unit) if address in it.span), None)
