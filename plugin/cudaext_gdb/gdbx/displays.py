"""Keeps the user's `display`s, which gdb would lose in two ways (test_habits.py).

`file` and `remove-symbol-file` delete them all. And a stop in another inferior, where the names
mean nothing, disables one for good.
"""

import re

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.quoting import one_line


def listed() -> dict[int, tuple[bool, str]]:
    """Return whether each is enabled, and its format and expression."""
    rows = re.findall(r"^(\d+): +([yn]) +(.*?)(?: \(cannot be .*\))?$", run("info display"), re.M)
    return {int(number): (enabled == "y", shown) for number, enabled, shown in rows}


class Displays:
    def __init__(self) -> None:
        self._lost: list[tuple[bool, str]] = []
        self._enabled_at_resume: set[int] = set()

    def before_resume(self) -> None:
        self._enabled_at_resume = {number for number, (enabled, _) in listed().items() if enabled}

    def before_symbols_go(self) -> None:
        self._lost.extend(listed().values())

    def restore(self) -> None:
        """Make each lost one again, at the first stop where its expression has a meaning."""
        for enabled, shown in list(self._lost):
            try:
                gdb.execute("display " + one_line(shown), from_tty=True, to_string=not enabled)
            except gdb.error:
                continue
            if not enabled:
                run(f"disable display {max(listed())}")
            self._lost.remove((enabled, shown))

    def note_disabled(self) -> None:
        for number, (enabled, shown) in listed().items():
            if not enabled and number in self._enabled_at_resume:
                run(f"undisplay {number}")
                self._lost.append((True, shown))
