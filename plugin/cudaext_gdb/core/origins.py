"""Where a GPU module came from, as far as the host's files show it."""

import contextlib
import mmap
import os

from cudaext import _native
from cudaext_gdb.core import process
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.commands import yield_to_ctrl_c

#: In larger files, only the export table is searched.
_LARGEST_SEARCHED = 64 << 20


def files_with_gpu_code(pid: int) -> list[str]:
    """Return the executable and the libraries of a process that nvcc has put GPU code in."""
    found = []
    for path in dict.fromkeys(library.path for library in process.libraries(pid, "")):
        with contextlib.suppress(_native.Error, OSError):
            if not path.startswith("/dev/") and os.path.isfile(path):
                found += [path] * _native.embeds_gpu_code(path)
    return found


def _launched_by(path: str, kernels: set[str]) -> set[str]:
    """Return those of `kernels`, by linkage name, that have a launch stub in the file."""
    found = set(_native.exported_symbols(path, kernels))
    if os.path.getsize(path) <= _LARGEST_SEARCHED:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
            for name in kernels - found:
                yield_to_ctrl_c()
                mangled = name if name.startswith("_Z") else f"_Z{len(name)}{name}"
                if text.find(os.fsencode("__device_stub_" + mangled)) >= 0:
                    found.add(name)
    return found


def of(session: GpuSession, modules: list[_native.Module]) -> dict[int, str]:
    """Map module ids to "driver", "JIT or file", or a host file. Leave out those in doubt."""
    origins = {module.id: "driver" for module in modules if module.system}
    if session.process is None:
        return origins
    files = files_with_gpu_code(session.process.pid)
    if not files:
        return {module.id: origins.get(module.id, "JIT or file") for module in modules}
    samples = {
        module.id: next(
            (f.linkage_name for f in session.engine.functions(module.id) if f.kernel), ""
        )
        for module in modules
        if not module.system
    }
    launchers = {path: _launched_by(path, set(samples.values()) - {""}) for path in files}
    for module, kernel in samples.items():
        if len(paths := [path for path in files if kernel in launchers[path]]) == 1:
            origins[module] = os.path.basename(paths[0])
    return origins
