"""`info cuda managed`."""

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import refuse_arguments
from cudaext_gdb.gdbx.output import say


def _managed(session: GpuSession, argument: str) -> None:
    """List the __managed__ variables of the loaded modules.
    "print" shows their values, in host and GPU frames."""
    from cudaext import table

    refuse_arguments("info cuda managed", argument)
    found = sorted(session.require().managed_variables(), key=lambda it: (it.device, it.name))
    rows = [(str(it.device), f"{it.address:#018x}", str(it.size), it.name) for it in found]
    lines = table.lines(("Dev", "Address", "Bytes", "Name"), rows)
    say("\n".join(lines) if rows else "No loaded module has a __managed__ variable.")


def register(registry: Registry) -> None:
    registry.command("info cuda managed", _managed)
