"""Finds which recorded launches can be the one that a grid came from."""

import linecache
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cudaext import cpython
from cudaext.coordinates import Dim3
from cudaext.launches.ring import ENTRIES, Entry, Kind, Ring, Site, digest
from cudaext.report import Frame
from cudaext.report.frames import own_frame
from cudaext.report.schema import Evidence, Launches, LaunchSite

#: Gives the frames of a native stack.
Symbols = Callable[[Sequence[Site]], list[Frame]]
MAX_SITES = 64
#: The handle of the stream that each thread has for itself.
_THREADS_STREAM = 2


class Subject(NamedTuple):
    """What is known of a grid. Only a grid that is still on the GPU has its shape known."""

    linkage_name: str | None
    shape: tuple[Dim3, Dim3] | None = None
    parameters: Sequence[bytes] | None = None


def unfinished(ring: Ring) -> list[Entry]:
    """Return the launches and replays that no successful wait has covered, newest first."""
    covered: dict[object, int] = defaultdict(int)
    found = []
    for entry in reversed(ring.recent):
        stream = entry.context, entry.stream, entry.thread * (entry.stream == _THREADS_STREAM)
        if entry.kind in (Kind.WAIT_FOR_STREAM, Kind.WAIT_FOR_CONTEXT):
            scope = stream if entry.kind == Kind.WAIT_FOR_STREAM else entry.context
            covered[scope] = max(covered[scope], entry.digest or 0)
        elif entry.serial > max(covered[stream], covered[entry.context]):
            found.append(entry)
    return found


def candidates(ring: Ring, subject: Subject) -> tuple[Evidence, list[Entry], list[Entry]]:
    """Return the evidence, the launches that it leaves, and the replays that may have run them."""
    # A fault in a warp that has exited can come after a wait that has succeeded.
    pool = unfinished(ring) if subject.shape else ring.recent[::-1]
    replays = [it for it in pool if it.kind == Kind.REPLAY]
    if subject.linkage_name is None:
        return "none", [it for it in pool if it.kind <= Kind.REPLAY], []
    pool = [it for it in pool if it.kind == Kind.LAUNCH] + (ring.in_graphs[::-1] if replays else [])
    left = [
        it for it in pool if it.kernel in (subject.linkage_name, None) and it.kind == Kind.LAUNCH
    ]
    left = [it for it in left if subject.shape in (None, (it.grid, it.block))]
    evidence: Evidence = "shape" if subject.shape else "name"
    if subject.parameters:
        wanted = digest(subject.parameters)
        same = [it for it in left if it.digest in (wanted, None)]
        if any(it.digest == wanted for it in same):
            return "parameters", same, replays
        evidence, left = (evidence, same) if same else ("none", left)
    # A graph that was not captured, or not here, can hold any kernel.
    if replays and not any(it.captured for it in left):
        left = left + replays
    return evidence if any(it.kernel for it in left) else "none", left, replays


def libraries_only(stack: Sequence[Site]) -> list[Frame]:
    return [Frame(function=None, file=site.file, line=None, offset=None) for site in stack]


def frames_of(entry: Entry, symbols: Symbols) -> list[Frame]:
    if any(site.address for site in entry.stack):
        return symbols(entry.stack)
    return [
        Frame(function=it.function, file=it.file, line=it.line, offset=None) for it in entry.stack
    ]


def _source(frames: Sequence[Frame]) -> str | None:
    frame = frames[own_frame(frames)] if frames else None
    if frame and frame["file"] and frame["line"] and os.path.isfile(frame["file"]):
        linecache.checkcache(frame["file"])
        return linecache.getline(frame["file"], frame["line"]).strip()[:500] or None
    return None


def describe(
    evidence: Evidence, entries: Sequence[Entry], replays: Sequence[Entry], symbols: Symbols
) -> Launches:
    """Launches of one kernel from one stack are one site."""
    alike: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        alike[entry.kernel, entry.stack, entry.captured, entry.borrowed].append(entry)
    replayers = list({it.stack: it for it in replays}.values())[:MAX_SITES]
    sites = []
    for first, *others in list(alike.values())[:MAX_SITES]:
        frames = frames_of(first, symbols)
        sites.append(
            LaunchSite(
                kernel=first.kernel,
                kind="replay" if first.kind == Kind.REPLAY
                else "capture" if first.captured
                else "backward" if first.borrowed
                else "launch",
                count=1 + len(others),
                frames=frames,
                source=_source(frames),
                replays=[frames_of(it, symbols) for it in replayers] if first.captured else [],
            )
        )  # fmt: skip
    return Launches(evidence=evidence, sites=sites, more=len(alike) - len(sites))


def notes(ring: Ring) -> list[str]:
    """Return what the user should know of the recording's gaps."""
    header, found = ring.header, []
    if version := ring.text(header.unknown_python):
        found.append(f"Python {version} has no frames recorded: only {cpython.KNOWN}, is known.")
    if header.captured > ENTRIES:
        found.append(
            f"Only the last {ENTRIES} launches into graphs are kept, of {header.captured}."
        )
    return found
