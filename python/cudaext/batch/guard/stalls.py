"""Notices a process that waits for the GPU and gets nowhere."""

from collections.abc import Mapping
from typing import NamedTuple

from cudaext.launches.ring import Header


class _Wait(NamedTuple):
    header: Header
    since: float
    #: When it was last seen inside a call, or to have work that was unfinished.
    last_sign: float


class Stalls:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waits: dict[int, _Wait] = {}

    def find(self, headers: Mapping[int, Header], now: float) -> int | None:
        """Take the living processes' rings, and return one that has stalled."""
        self._waits = {pid: self._follow(pid, header, now) for pid, header in headers.items()}
        stalled = (
            pid for pid, it in self._waits.items() if it.last_sign - it.since >= self._seconds
        )
        return next(stalled, None)

    def _follow(self, pid: int, header: Header, now: float) -> _Wait:
        before = self._waits.get(pid)
        if before is None or header.progress != before.header.progress:
            return _Wait(header, now, -1)
        if not header.inside and header.not_ready == before.header.not_ready:
            return before
        # Time on the host before the wait began does not count.
        fresh = before.last_sign < 0 or now - before.last_sign > self._seconds
        return _Wait(header, now if fresh else before.since, now)
