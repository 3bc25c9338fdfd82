"""`$gpu`, `cuda stats` and `cuda save`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession


def _gpu(session: GpuSession, pointer: gdb.Value, count: gdb.Value) -> gdb.Value:
    """Return a copy of COUNT elements of device memory, as an array.
    Usage: $gpu(PTR, COUNT)
    It works in host frames too, as in "print $gpu(d_x + 100, 8)"."""
    from cudaext_gdb.core.device_memory import DeviceArray

    return DeviceArray(session, pointer, count).value()


def _stats(session: GpuSession, argument: str) -> None:
    """Summarise an array in device memory: minimum, maximum, mean, and the first NaN and Inf.
    Usage: cuda stats PTR COUNT
    PTR points to integers or floats of any size; a cast chooses another type.
    Put COUNT in parentheses if it has spaces."""
    from cudaext_gdb.features.arrays import commands

    commands.stats(session, argument)


def _save(session: GpuSession, argument: str) -> None:
    """Write an array in device memory to a file that numpy.load opens.
    Usage: cuda save PTR COUNT FILE.npy
    PTR and COUNT are those of "cuda stats". A pointer to rows, such as "(float(*)[64])p", gives
    a matrix. Floats that NumPy lacks are saved as float32."""
    from cudaext_gdb.features.arrays import commands

    commands.save(session, argument)


def register(registry: Registry) -> None:
    registry.function("gpu", 2, _gpu)
    registry.command("cuda stats", _stats, gdb.COMPLETE_EXPRESSION)
    registry.command("cuda save", _save, gdb.COMPLETE_EXPRESSION)
