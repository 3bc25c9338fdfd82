"""`set cuda api-failures`: failing CUDA calls."""

import os
import re

import gdb

from cudaext.text import decoded
from cudaext_gdb.core import launch_stubs, process
from cudaext_gdb.core.process import Library
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import hidden
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import warn
from cudaext_gdb.gdbx.selection import frames, select_inferior, selection_kept

_PREFIX = "cudbgReportedDriverApiError"
_SUPPRESS_NOT_READY = 1
_CUDA_FUNCTION = re.compile(
    r"(__)?cu(da)?[A-Z]|libcudart_static|__device_stub_|__wrapper__device|__cudart"
)


class _Failures:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._hooks: dict[GpuSession, list[hidden.Hook]] = {}
        self._said: set[str] = set()
        self._stopped_for: tuple[str, str] | None = None

    def remove(self, session: GpuSession) -> None:
        hidden.remove(self._hooks.pop(session, []))

    def update(self, session: GpuSession) -> None:
        self.remove(session)
        self._said.clear()
        host = session.process if session.state == "live" else None
        if self._registry.settings.api_failures.value == "hide" or not host or not host.libcuda:
            return
        libcuda = host.libcuda
        libcuda.write("cudbgReportDriverApiErrorFlags", _SUPPRESS_NOT_READY)
        with selection_kept():
            select_inferior(host.inferior)
            action = self._registry.in_flight(lambda: self._on_failure(libcuda))
            self._hooks[session] = [
                hidden.Hook(libcuda.address("cudbgReportDriverApiError"), action)
            ]

    def update_all(self) -> None:
        for session in self._registry.sessions:
            self.update(session)

    def _on_failure(self, libcuda: Library) -> bool:
        def text(name: str) -> str:
            address = libcuda.read(f"{_PREFIX}{name}Addr", 8)
            return decoded(process.read_string(libcuda.pid, address, 4096) or b"")

        function, code = text("FuncName"), libcuda.read(_PREFIX + "Code", 8)
        message = f"{function} failed with {text('Name') or 'error'} ({code})"
        message += f": {text('String')}." if text("String") else "."
        if self._registry.settings.api_failures.value == "stop":
            self._stopped_for = function, message
            return True
        if message not in self._said:
            self._said.add(message)
            warn(message)
        return False

    def present(self, _: GpuSession) -> None:
        if self._stopped_for is not None:
            (function, message), self._stopped_for = self._stopped_for, None
            warn(message)
            _select_caller(function)


def _select_caller(function: str) -> None:
    space = gdb.selected_inferior().progspace
    for frame in frames():
        library = os.path.basename(text_of(space, "solib_name", frame.pc()))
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
        r"/(cuda_runtime\w*|\w+_functions)\.h$|\.stub\.c$", text_of(source, "filename")
    )


def register(registry: Registry) -> None:
    failures = _Failures(registry)
    registry.settings.api_failures.listeners.append(failures.update_all)
    registry.on_begin.append(failures.update)
    registry.on_end.append(failures.remove)
    registry.on_host_stop.append(failures.present)
