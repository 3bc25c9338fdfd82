"""Before gdb 15, `frame function NAME` crashes gdb once there is a second inferior."""

import gdb

from cudaext.placement.linespec import last_identifier
from cudaext_gdb.command import command
from cudaext_gdb.guest import frames, gdb_major


def _replace(prefix: str) -> None:
    @command(f"{prefix} function", gdb.COMPLETE_LOCATION)
    def body(name: str) -> None:
        """Take the innermost stack frame of the function NAME."""
        if not name:
            raise gdb.GdbError("Missing function name argument")
        for frame in frames():
            own = frame.name() or ""
            if own == name.strip("'") or last_identifier(own) == name:
                return gdb.execute(f"{prefix} level {frame.level()}")
        raise gdb.GdbError(f'No frame for function "{name}".')


def install() -> None:
    if gdb_major() < 15:
        for prefix in ("frame", "select-frame", "info frame"):
            _replace(prefix)
