"""How much debug information nvcc has put in the GPU code that a host file embeds.

A fat binary is a header and then entries, one for each cubin or PTX:

    header: 0 magic u32 | 4 version u16 | 6 header size u16 | 8 size of the entries u64
    entry:  4 header size u32 | 8 payload size u64 | 36 source name's length u32 | 40 flags u64
"""

import mmap
import struct
from collections.abc import Iterator
from typing import Literal

Level = Literal["none", "lines", "full"]

_HEADER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_ENTRY = struct.Struct("<4xIQ20xIQ")
_DEBUG = 0x2
_COMPRESSED = 0x1000 | 0x2000 | 0x8000


def _entries(data: mmap.mmap, at: int, end: int) -> Iterator[Level]:
    while at + _ENTRY.size <= end:
        header, payload, name, flags = _ENTRY.unpack_from(data, at)
        after = at + header + payload
        if header < _ENTRY.size or after > end:
            return
        if flags & _DEBUG:
            yield "full"
        elif flags & _COMPRESSED:  # nvcc names the source only along with line information.
            yield "lines" if name else "none"
        else:
            marked = any(data.find(mark, at, after) >= 0 for mark in (b".debug_line", b"\t.loc\t"))
            yield "lines" if marked else "none"
        at = after


def debug_levels(path: str) -> set[Level]:
    """Return the levels that the file's GPU code is built with. Raise OSError or ValueError."""
    levels: set[Level] = set()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        at = 0
        while (at := data.find(_HEADER, at) + 16) >= 16:
            end = at + int.from_bytes(data[at - 8 : at], "little")
            if end <= len(data):
                levels.update(_entries(data, at, end))
                at = end
    return levels
