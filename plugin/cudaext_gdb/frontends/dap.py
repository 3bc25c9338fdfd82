"""What gdb's DAP server must be told of the GPU inferiors."""

import gdb

from cudaext import _native
from cudaext_gdb.core import focus
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx import dap


class _Gpus:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def is_busy(self) -> bool:
        return bool(self._registry.busy)

    def threads(self) -> list[gdb.InferiorThread]:
        return [
            thread
            for inferior in gdb.inferiors()
            for thread in inferior.threads()
            if self.is_program(inferior) or thread.ptid[1] == _native.FOCUS_THREAD
        ]

    def is_program(self, inferior: gdb.Inferior) -> bool:
        return not self._registry.is_gpu(inferior)

    def shows_own_stop(self) -> bool:
        return self._registry.current().state == "dump"

    def position(self) -> str | None:
        session = self._registry.current()
        stopped = session.active and all(thread.is_stopped() for thread in self.threads())
        return str(focus.position(session)) if stopped else None


def install(registry: Registry) -> None:
    dap.install(_Gpus(registry))
