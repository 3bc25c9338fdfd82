"""`set debug cuda`."""

import os
import sys

import gdb

from cudaext import _native
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.output import say
from cudaext_gdb.gdbx.parameters import Setting
from cudaext_gdb.gdbx.quoting import path_argument


def register(registry: Registry) -> None:
    switch = Setting(
        "debug cuda", gdb.PARAM_BOOLEAN, False,
        """whether cudaext writes a trace for a bug report.
        It has gdb's packets, the driver's calls and each change of state, with their times.
        Packets hold values from the program. "set cuda debug-file" names the file.""",
    )  # fmt: skip
    file = Setting(
        "cuda debug-file", gdb.PARAM_STRING_NOESCAPE, f"cudaext-debug-{os.getpid()}.log",
        """the file that "set debug cuda on" appends to.""",
    )  # fmt: skip

    def update() -> None:
        path = os.path.abspath(path_argument(file.value)) if switch.value else ""
        if path == registry.trace_file:
            return
        try:
            _native.trace_to(path)
        except _native.Error:
            switch.value, path = False, ""
            _native.trace_to(path)
            raise
        finally:
            registry.trace_file = path
            registry.configure()
        if path:
            python, system = sys.version.split()[0], os.uname()
            _native.trace("versions", f"gdb {gdb.VERSION}, Python {python}, Linux {system.release}")
            say(f"Tracing cudaext to {path}")

    switch.listeners.append(update)
    file.listeners.append(update)
    registry.on_resume.append(lambda: _native.trace("gdb", "resumes"))
    registry.on_stop.append(lambda: _native.trace("gdb", "stops"))
