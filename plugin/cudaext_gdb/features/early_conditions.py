"""Lets `break FILE:LINE if CONDITION` name a kernel's variables while a host thread is selected.

gdb checks a condition against the host's code, and refuses a name that it does not know. No hook
sees a command's text. So the host is told, as symbols of the lowest rank, of every name in the
program's CUDA sources: from a `break` until the next `run` or `continue`, or for good under a front
end, whose commands have no hooks. A condition gets its true meaning when its kernel is loaded.
"""

import contextlib
import os
import re

import gdb

from cudaext import _native
from cudaext.text import decoded, os_name
from cudaext_gdb.core import breakpoints
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx import displays, queries
from cudaext_gdb.gdbx.commands import interpreter, run
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.quoting import quoted
from cudaext_gdb.gdbx.selection import frame_kept

_VARIABLE = re.compile(r"(?<![\w$.])(?<!->)[A-Za-z_]\w*\b(?!\s*\()", re.ASCII)
_LARGEST_SOURCE = 4 << 20
_RESUMES = ("run", "start", "continue")


def _change_symbols(command: str) -> None:
    """Afterwards gdb may fail to insert a breakpoint. That must not fail the user's command."""
    try:
        run(command)
    except gdb.error as error:
        if "Cannot insert" not in str(error):
            raise


class _Names:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._newest = 0
        self._hooked = False
        self._sources: dict[object, set[str]] = {}

    def on_program(self) -> None:
        self._sources.clear()
        if interpreter():
            return self._declare()
        if not self._hooked:
            self._hooked = True
            for command in ("break", "tbreak", "condition"):
                self._registry.hooks.before(command, self._before)
            for command in ("break", "tbreak"):
                self._registry.hooks.after(command, self._refuse_on_host)
        return None

    def _files(self) -> list[str]:
        prefix = decoded(self._registry.scratch.path) + "/names."
        return [
            name for it in gdb.objfiles() if (name := text_of(it, "username")).startswith(prefix)
        ]

    def _before(self) -> None:
        self._newest = max(self._registry.known, default=0)
        registry = self._registry
        if registry.busy or registry.is_gpu(gdb.selected_inferior()):
            return
        if not self._files():
            with frame_kept():
                self._declare()
        # Only while needed: these must work in a process that has ended unreported.
        for command in _RESUMES:
            registry.hooks.before(command, self._withdraw)

    def _source_files(self) -> set[str]:
        """gdb reads every library's line tables for these: 0.6 s for glibc's alone."""
        key = gdb.current_progspace(), queries.source_search()
        if not self._sources.get(key):
            self._sources[key] = queries.source_files(r"\.cuh\?$")
        return self._sources[key]

    def _declare(self) -> None:
        names: set[str] = set()
        for path in self._source_files():
            with contextlib.suppress(OSError), open(os_name(path), encoding="latin-1") as source:
                names.update(_VARIABLE.findall(source.read(_LARGEST_SOURCE)))
        if names:
            scratch = self._registry.scratch
            path = scratch.store(scratch.fresh("names"), _native.name_declarations(names))
            _change_symbols(f"add-symbol-file -readnow {quoted(path)}")

    def _withdraw(self) -> None:
        if self._registry.busy:
            return
        for command in _RESUMES:
            self._registry.hooks.no_longer_before(command, self._withdraw)
        # Not where it would cost the user's displays their numbers.
        if (files := self._files()) and not displays.listed():
            for path in files:
                _change_symbols(f"remove-symbol-file {quoted(path)}")
                with contextlib.suppress(OSError):
                    os.unlink(os_name(path))

    def _refuse_on_host(self) -> None:
        """Do what gdb would have done with a breakpoint that turns out to be in host code."""
        entry = self._registry.known.get(number := max(self._registry.known, default=0))
        if number <= self._newest or not entry or entry.meant_for_gpu or not entry.condition:
            return
        if entry.breakpoint.pending or not (files := self._files()):
            return
        with breakpoints.updating(self._registry):
            readings = queries.untyped_names(number, entry.condition)
        ours = [[name for name, file in names if file in files] for names in readings]
        if ours and all(ours):
            entry.breakpoint.delete()
            raise gdb.GdbError(
                f'No symbol "{ours[0][0]}" in that host code, so breakpoint {number} is deleted.'
            )


def register(registry: Registry) -> None:
    registry.on_program.append(_Names(registry).on_program)
