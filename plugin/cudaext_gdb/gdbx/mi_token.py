"""Keeps gdb 14 to 16 from crashing when we resume the program, or connect, under `mi-async`.

After either, gdb writes `^running` for the next thread that starts, unless the front end's last
command has written one. The record carries the token of the MI command in progress, and between
commands those versions leave that pointer uninitialised. So we supply a command (test_mi.py).
"""

import gdb

from cudaext_gdb.gdbx.commands import gdb_major, interpreter
from cudaext_gdb.gdbx.quoting import quoted


def execute(command: str) -> None:
    """Run a command that resumes the program, from an event or a hook."""
    if name := _exposed_interpreter():
        wrapped = f"-interpreter-exec console {quoted(command)}"
        command = f"interpreter-exec {name} {quoted(wrapped)}"
    gdb.execute(command)


def forget_resume() -> None:
    """Call after connecting, before the threads appear. Any MI command cancels the record."""
    if _exposed_interpreter():
        execute("echo")


def _exposed_interpreter() -> str | None:
    """Return the name that gdb's MI was started by, if it needs this. Each name is an instance."""
    return interpreter() if gdb.parameter("mi-async") and 14 <= gdb_major() <= 16 else None
