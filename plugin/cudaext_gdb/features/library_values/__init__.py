"""Prints the types of CUDA's libraries as what they stand for, and not as their members."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx import printers
from cudaext_gdb.gdbx.output import EXPECTED


class _Printer:
    name = printers.NAME
    enabled = True

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __call__(self, value: gdb.Value) -> printers.Text | None:
        if (
            not self._registry.knows_cuda
            or value.type.strip_typedefs().code != gdb.TYPE_CODE_STRUCT
        ):
            return None
        from cudaext_gdb.features.library_values import kinds

        try:
            printer = kinds.printer_for(self._registry.current(), value)
        except (*EXPECTED, StopIteration):  # gdb says best what is wrong with it.
            return None
        return None if printer and printers.wanted_by_another(value) else printer


def register(registry: Registry) -> None:
    # After host_view's, which knows where a host frame's value really is.
    gdb.pretty_printers.append(_Printer(registry))
