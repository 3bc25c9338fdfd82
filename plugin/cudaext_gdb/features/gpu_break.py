"""`cuda break`."""

import gdb

from cudaext.placement import linespec
from cudaext_gdb.core import breakpoints, kernel_names
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say


def register(registry: Registry) -> None:
    def cuda_break(_: GpuSession, argument: str) -> None:
        """Set a breakpoint on the GPU alone, pending until its code is loaded.
        Usage: cuda break LOCATION [if CONDITION]
        LOCATION is anything that "break" takes, or KERNEL+OFFSET. CONDITION is checked when the
        code is loaded."""
        location, condition = linespec.split_condition(argument)
        if not location or "\n" in argument or condition == "":
            raise gdb.GdbError("Usage: cuda break LOCATION [if CONDITION]")
        made = breakpoints.create_on_gpu(registry, location, condition)
        places = sum(made.sites.values())
        state = f"at {places} GPU location{'s' * (places > 1)}" if places else "pending on the GPU"
        say(f"Breakpoint {made.breakpoint.number} ({location}) {state}.")

    registry.command(
        "cuda break",
        cuda_break,
        lambda: kernel_names.known(registry.current()),
        gdb.COMPLETE_LOCATION,
    )
