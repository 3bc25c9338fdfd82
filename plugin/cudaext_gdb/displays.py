"""Keeps the user's `display`s, which gdb would lose in two ways.

remove-symbol-file deletes them all. And a stop in the other inferior, where the names mean nothing,
disables one for good.
"""

import re

import gdb

from cudaext_gdb.guest import run

#: Whether each was enabled, and its format and expression.
_lost: list[tuple[bool, str]] = []
_enabled_at_resume: set[int] = set()


def _listed() -> dict[int, tuple[bool, str]]:
    rows = re.findall(r"^(\d+): +([yn]) +(.*?)(?: \(cannot be .*\))?$", run("info display"), re.M)
    return {int(number): (enabled == "y", shown) for number, enabled, shown in rows}


def before_resume() -> None:
    _enabled_at_resume.clear()
    _enabled_at_resume.update(number for number, (enabled, _) in _listed().items() if enabled)


def before_symbols_go() -> None:
    _lost.extend(_listed().values())


def restore() -> None:
    """Make each lost one again, at the first stop where its expression has a meaning."""
    for enabled, shown in list(_lost):
        try:
            gdb.execute("display " + shown, from_tty=True, to_string=not enabled)
        except gdb.error:
            continue
        if not enabled:
            run(f"disable display {max(_listed())}")
        _lost.remove((enabled, shown))


def note_disabled() -> None:
    for number, (enabled, shown) in _listed().items():
        if not enabled and number in _enabled_at_resume:
            run(f"undisplay {number}")
            _lost.append((True, shown))
