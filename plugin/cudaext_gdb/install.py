"""Connects the plugin to gdb."""

import atexit
import importlib
import os
import sys

import gdb

from cudaext_gdb import features
from cudaext_gdb.core import breakpoints, lifecycle, stops
from cudaext_gdb.frontends import mi
from cudaext_gdb.gdbx import names
from cudaext_gdb.gdbx.define import abbreviate, prefix_command
from cudaext_gdb.gdbx.output import guarded
from cudaext_gdb.gdbx.selection import frame_kept
from cudaext_gdb.instance import registry

#: A release has taken these, and a newer command would make them ambiguous.
_ABBREVIATIONS = {
    "cuda c": "core",
    **{f"cuda {'launch'[:length]}": "launch-site" for length in range(3, 7)},
    "info cuda b": "blocks",
    "info cuda c": "contexts",
    "info cuda l": "lanes",
    "info cuda la": "lanes",
    "info cuda m": "modules",
    **{
        f"{verb} cuda {word[:length]}": whole
        for verb in ("set", "show")
        for word, whole in (("launch", "launch-sites"), ("d", "driver-timeout"))
        for length in range(1, len(word) + 1)
    },
}


def install() -> None:
    names.allow_any_name()
    prefix_command(
        "cuda",
        """Debug CUDA kernels.
        gdb's own break, next, step, finish, backtrace and print work on GPU threads. These
        commands choose the thread, and do what gdb has no word for. See also "info cuda".""",
    )
    prefix_command("info cuda", "Show what is on the GPU.")
    lifecycle.connect(registry)
    breakpoints.connect(registry)
    stops.Stops(registry)
    for name in sorted(os.listdir(features.__path__[0])):
        if (module := name.removesuffix(".py")).isidentifier() and not name.startswith("_"):
            importlib.import_module(f"{features.__name__}.{module}").register(registry)
    for short, whole in _ABBREVIATIONS.items():
        abbreviate(short, whole)
    mi.register(registry)
    atexit.register(registry.shut_down)
    # With -ex, or at the prompt, gdb has a program and perhaps a process already.
    with frame_kept():
        for objfile in gdb.objfiles():
            guarded(breakpoints.prepare_for)(registry, objfile)
        guarded(breakpoints.refresh)(registry)
        guarded(lifecycle.adopt)(registry)
    if "gdb.dap" in sys.modules:
        from cudaext_gdb.frontends import dap

        dap.install(registry)
