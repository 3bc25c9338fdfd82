"""Commands, a function and printers for device memory."""

from typing import Any

import gdb

from cudaext_gdb.command import command
from cudaext_gdb.function import function
from cudaext_gdb.guest import guarded
from cudaext_gdb.session import current


@function("gpu", 2)
def gpu(pointer: gdb.Value, count: gdb.Value) -> gdb.Value:
    """Return a copy of COUNT elements of device memory, as an array.
    Usage: $gpu(PTR, COUNT)
    It works in host frames too, as in "print $gpu(d_x + 100, 8)"."""
    from cudaext_gdb import device_memory

    return device_memory.DeviceArray(pointer, count).value()


@command("cuda stats", gdb.COMPLETE_EXPRESSION)
def cuda_stats(argument: str) -> None:
    """Summarise an array in device memory: minimum, maximum, mean, and the first NaN and Inf.
    Usage: cuda stats PTR COUNT
    PTR points to integers, doubles, floats, halves or bfloat16s; a cast chooses another type.
    Put COUNT in parentheses if it has spaces."""
    from cudaext_gdb import device_memory

    device_memory.stats(argument)


@command("cuda save", gdb.COMPLETE_EXPRESSION)
def cuda_save(argument: str) -> None:
    """Write an array in device memory to a file that numpy.load opens.
    Usage: cuda save PTR COUNT FILE.npy
    PTR and COUNT are those of "cuda stats". A pointer to rows, such as "(float(*)[64])p", gives
    a matrix. bfloat16 is saved as float32."""
    from cudaext_gdb import device_memory

    device_memory.save(argument)


class _Printers:
    name = "cudaext"
    enabled = True

    def __call__(self, value: gdb.Value) -> Any:
        if current.host is None and "device_vector<" not in (
            value.type.strip_typedefs().name or ""
        ):
            return None
        from cudaext_gdb import printers

        return printers.choose(value)


@guarded
def _on_memory_changed(event: gdb.MemoryChangedEvent) -> None:
    if current.host is not None:
        from cudaext_gdb import printers

        printers.undo_write(int(event.address), event.length)


gdb.pretty_printers.append(_Printers())
gdb.events.memory_changed.connect(_on_memory_changed)
