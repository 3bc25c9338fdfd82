"""Each inferior has its own program, arguments and connection. The user means the host's."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.selection import (
    first_inferior,
    select_frame,
    select_inferior,
    stopped_thread,
)

_FILES = ("file", "exec-file", "core-file")
_ASIDES = (
    "set args", "set environment", "unset environment", "set cwd", "set inferior-tty",
    "show args", "show environment", "show cwd", "show inferior-tty",
    "add-inferior", "clone-inferior",
)  # fmt: skip


class _Detour:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._left: tuple[gdb.InferiorThread, int] | None = None
        self._installed = False

    def install(self, _: object) -> None:
        if self._registry.gpus and not self._installed:
            self._installed = True
            with self._registry.hooks.together():
                for command in (*_FILES, *_ASIDES):
                    self._registry.hooks.before(command, self._leave)
                for command in _ASIDES:
                    self._registry.hooks.after(command, self._come_back)

    def _leave(self) -> None:
        self._left = None
        registry, inferior = self._registry, gdb.selected_inferior()
        if registry.busy or not registry.is_gpu(inferior):
            return
        if thread := stopped_thread():
            self._left = thread, gdb.selected_frame().level()
        home = (session := registry.owner(inferior)) and session.home
        select_inferior(home if home and home.is_valid() else first_inferior())

    def _come_back(self) -> None:
        if self._left is not None:
            thread, level = self._left
            thread.switch()
            select_frame(level)


def register(registry: Registry) -> None:
    registry.on_begin.append(_Detour(registry).install)
