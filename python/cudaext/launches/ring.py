"""Reads one process's launches. The process could have written anything there."""

import contextlib
import enum
import os
import stat
import struct
from collections.abc import Iterable
from typing import NamedTuple

from cudaext import cpython
from cudaext.coordinates import Dim3
from cudaext.launches.folder import MAGIC
from cudaext.text import decoded

ENTRIES = 4096
_HEADER = struct.Struct("<IIiIIIIIQQQQQQQ40x")
_ENTRY = struct.Struct("<QHBBIQQQI3I3III4x48I112s")
_SITE = struct.Struct("<QQIII4x")
_HEAP_START = _HEADER.size + 2 * ENTRIES * _ENTRY.size
SIZE = _HEAP_START + (2 << 20)
_BORROWED, _KNOWS_PARAMETERS = 1, 2
_LONGEST_TEXT = 1 << 17


class Kind(enum.IntEnum):
    LAUNCH = 1
    REPLAY = 2
    WAIT_FOR_STREAM = 3
    WAIT_FOR_CONTEXT = 4


class Header(NamedTuple):
    magic: int
    pid: int
    rank: int
    program: int
    unknown_python: int
    rival: int
    error: int
    heap_used: int
    recorded: int
    captured: int
    progress: int
    inside: int
    not_ready: int
    callbacks: int = 0
    unsettled: int = 0


class Site(NamedTuple):
    """A Python frame, or with an address a native one. What was not recorded is None or 0."""

    function: str | None
    file: str | None
    line: int | None
    address: int = 0
    address_in_file: int = 0


class Entry(NamedTuple):
    serial: int
    kind: Kind
    captured: bool
    thread: int
    context: int
    stream: int
    #: Of a launch, its parameters' hash, if known. Of a wait, the last serial that it covers.
    digest: int | None
    kernel: str | None
    grid: Dim3
    block: Dim3
    shared: int
    #: The first of them, each padded to 8 bytes.
    parameters: bytes
    stack: tuple[Site, ...]
    #: The stack is that of the thread that waited in PyTorch's `backward`.
    borrowed: bool


def digest(parameters: Iterable[bytes]) -> int:
    """Return the hash that the recorder gives a launch with these parameters."""
    result = 0
    for value in parameters:
        for (word,) in struct.iter_unpack("<Q", value + bytes(-len(value) % 8)):
            result = (result ^ word) * 0x9E37_79B9_7F4A_7C15 % 2**64
            result ^= result >> 32
    return result


def _read(path: str, size: int) -> bytes:
    with (
        contextlib.suppress(OSError),
        open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
    ):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size == SIZE:
            return file.read(size)
    return b""


def _header(data: bytes) -> Header | None:
    header = Header(*_HEADER.unpack_from(data)) if len(data) >= _HEADER.size else None
    return header if header and header.magic == MAGIC else None


def peek(path: str) -> Header | None:
    return _header(_read(path, _HEADER.size))


def load(path: str) -> "Ring | None":
    """Return None if there is no usable ring."""
    data = _read(path, SIZE)
    header = _header(data)
    return Ring(header, data, peek(path) or header) if header and len(data) == SIZE else None


class Ring:
    def __init__(self, header: Header, data: bytes, afterwards: Header) -> None:
        """`afterwards` shows which entries a running process overwrote during the copy."""
        self.header, self._data = header, data
        self._texts: dict[int, str | None] = {}
        self._sites: dict[int, Site] = {}
        self.rank = header.rank if header.rank >= 0 else None
        self.program = self.text(header.program)
        #: Both oldest first.
        self.recent = self._entries(False, header.recorded, afterwards.recorded)
        self.in_graphs = self._entries(True, header.captured, afterwards.captured)

    def text(self, at: int) -> str | None:
        """Return a name of the loader's or the driver's."""
        found = self._characters(at)
        return decoded(found[0]) if found else None

    def _characters(self, at: int) -> tuple[bytes, int] | None:
        start = _HEAP_START + at + 8
        if not at or start > SIZE:
            return None
        size, width = struct.unpack_from("<II", self._data, start - 8)
        return (self._data[start : start + size], width) if size <= _LONGEST_TEXT else None

    def _python_text(self, at: int) -> str | None:
        if at not in self._texts:
            self._texts[at] = None
            with contextlib.suppress(cpython.Unreadable):
                found = self._characters(at)
                self._texts[at] = cpython.characters(*found) if found else None
        return self._texts[at]

    def _site(self, at: int) -> Site:
        if not at or _HEAP_START + at + _SITE.size > SIZE:
            return Site(None, None, None)
        if at not in self._sites:
            address, in_file, file, function, line = _SITE.unpack_from(self._data, _HEAP_START + at)
            self._sites[at] = (
                Site(None, self.text(file), None, address, in_file)
                if address
                else Site(self._python_text(function), self._python_text(file), line or None)
            )
        return self._sites[at]

    def _entries(self, captured: bool, count: int, later_count: int) -> list[Entry]:
        start, found, names = _HEADER.size + captured * ENTRIES * _ENTRY.size, [], {}
        for wanted in range(max(1, max(count, later_count) - ENTRIES + 1), count + 1):
            fields = _ENTRY.unpack_from(self._data, start + wanted % ENTRIES * _ENTRY.size)
            serial, kind, flags, depth, thread, context, stream, hashed, kernel = fields[:9]
            if serial != wanted or not Kind.LAUNCH <= kind <= Kind.WAIT_FOR_CONTEXT:
                continue
            if kernel not in names:
                names[kernel] = self.text(kernel)
            found.append(
                Entry(
                    serial, Kind(kind), captured, thread, context, stream,
                    hashed if flags & _KNOWS_PARAMETERS or kind != Kind.LAUNCH else None,
                    names[kernel], fields[9:12], fields[12:15], fields[15],
                    fields[-1][: fields[16]],
                    tuple(map(self._site, fields[17:-1][:depth])), bool(flags & _BORROWED),
                )
            )  # fmt: skip
        return found
