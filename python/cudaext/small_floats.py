"""Floating-point numbers of a byte or less."""

import functools
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Final, NamedTuple


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    #: The codes that do not follow from their fields.
    special: tuple[tuple[int, float], ...] = ()
    signed: bool = True

    @property
    def sign_bit(self) -> int:
        return self.exponent_bits + self.fraction_bits


_NAN, _INF = math.nan, math.inf
_E5M2_NANS = tuple((code, _NAN) for code in (0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF))
FORMATS: Final[Mapping[str, Format]] = MappingProxyType(
    {
        "e4m3": Format(4, 3, 7, ((0x7F, _NAN), (0xFF, _NAN))),
        "e5m2": Format(5, 2, 15, ((0x7C, _INF), (0xFC, -_INF), *_E5M2_NANS)),
        "e4m3fnuz": Format(4, 3, 8, ((0x80, _NAN),)),
        "e5m2fnuz": Format(5, 2, 16, ((0x80, _NAN),)),
        "e8m0": Format(8, 0, 127, ((0, 2.0**-127), (0xFF, _NAN)), signed=False),
        "e2m3": Format(2, 3, 1),
        "e3m2": Format(3, 2, 3),
        "e2m1": Format(2, 1, 1),
    }
)
#: Two e2m1 in each byte, the first in its low half.
NIBBLES: Final = "e2m1x2"


@functools.cache
def _values(name: str) -> tuple[float, ...]:
    form = FORMATS[name]

    def value(code: int) -> float:
        exponent, fraction = divmod(code % (1 << form.sign_bit), 1 << form.fraction_bits)
        digits = fraction + (bool(exponent) << form.fraction_bits)
        size = math.ldexp(digits, max(exponent, 1) - form.bias - form.fraction_bits)
        return -size if form.signed and code >> form.sign_bit & 1 else size

    special = dict(form.special)
    return tuple(special.get(code, value(code)) for code in range(256))


def decode(data: bytes, name: str) -> list[float]:
    """`name` is NIBBLES or one of FORMATS. A byte's spare bits are ignored."""
    if name == NIBBLES:
        return decode(bytes(half for byte in data for half in (byte & 15, byte >> 4)), "e2m1")
    return list(map(_values(name).__getitem__, data))
