"""Keeps the GPU inferior's symbol files in step with the modules that are loaded."""

import contextlib
import itertools
import os

import gdb

from cudaext import _native
from cudaext_gdb import breakpoints, displays, old_locations, sources
from cudaext_gdb.guest import quoted, run, say, select_inferior, selection_kept, warn
from cudaext_gdb.session import current

_serial = itertools.count(1)
_reset_files: list[str] = []


def sync_focus(stopped: bool = True) -> None:
    """Do only what the focus needs; the rest is done before the GPU next runs.

    Once gdb gains symbols at a breakpoint, it warns at every command that it has lost its place.
    """
    if breakpoints.need_reset or not current.engine.focus_has_symbols():
        sync(stopped)
    else:
        _pass_on_messages()


def _pass_on_messages() -> None:
    warnings, log = current.engine.take_messages()
    for line in log:
        say(line)
    for text in warnings:
        warn(text)


def sync(stopped: bool = True) -> None:
    """Do what the engine has waiting. Call it at a stop, or from the service breakpoint."""
    engine, gpu = current.engine, current.gpu
    engine.request_service(False)
    _pass_on_messages()
    warnings = []
    pending, stale = engine.pending_modules(), engine.take_stale_files()
    if gpu is not None and (pending or stale or breakpoints.need_reset):
        with selection_kept(stopped):
            select_inferior(gpu)
            if stale:
                _remove(gpu, stale + _reset_files)
                _reset_files.clear()
            for module, files in pending.items():
                path = os.path.join(current.directory, f"module-{module}.{next(_serial)}")
                with contextlib.suppress(_native.Unavailable):  # It has been unloaded since.
                    warnings.append(
                        engine.publish(module, path, sources.replacements(module, files))
                    )
                    _add(path)
            if breakpoints.need_reset and not pending:
                _reset_breakpoints()
            breakpoints.need_reset = False
            breakpoints.refresh()
    for text in filter(None, warnings):
        warn(text)


def _add(path: str) -> None:
    old_locations.hold_all()
    run(f"add-symbol-file -readnow {quoted(path)}")


def _reset_breakpoints() -> None:
    """gdb resolves locations and conditions in an inferior only when it gains a symbol file."""
    _reset_files.append(current.store(f"reset.{next(_serial)}", _native.empty_symbols()))
    _add(_reset_files[-1])


def _remove(gpu: gdb.Inferior, paths: list[str]) -> None:
    displays.before_symbols_go()
    loaded = {objfile.username for objfile in gpu.progspace.objfiles()}
    for path in paths:
        if path in loaded:
            run(f"remove-symbol-file {quoted(path)}")
        os.unlink(path)
