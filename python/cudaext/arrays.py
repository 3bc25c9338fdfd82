"""Arrays of numbers as they lie in device memory."""

import math
import struct
from collections.abc import Sequence

from cudaext import small_floats

BFLOAT = "bfloat16"
_LETTERS = {
    "b1": "B", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I",
    "u8": "Q", "f2": "e", "f4": "f", "f8": "d",
}  # fmt: skip
#: The types that NumPy lacks. A float32 holds each exactly.
WIDENED = (BFLOAT, small_floats.NIBBLES, *small_floats.FORMATS)
#: Those, and NumPy's codes for kind and size.
FORMATS = (*_LETTERS, *WIDENED)


def portable(data: bytes, form: str) -> tuple[bytes, str]:
    """Return the same numbers in a format that NumPy has: bfloat16 is the top half of a float."""
    if form in WIDENED and form != BFLOAT:
        numbers = small_floats.decode(data, form)
        return struct.pack(f"<{len(numbers)}f", *numbers), "f4"
    if form != BFLOAT:
        return data, form
    wide = bytearray(2 * len(data))
    wide[2::4], wide[3::4] = data[0::2], data[1::2]
    return bytes(wide), "f4"


def decode(data: bytes, form: str) -> Sequence[float]:
    data, form = portable(data, form)
    return struct.unpack(f"<{len(data) // int(form[1])}{_LETTERS[form]}", data)


class Tally:
    # Not a dataclass: the first stop loads this module, and `dataclasses` is slow to import.
    def __init__(self) -> None:
        self.count = 0
        self.first: int | None = None

    def add(self, marks: list[bool], offset: int) -> None:
        if self.first is None and True in marks:
            self.first = offset + marks.index(True)
        self.count += sum(marks)


class Statistics:
    """Takes an array in pieces. The extremes and the mean are those of its finite elements."""

    def __init__(self) -> None:
        self.count = 0
        self.nan, self.inf = Tally(), Tally()
        #: Each is a value, and the index where it first occurs.
        self.minimum: tuple[float, int] | None = None
        self.maximum: tuple[float, int] | None = None
        self._means: list[tuple[float, int]] = []

    def add(self, values: Sequence[float]) -> None:
        finite = values
        if not math.isfinite(sum(values)):
            self.nan.add(list(map(math.isnan, values)), self.count)
            self.inf.add(list(map(math.isinf, values)), self.count)
            finite = list(filter(math.isfinite, values))
        if finite:
            low, high = min(finite), max(finite)
            if self.minimum is None or low < self.minimum[0]:
                self.minimum = low, self.count + values.index(low)
            if self.maximum is None or high > self.maximum[0]:
                self.maximum = high, self.count + values.index(high)
            try:
                mean = math.fsum(finite) / len(finite)
            except OverflowError:
                mean = sum(value / len(finite) for value in finite)
            self._means.append((mean, len(finite)))
        self.count += len(values)

    @property
    def mean(self) -> float | None:
        total = sum(count for _, count in self._means)
        return sum(mean * (count / total) for mean, count in self._means) if total else None
