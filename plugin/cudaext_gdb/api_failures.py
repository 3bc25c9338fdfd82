"""`set cuda api-failures`: failing CUDA calls."""

import os
import re

import gdb

from cudaext_gdb import launch_stubs, process, settings
from cudaext_gdb.guest import frames, select_inferior, selection_kept, warn
from cudaext_gdb.session import current

_PREFIX = "cudbgReportedDriverApiError"
_SUPPRESS_NOT_READY = 1
_CUDA_FUNCTION = re.compile(
    r"(__)?cu(da)?[A-Z]|libcudart_static|__device_stub_|__wrapper__device|__cudart"
)

_hooks: list[process.Hook] = []
_said: set[str] = set()
_failure: tuple[str, str] | None = None


def update() -> None:
    process.remove(_hooks)
    _said.clear()
    host, libcuda = current.host, current.libcuda
    if settings.api_failures.value == "hide" or current.state != "live" or not host or not libcuda:
        return
    libcuda.write("cudbgReportDriverApiErrorFlags", _SUPPRESS_NOT_READY)
    with selection_kept():
        select_inferior(host)
        _hooks.append(process.Hook(libcuda.address("cudbgReportDriverApiError"), _on_failure))


def _on_failure() -> bool:
    global _failure
    libcuda = current.libcuda
    if libcuda is None:
        return False

    def text(name: str) -> str:
        address = libcuda.read(f"{_PREFIX}{name}Addr", 8)
        return os.fsdecode(process.read_string(libcuda.pid, address, 4096) or b"")

    function, code = text("FuncName"), libcuda.read(_PREFIX + "Code", 8)
    message = f"{function} failed with {text('Name') or 'error'} ({code})"
    message += f": {text('String')}." if text("String") else "."
    if settings.api_failures.value == "stop":
        _failure = function, message
        return True
    if message not in _said:
        _said.add(message)
        warn(message)
    return False


def present() -> None:
    """After a stop for a failure, select the code that made the call."""
    global _failure
    if _failure is None:
        return
    (function, message), _failure = _failure, None
    warn(message)
    space = gdb.selected_inferior().progspace
    for frame in frames():
        library = os.path.basename(space.solib_name(frame.pc()) or "")
        name = frame.name() or ""
        ours = library.startswith(("libcuda.", "libcudart.", "libcudadebugger."))
        unnamed = not name and not library  # A static runtime's own functions.
        stub = launch_stubs.in_cuda_file(frame.pc()) and launch_stubs.is_kernel_stub(frame.pc())
        if not (
            ours
            or stub
            or unnamed
            or name == function
            or _CUDA_FUNCTION.match(name)
            and not _is_users(frame)
        ):
            frame.select()
            break
    gdb.execute("frame")


def _is_users(frame: gdb.Frame) -> bool:
    source = frame.find_sal().symtab
    return source is not None and not re.search(
        r"/(cuda_runtime\w*|\w+_functions)\.h$|\.stub\.c$", source.filename
    )


settings.api_failures.listeners.append(update)
