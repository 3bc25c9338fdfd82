"""The filters that the `info cuda` lists take."""

import re
from typing import NamedTuple

import gdb

from cudaext.coordinates import WORDS, Selection, parse_selection
from cudaext_gdb.core.session import GpuSession

_BREAKPOINT = re.compile(r"\bbreakpoint\s+(all|\d+)\b")
_ANY = re.compile(rf"(?:\b(?:{'|'.join(WORDS)})\s+)?\b(?:all|any)\b")
_CURRENT = re.compile(r"(?<=[a-z])\s+current\b")


class Filter(NamedTuple):
    words: Selection
    #: "all" was given, so the focus does not narrow the list.
    wide: bool
    #: With "breakpoint", the instructions that threads must be at.
    addresses: frozenset[int] | None


def parse(session: GpuSession, text: str) -> Filter:
    """Read the words of a focus command, with cuda-gdb's "current", "all" and "breakpoint"."""
    addresses = None
    if given := _BREAKPOINT.search(text):
        addresses = _addresses(session, given[1])
        text = _BREAKPOINT.sub("", text, 1)
    text, wide = _ANY.subn("", text)
    return Filter(parse_selection(_CURRENT.sub(" ", text).strip()), bool(wide), addresses)


def _addresses(session: GpuSession, which: str) -> frozenset[int]:
    entries = [it for n, it in session.shared.known.items() if which == "all" or n == int(which)]
    if not entries and which != "all":
        raise gdb.GdbError(f'There is no breakpoint {which}. "info breakpoints" lists them.')
    return frozenset(at for entry in entries for at in entry.addresses(session.gpu))
