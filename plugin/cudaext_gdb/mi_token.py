"""Keeps gdb 14 to 16 from crashing when we resume the program, or connect, under `mi-async`.

After either, gdb writes `^running` for the next thread that starts, unless the front end's last
command has written one. The record carries the token of the MI command in progress, and between
commands those versions leave that pointer uninitialised. So we supply a command.
"""

import re

import gdb

from cudaext_gdb.guest import gdb_major, quoted


def execute(command: str) -> None:
    """Run a command that resumes the program, from an event or a hook."""
    if interpreter := _exposed_interpreter():
        wrapped = f"-interpreter-exec console {quoted(command)}"
        command = f"interpreter-exec {interpreter} {quoted(wrapped)}"
    gdb.execute(command)


def forget_resume() -> None:
    """Call after connecting, before the threads appear. Any MI command cancels the record."""
    if _exposed_interpreter():
        execute("echo")


def _exposed_interpreter() -> str | None:
    """Return the name that gdb's MI was started by, if it needs this. Each name is an instance."""
    if not gdb.parameter("mi-async") or not 14 <= gdb_major() <= 16:
        return None
    with open("/proc/self/cmdline", "rb") as arguments:
        option = re.search(rb"\0--?(?:i|inte\w*|ui)[=\0](mi\d?)\0", arguments.read())
    return option[1].decode() if option else None
