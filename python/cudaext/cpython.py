"""Reads the Python stacks of a stopped CPython, which needs no debug information."""

import struct
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

#: Takes an address and a size. What it raises is passed on.
Read = Callable[[int, int], bytes]


class Layout(NamedTuple):
    """Offsets in one minor version's structures. The launch recorder is given them too."""

    minor: int
    #: Of a thread's innermost frame: in its state, or in the `cframe` that its state points to.
    cframe: int
    frame: int
    #: In a frame. An `owner` of 3 or more is the interpreter, and not a function.
    previous: int
    code: int
    instruction: int
    owner: int
    #: In a code object. With no `bytecode`, a frame has its instruction's index and not address.
    bytecode: int
    file: int
    name: int
    first_line: int
    lines: int
    #: Of the characters in a string that is ASCII, and in one that is not.
    ascii: int
    wide: int
    thread_id: int


LAYOUTS: Final = (
    Layout(10,  0, 24, 24, 32, 96,  0,   0, 104, 112, 40, 120, 48, 72, 176),
    Layout(11, 56,  8, 48, 32, 56, 69, 184, 112, 120, 72, 136, 48, 72, 152),
    Layout(12, 56,  0,  8,  0, 56, 70, 192, 112, 120, 68, 136, 40, 56, 136),
    Layout(13,  0, 72,  8,  0, 56, 70, 200, 112, 120, 68, 136, 40, 56, 152),
    Layout(14,  0, 72,  8,  0, 56, 74, 208, 112, 120, 68, 136, 40, 56, 152),
)  # fmt: skip
KNOWN: Final = "CPython 3.10 to 3.14, with the GIL"

MAX_FRAMES: Final = 4096
_MAX_THREADS = 1 << 14
_MAX_BYTES = 1 << 22


class Unreadable(Exception):
    """The version is not known, or its memory is not as expected."""


class PythonFrame(NamedTuple):
    function: str
    file: str
    line: int | None


def characters(data: bytes, width: int) -> str:
    """Decode a string as CPython keeps it, one code point to `width` bytes."""
    try:
        points = struct.iter_unpack({1: "B", 2: "H", 4: "I"}[width], data)
        return "".join(chr(point) for (point,) in points)
    except (KeyError, struct.error, ValueError, OverflowError):
        raise Unreadable("a string is damaged") from None


def line_at(minor: int, table: bytes, first_line: int, offset: int) -> int | None:
    """Return the line of the instruction at `offset` bytes, given its `co_linetable`."""
    if offset < 0:
        return first_line
    line, end = first_line, 0
    for size, step in _old_ranges(table) if minor == 10 else _ranges(table):
        line, end = line + (step or 0), end + size
        if offset < end:
            return None if step is None else line
    return None


def _old_ranges(table: bytes) -> Iterator[tuple[int, int | None]]:
    for size, step in struct.iter_unpack("Bb", table[: len(table) // 2 * 2]):
        yield size, None if step == -128 else step


def _ranges(table: bytes) -> Iterator[tuple[int, int | None]]:
    """Only the first byte of an entry has its top bit set."""
    for at, first in enumerate(table):
        if first < 0x80:
            continue
        kind, size = first >> 3 & 15, 2 * (first % 8 + 1)
        if kind not in (13, 14):
            yield size, None if kind == 15 else max(0, kind - 10)
            continue
        number = 0
        for index, byte in enumerate(table[at + 1 : at + 7]):
            number |= byte % 64 << 6 * index
            if not byte & 64:
                break
        yield size, -(number >> 1) if number & 1 else number >> 1


class Interpreter:
    """Methods raise Unreadable."""

    def __init__(self, read: Read, minor: int, runtime: int, code_type: int) -> None:
        """`runtime` and `code_type` are the addresses of `_PyRuntime` and `PyCode_Type`."""
        self._read, self._runtime, self._code_type = read, runtime, code_type
        layout = next((it for it in LAYOUTS if it.minor == minor), None)
        if layout is None or (minor >= 13 and self._word(runtime + 16)):
            raise Unreadable(f"only {KNOWN}, is known")
        self._at = layout

    def threads(self) -> dict[int, list[int]]:
        """Return the addresses of the states of each thread, by its `pthread_t`."""
        minor, runtime = self._at.minor, self._runtime
        first, following, head = {10: (32, 0, 8), 11: (40, 0, 16), 12: (40, 0, 72)}.get(minor) or (
            self._word(runtime + published) for published in (40, 64, 72)
        )
        found: dict[int, list[int]] = {}
        for interpreter in self._chain(runtime + first, following, _MAX_THREADS):
            for state in self._chain(interpreter + head, 8, _MAX_THREADS):
                found.setdefault(self._word(state + self._at.thread_id), []).append(state)
        return found

    def frames(self, state: int) -> Iterator[PythonFrame]:
        """Yield a thread's frames, innermost first."""
        at = self._at
        holder = self._word(state + at.cframe) if at.cframe else state
        for frame in self._chain(holder + at.frame, at.previous, MAX_FRAMES):
            if at.owner and self._read(frame + at.owner, 1)[0] >= 3:
                continue
            code = self._word(frame + at.code) & ~3
            if self._word(code + 8) != self._code_type:
                raise Unreadable("a frame has no code")
            if at.bytecode:
                offset = self._word(frame + at.instruction) - code - at.bytecode
            else:
                offset = 2 * self._int(frame + at.instruction)
            table = self._word(code + at.lines)
            lines = self._bytes(table + 32, self._word(table + 16))
            line = line_at(at.minor, lines, self._int(code + at.first_line), offset)
            yield PythonFrame(self._string(code + at.name), self._string(code + at.file), line)

    def _chain(self, pointer: int, link: int, most: int) -> Iterator[int]:
        seen: set[int] = set()
        while (address := self._word(pointer)) and address not in seen and len(seen) < most:
            seen.add(address)
            yield address
            pointer = address + link

    def _word(self, address: int) -> int:
        return int.from_bytes(self._read(address, 8), "little")

    def _int(self, address: int) -> int:
        return int.from_bytes(self._read(address, 4), "little", signed=True)

    def _bytes(self, address: int, size: int) -> bytes:
        if size > _MAX_BYTES:
            raise Unreadable("an object is damaged")
        return self._read(address, size) if size else b""

    def _string(self, pointer: int) -> str:
        address = self._word(pointer)
        state = self._read(address + 32, 1)[0]
        width, compact, is_ascii = state >> 2 & 7, state & 32, state & 64
        if not compact:
            raise Unreadable("a name is not a plain string")
        start = address + (self._at.ascii if is_ascii else self._at.wide)
        return characters(self._bytes(start, width * self._word(address + 16)), width)
