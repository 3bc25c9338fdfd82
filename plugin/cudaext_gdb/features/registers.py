"""The GPU's registers, as the selected frame sees them."""

import functools
import re

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say

#: In the engine's order.
FILES = ("R", "P", "UR", "UP")


def _read(session: GpuSession, file: str) -> list[int | None]:
    engine = session.require_gpu_frame()
    return engine.registers(int(gdb.selected_frame().read_register("sp")), FILES.index(file))


def _check(file: str, number: int, values: list[int | None]) -> None:
    if not 0 <= number < len(values):
        there = f"{file}0 to {file}{len(values) - 1}" if values else f"no {file} registers"
        raise gdb.GdbError(f"There is no register {file}{number}. This thread has {there}.")


def _value(file: str, session: GpuSession, given: gdb.Value) -> gdb.Value:
    number = int(given)
    values = _read(session, file)
    _check(file, number, values)
    if (found := values[number]) is None:
        raise gdb.GdbError(f"{file}{number} is not available in this frame.")
    return gdb.Value(found).cast(gdb.selected_frame().architecture().integer_type(32, False))


def _show(session: GpuSession, argument: str) -> None:
    """Show the GPU registers of the selected frame.
    Usage: info cuda registers [R | P | UR | UP | REGISTER]...
    R is the thread's registers and P its predicates; UR and UP are the warp's uniform ones.
    A register, such as R4, is shown in hex, as an int and as a float. See also $R(N)."""
    import struct

    for word in argument.upper().replace(",", " ").split() or FILES:
        named = re.fullmatch(r"\$?(U?[RP])(\d*)", word)
        if not named:
            raise gdb.GdbError(f'Expected R, P, UR, UP or a register such as R4, not "{word}".')
        file, values = named[1], _read(session, named[1])
        if named[2]:
            _check(file, int(named[2]), values)
        for number in [int(named[2])] if named[2] else range(len(values)):
            if (found := values[number]) is None:
                text = "<unavailable>"
            elif file.endswith("P"):
                text = str(found)
            else:
                data = found.to_bytes(4, "little")
                signed, real = struct.unpack("<if", data * 2)
                text = f"{found:#010x}  {signed:<12d}{real:.9g}"
            say(f"{file + str(number):<6}{text}")


def register(registry: Registry) -> None:
    registry.command("info cuda registers", _show, lambda: FILES)
    for file in FILES:
        noun = "uniform " * file.startswith("U") + ("register" if "R" in file else "predicate")
        text = f"Return a {noun} of the selected GPU frame.\nUsage: ${file}(N)"
        registry.function(file, 1, functools.partial(_value, file), text)
