"""Before gdb 15, `frame function NAME` crashes gdb once there is a second inferior.

tests/gdb/test_habits.py uses it.
"""

import gdb

from cudaext.placement.linespec import last_identifier
from cudaext_gdb.gdbx.commands import gdb_major
from cudaext_gdb.gdbx.define import Command
from cudaext_gdb.gdbx.selection import frames


def _replace(prefix: str) -> None:
    def body(name: str) -> None:
        """Take the innermost stack frame of the function NAME."""
        if not name:
            raise gdb.GdbError("Missing function name argument")
        for frame in frames():
            own = frame.name() or ""
            if own == name.strip("'") or last_identifier(own) == name:
                return gdb.execute(f"{prefix} level {frame.level()}")
        raise gdb.GdbError(f'No frame for function "{name}".')

    Command(f"{prefix} function", body, gdb.COMPLETE_LOCATION)


def install() -> None:
    if gdb_major() < 15:
        for prefix in ("frame", "select-frame", "info frame"):
            _replace(prefix)
