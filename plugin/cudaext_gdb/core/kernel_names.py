"""The names of a program's kernels, for completion and for suggestions."""

import gdb

from cudaext import _native
from cudaext_gdb.core import process
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.names import text_of


def loaded(session: GpuSession) -> list[str]:
    modules = [it for it in session.engine.modules() if not it.system] if session.active else []
    return [
        it.name for module in modules for it in session.engine.functions(module.id) if it.kernel
    ]


def known(session: GpuSession) -> list[str]:
    """Return the kernels of loaded modules, and those that the host's code can launch."""
    names = loaded(session)
    # Searching every library of a framework would take seconds.
    if process.embeds_gpu_code(text_of(gdb.selected_inferior().progspace, "filename")):
        stubs = queries.functions_starting("__device_stub__Z")
        names += [_native.plain_name("_Z" + stub) for stub in stubs]
    return names
