"""Works out who waits for whom, from where each thread of a kernel is."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

from cudaext.coordinates import Dim3
from cudaext.report.schema import Barrier, BarrierKind, Cause

#: In a mask of the barriers that threads may yet arrive at, after one bit for each of a block's.
ANY_MBARRIER = 1 << 16


class Wait(NamedTuple):
    """What holds a thread. But for `members`, the fields are those of a Barrier."""

    kind: BarrierKind
    number: int | None = None
    address: int | None = None
    expected: int | None = None
    pending: int | None = None
    bytes: int | None = None
    phase: int | None = None
    word: int | None = None
    #: The threads that a warp's or warpgroup's sync is among, as in a Party.
    members: int = 0


class Party(NamedTuple):
    """Threads of one block that are at the same instruction."""

    block: Dim3
    group: int
    #: One bit for each, by its flattened index in the block.
    members: int
    wait: Wait | None
    #: Gives that mask, which is slow to find.
    ahead: Callable[[], int]

    @property
    def threads(self) -> int:
        return self.members.bit_count()


#: One barrier of a cluster: its block, and its number, address or members.
_Key = tuple[Dim3 | None, int | None, int | None, int]


def barriers(
    parties: Sequence[Party], grid_size: Dim3, block_size: Dim3, cluster_size: Dim3
) -> list[Barrier]:
    """Return the barriers that hold threads, causes first. Blocks in the same state share one."""
    clusters: dict[tuple[int, ...], list[Party]] = defaultdict(list)
    for party in sorted(parties, key=lambda party: party.block[::-1]):
        clusters[tuple(n // size for n, size in zip(party.block, cluster_size, strict=True))] += [
            party
        ]
    merged: dict[str, Barrier] = {}
    for members in clusters.values():
        for barrier in _Cluster(members, math.prod(block_size), math.prod(cluster_size)).barriers():
            first = merged.setdefault(repr({**barrier, "block": None}), barrier)
            first["blocks"] += barrier["blocks"] * (first is not barrier)
    of_grid = _grid_barriers(parties, math.prod(grid_size), math.prod(block_size))
    return sorted([*merged.values(), *of_grid], key=_rank)


def _grid_barriers(parties: Sequence[Party], blocks: int, block_threads: int) -> list[Barrier]:
    """One thread arrives for its block, and before any of them can wait."""
    held = [it for it in parties if it.wait and it.wait.kind == "grid"]
    arrived = {it.block for it in held}
    if len(arrived) in (0, blocks):
        return []
    absent = [it for it in parties if it.block not in arrived]
    moving = any(it.wait is None for it in absent)
    barrier = Barrier(
        kind="grid", number=None, address=None, name=None,
        block=list(min(arrived, key=lambda block: block[::-1])), blocks=len(arrived),
        waiting=sum(it.threads for it in held),
        exited=blocks * block_threads - sum(it.threads for it in parties),
        expected=blocks * block_threads, pending=None, bytes=None, phase=None, word=None,
        groups=sorted({it.group for it in held}), waits_for=sorted({it.group for it in absent}),
        cause="running" if moving else "barriers" if absent else "nobody",
    )  # fmt: skip
    return [barrier]


def _rank(barrier: Barrier) -> tuple[int, bool]:
    """Of one kind of cause, an mbarrier that is stuck half way is the likeliest to be at fault."""
    begun = barrier["pending"] not in (None, barrier["expected"]) or bool(barrier["bytes"])
    return get_args(Cause).index(barrier["cause"]), not begun


def _key(party: Party) -> _Key | None:
    wait = party.wait
    block = None if wait and wait.kind == "cluster" else party.block
    return wait and (block, wait.number, wait.address, wait.members)


def _could_arrive(party: Party, wait: Wait, block: Dim3 | None) -> bool:
    if wait.kind == "mbarrier":  # Any block of the cluster can reach it.
        return bool(party.ahead() & ANY_MBARRIER)
    if block not in (None, party.block):
        return False
    if wait.members:
        return bool(party.members & wait.members)
    return wait.kind != "named" or bool(party.ahead() >> (wait.number or 0) & 1)


class _Cluster:
    def __init__(self, parties: list[Party], block_threads: int, blocks: int) -> None:
        self._parties, self._block_threads, self._blocks = parties, block_threads, blocks
        self._held: dict[_Key, list[Party]] = defaultdict(list)
        self._waits: dict[_Key, Wait] = {}
        for party in parties:
            if party.wait and (key := _key(party)):
                self._held[key].append(party)
                self._waits[key] = party.wait
        self._absent: dict[_Key, list[Party]] = {}
        for key, wait in self._waits.items():
            if wait.kind == "grid":  # What it waits for is outside the cluster.
                self._absent[key] = []
                continue
            absent = [it for it in parties if _key(it) != key and _could_arrive(it, wait, key[0])]
            # One that counts every live thread, and has them all, is letting them go.
            if absent or wait.kind in ("named", "mbarrier"):
                self._absent[key] = absent

    def barriers(self) -> list[Barrier]:
        return [self._describe(key) for key in self._absent if self._waits[key].kind != "grid"]

    def _next(self, key: _Key) -> set[_Key | None]:
        """Return the barriers that hold those whom it waits for, and None if any can move."""
        return {it if it in self._absent else None for it in map(_key, self._absent[key])}

    def _behind(self, key: _Key) -> set[_Key | None]:
        found: set[_Key | None] = set()
        pending = self._next(key)
        while pending:
            found.add(other := pending.pop())
            pending |= self._next(other) - found if other else set()
        return found

    def _cause(self, key: _Key) -> Cause:
        if not self._absent[key]:
            return "nobody"
        if None in self._next(key):
            return "running"
        closed = all(other and key in self._behind(other) for other in self._behind(key))
        return "deadlock" if closed else "barriers"

    def _describe(self, key: _Key) -> Barrier:
        wait, held, block = self._waits[key], self._held[key], key[0]
        blocks = 1 if block else self._blocks
        live = sum(it.threads for it in self._parties if block in (None, it.block))
        expected = live if wait.kind in ("block", "cluster") else wait.expected
        if wait.members:
            expected = sum(
                (it.members & wait.members).bit_count() for it in (*held, *self._absent[key])
            )
        return Barrier(
            kind=wait.kind, number=wait.number, address=wait.address, name=None,
            block=list(held[0].block), blocks=blocks,
            waiting=sum(party.threads for party in held),
            exited=blocks * self._block_threads - live,
            expected=expected,
            pending=wait.pending, bytes=wait.bytes, phase=wait.phase, word=wait.word,
            groups=sorted({party.group for party in held}),
            waits_for=sorted({party.group for party in self._absent[key]}),
            cause=self._cause(key),
        )  # fmt: skip
