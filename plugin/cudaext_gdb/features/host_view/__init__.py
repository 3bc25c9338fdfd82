"""Device memory and device variables, as a host frame sees them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.commands import interpreter
from cudaext_gdb.gdbx.output import guarded
from cudaext_gdb.gdbx.printers import NAME

if TYPE_CHECKING:
    from cudaext_gdb.features.host_view.view import HostView

#: The commands that read memory, and how much behind each pointer is fetched for them.
_NEAR, _WHOLE = 64 << 10, 64 << 20
_COPIERS = ("dump", "dump binary", "append", "append binary")
_READERS = (
    *((name, _NEAR) for name in ("print", "output", "call", "x", "printf")),
    *((f"{verb} {kind}", _WHOLE) for verb in _COPIERS for kind in ("memory", "value")),
    ("find", _WHOLE),
)


class _Door:
    """It is also the pretty-printer. The view is made when a host frame first needs it."""

    name = NAME
    enabled = True

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._view: HostView | None = None

    def _wanted(self) -> HostView | None:
        registry = self._registry
        if not registry.knows_cuda or registry.busy or registry.is_gpu(gdb.selected_inferior()):
            return None
        if self._view is None:
            from cudaext_gdb.features.host_view.view import HostView

            self._view = HostView(registry)
        return self._view

    def __call__(self, value: gdb.Value) -> Any:
        view = self._wanted()
        return view and view.printer_for(value)

    def before(self, reach: int) -> None:
        if self._view:
            self._view.put_back()  # After a command that has failed.
        if view := self._wanted():
            view.before_command(reach)

    def after(self) -> None:
        if self._view:
            self._view.after_command()

    def on_stop(self, *_: object) -> None:
        if self._registry.any_live and self._view is None:
            from cudaext_gdb.features.host_view.view import HostView

            self._view = HostView(self._registry)
        if self._view:
            self._view.serve_front_end(_NEAR)

    def forget(self, *_: object) -> None:
        if self._view:
            self._view.forget()

    def on_write(self, event: gdb.MemoryChangedEvent) -> None:
        if view := self._wanted():
            view.on_write(int(event.address), event.length)
        elif self._view:  # A write on the GPU.
            self._view.forget_contents()


def register(registry: Registry) -> None:
    door = _Door(registry)

    def on_cuda() -> None:
        if interpreter():
            registry.on_host_stop.append(door.on_stop)
            registry.on_gpu_stop.append(door.on_stop)
        for command, reach in _READERS:
            registry.hooks.before(command, guarded(functools.partial(door.before, reach)))
            registry.hooks.after(command, door.after)

    registry.on_cuda.append(on_cuda)
    registry.on_resume.append(door.forget)
    registry.on_end.append(door.forget)
    gdb.pretty_printers.append(door)
    gdb.events.inferior_call.connect(guarded(lambda _: None if registry.busy else door.forget()))
    gdb.events.memory_changed.connect(guarded(door.on_write))
