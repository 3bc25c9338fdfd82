"""Opens a GPU core dump as the selected inferior's session."""

import os

import gdb

from cudaext import _native, inputs
from cudaext_gdb.core import gpu_inferior, lifecycle, symbols
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.commands import yield_to_ctrl_c
from cudaext_gdb.gdbx.output import as_gdb_errors
from cudaext_gdb.gdbx.selection import first_inferior, select_inferior

#: No process has this id, so no front end can signal one by mistake.
_PID = 2**22 + 1


def open_dump(registry: Registry, path: str) -> GpuSession:
    """It takes the place of that inferior's last dump."""
    session = registry.claim(gdb.selected_inferior(), for_dump=True)
    if session.process is not None:
        raise gdb.GdbError(
            'A CUDA program is being debugged. "kill" or "detach" it first, or open the dump in '
            'another inferior ("add-inferior").'
        )
    try:
        with (
            inputs.opened(path, yield_to_ctrl_c) as file,
            file.dump_path(registry.scratch.path) as plain,
        ):
            # Not sooner: a slip of the finger should not cost the dump that is open.
            lifecycle.finish(registry, session)
            if registry.is_gpu(gdb.selected_inferior()):
                select_inferior(first_inferior())
            session.forget_run()
            session.engine.open_dump(plain)
            session.dump_status = os.stat(plain)
    except (_native.Error, inputs.InputError) as error:
        with as_gdb_errors():
            raise ValueError(f'Cannot open GPU core dump "{path}": {error}') from None
    with as_gdb_errors():
        registry.note_cuda()
        gpu_inferior.attach(registry, session, _PID, False)
        session.state, session.dump_path = "dump", path
        session.configure()
        symbols.sync(session)
        session.gpu_thread().switch()
        registry.on_begin(session)
    return session
