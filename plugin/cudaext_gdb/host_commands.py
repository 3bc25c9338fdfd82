"""Each inferior has its own program, arguments and environment. The user means the host's."""

import gdb

from cudaext_gdb.guest import define_hook, first_inferior, select_frame, select_inferior
from cudaext_gdb.session import current

_FILES = ("file", "exec-file", "core-file")
_SETTINGS = (
    "set args", "set environment", "unset environment", "set cwd", "set inferior-tty",
    "show args", "show environment", "show cwd", "show inferior-tty",
)  # fmt: skip

_left: tuple[gdb.InferiorThread, int] | None = None


def install() -> None:
    for command in _FILES:
        define_hook(f"hook-{command}", "host_commands.before")
    for verb, name in map(str.split, _SETTINGS):
        define_hook(f"{verb} hook-{name}", "host_commands.before")
        define_hook(f"{verb} hookpost-{name}", "host_commands.after")


def before() -> None:
    global _left
    _left = None
    if current.busy or gdb.selected_inferior() != current.gpu:
        return
    if (thread := gdb.selected_thread()) is not None and thread.is_stopped():
        _left = thread, gdb.selected_frame().level()
    select_inferior(current.host or first_inferior())


def after() -> None:
    if _left is not None:
        thread, level = _left
        thread.switch()
        select_frame(level)
