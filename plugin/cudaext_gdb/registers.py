"""The GPU's registers, as the selected frame sees them."""

import re
import struct

import gdb

from cudaext_gdb.guest import say
from cudaext_gdb.session import current

#: In the engine's order.
FILES = ("R", "P", "UR", "UP")


def _read(file: str) -> list[int | None]:
    engine = current.require()
    if not current.on_gpu():
        raise gdb.GdbError('A host thread is selected. "cuda thread 0" selects a GPU thread.')
    return engine.registers(int(gdb.selected_frame().read_register("sp")), FILES.index(file))


def _check(file: str, number: int, values: list[int | None]) -> None:
    if not 0 <= number < len(values):
        there = f"{file}0 to {file}{len(values) - 1}" if values else f"no {file} registers"
        raise gdb.GdbError(f"There is no register {file}{number}. This thread has {there}.")


def value(file: str, number: int) -> gdb.Value:
    values = _read(file)
    _check(file, number, values)
    if (found := values[number]) is None:
        raise gdb.GdbError(f"{file}{number} is not available in this frame.")
    return gdb.Value(found).cast(gdb.selected_frame().architecture().integer_type(32, False))


def show(argument: str) -> None:
    for word in argument.upper().replace(",", " ").split() or FILES:
        named = re.fullmatch(r"\$?(U?[RP])(\d*)", word)
        if not named:
            raise gdb.GdbError(f'Expected R, P, UR, UP or a register such as R4, not "{word}".')
        file, values = named[1], _read(named[1])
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
