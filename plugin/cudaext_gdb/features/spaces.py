"""`$shared`, `$local` and `$constant`."""

import functools

import gdb

from cudaext import _native
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession

_WINDOW = _native.WINDOW_SIZE


def _pointer(address: int) -> gdb.Value:
    return gdb.Value(address).cast(gdb.lookup_type("void").pointer())


def _in_window(space: str, session: GpuSession, address: gdb.Value) -> gdb.Value:
    session.require_gpu_frame()
    base, offset = session.engine.space_base(space == "shared"), int(address)
    # In a cluster, the program's own addresses have their block's rank above the offset.
    if space == "shared" and _WINDOW <= offset < 16 * _WINDOW and base % (1 << 32) < 16 * _WINDOW:
        return _pointer(base - base % (1 << 32) + offset)
    if not 0 <= offset < _WINDOW:
        raise gdb.GdbError(f"{offset:#x} is not an address in {space} memory.")
    return _pointer(base + offset)


def _constant(session: GpuSession, bank: gdb.Value, address: gdb.Value) -> gdb.Value:
    """Return a pointer to an address in one of the focused kernel's constant banks.
    Usage: $constant(BANK, ADDRESS)
    As in "print *(float *) $constant(3, 0x10)", for SASS's c[0x3][0x10]."""
    session.require_gpu_frame()
    if not 0 <= int(bank) < 32:
        raise gdb.GdbError(f"There is no constant bank {int(bank)}.")
    start, end = session.engine.constant_bank(int(bank))
    if not 0 <= int(address) < end - start:
        raise gdb.GdbError(f"Constant bank {int(bank)} has {end - start:#x} bytes.")
    return _pointer(start + int(address))


def register(registry: Registry) -> None:
    for space, owner in (("shared", "block"), ("local", "thread")):
        text = f"""Return a pointer to an address in the focused {owner}'s {space} memory.
        Usage: ${space}(ADDRESS)
        As in "print *(int *) ${space}(ADDRESS)", for cuda-gdb's "*(@{space} int *) ADDRESS"."""
        registry.function(space, 1, functools.partial(_in_window, space), text)
    registry.function("constant", 2, _constant)
