"""gdb's Python hears nothing of `dprintf`. This gives each one the face of a gdb.Breakpoint."""

import re
from collections.abc import Callable

import gdb

from cudaext_gdb.gdbx.commands import run

_ROWS = re.compile(r"^(\d+) +dprintf +\w+ +([yn])(.*(?:\n(?!\d+ ).*)*)", re.MULTILINE)
_LOCATION = re.compile(r"^(?:(\d+\.\d+) +(\S+))? +(0x[0-9a-f]{16})(.*)", re.MULTILINE)
_SAVED = re.compile(r'^(?:with .*? -- )?dprintf (.*?) *, *"', re.MULTILINE)


class Location:
    def __init__(self, owner: "Dprintf", name: str, state: str, address: str, rest: str) -> None:
        self._owner, self._name = owner, name or f"{owner.number}.1"
        self._enabled = not state.startswith(("n", "N"))
        self.address = int(address, 16)
        source, inferior = re.search(r" at (.+):(\d+)", rest), re.search(r" inf (\d+)$", rest)
        self.fullname = source[1] if source else None
        self.source = (source[1], int(source[2])) if source else None
        self.thread_groups = [int(inferior[1]) if inferior else gdb.selected_inferior().num]

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, on: bool) -> None:
        run(f"{'enable' if on else 'disable'} {self._name}")
        self._enabled = on
        self._owner.parked = not on and len(self._owner.locations) == 1


class Dprintf:
    type = gdb.BP_BREAKPOINT
    condition = None
    visible = True
    #: Its presence has every thread that arrives reported, as for a Python breakpoint.
    stop = None

    def __init__(self, number: int, location: str) -> None:
        self.number, self.location = number, location
        #: gdb cannot disable a sole location but by disabling the whole, until it gains another.
        self.parked = False
        self.deleted = False

    def update(self, enabled: bool, rows: str) -> None:
        self.pending = "<PENDING>" in rows
        hits = re.search(r"already hit (\d+) time", rows)
        self.hit_count = int(hits[1]) if hits else 0
        self.locations = [Location(self, *row) for row in _LOCATION.findall(rows)]
        self.enabled = enabled or self.parked
        if self.parked and (enabled or len(self.locations) > 1):
            run(f"enable {self.number}")
            self.parked = False

    def is_valid(self) -> bool:
        return not self.deleted


class Dprintfs:
    """`saved` gives the text that `save breakpoints` writes, which alone has locations as typed."""

    def __init__(self, saved: Callable[[], str]) -> None:
        self._saved = saved
        self._seen: dict[int, Dprintf] = {}
        self._newest = 0

    def any(self) -> bool:
        return bool(self._seen)

    def all_now(self) -> list[Dprintf]:
        """A listing changes `$_` and `x`'s next address, so there is none without a reason."""
        newest = int(gdb.convenience_variable("bpnum") or 0)
        others = {it.number for it in gdb.breakpoints()}
        if self._seen or not others.issuperset(range(self._newest + 1, newest + 1)):
            self._read()
        self._newest = newest
        return list(self._seen.values())

    def _read(self) -> None:
        rows = _ROWS.findall(run("info breakpoints"))
        if rows:  # Only then, since front ends are told of every setting that changes.
            plainly = "with filename-display absolute -- with print address on -- "
            rows = _ROWS.findall(run(plainly + "info breakpoints"))
        numbers = [int(number) for number, _, _ in rows]
        for gone in self._seen.keys() - set(numbers):
            self._seen.pop(gone).deleted = True
        if set(numbers) - self._seen.keys():
            for number, location in zip(numbers, _SAVED.findall(self._saved()), strict=False):
                self._seen.setdefault(number, Dprintf(number, location))
        for number, enabled, text in rows:
            self._seen[int(number)].update(enabled == "y", text)
