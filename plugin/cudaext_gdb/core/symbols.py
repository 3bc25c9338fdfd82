"""Keeps a GPU inferior's symbol files in step with the modules that are loaded."""

import contextlib
import os

import gdb

from cudaext import _native
from cudaext.text import decoded, os_name
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.hidden import Hook
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import say, warn
from cudaext_gdb.gdbx.quoting import quoted
from cudaext_gdb.gdbx.selection import select_inferior, selection_kept


def sync(session: GpuSession, stopped: bool = True, for_focus: bool = False) -> None:
    """Do what the engine has waiting. Call it at a stop, or from the service breakpoint.

    With `for_focus`, do only what the focus needs: once gdb gains symbols at a breakpoint, it warns
    at every command that it has lost its place. The rest is done before the GPU next runs.
    """
    work = session.engine.work(for_focus and not session.need_reset)
    for line in work.log:
        say(line)
    _warn(session, work.warnings)
    gpu, files = session.gpu, work.files
    if gpu is None:
        return
    if files is not None and (
        work.pending or session.need_reset or session.symbol_files != set(files)
    ):
        with selection_kept(stopped):
            select_inferior(gpu)
            session.shared.syncing = True
            try:
                complaints = _update(session, gpu, files, work.pending)
            finally:
                session.shared.syncing = False
        _warn(session, complaints)
    if work.launch_mark is not None:
        with selection_kept(stopped):
            select_inferior(gpu)
            session.marks.append(mark := Hook(work.launch_mark, lambda: True))
            mark.silent = False
    if work.write_mark is not None:
        with selection_kept(stopped):
            select_inferior(gpu)
            session.shared.on_write(session, *work.write_mark)


def _warn(session: GpuSession, texts: list[str]) -> None:
    for text in filter(None, texts):
        session.warnings.append(text)
        warn(text)


def _update(
    session: GpuSession, gpu: gdb.Inferior, files: list[str], pending: dict[int, list[str]]
) -> list[str]:
    shared, complaints = session.shared, []
    if stale := session.symbol_files.difference(files):
        _remove(session, gpu, [*stale, *session.reset_files])
        session.symbol_files -= stale
        session.reset_files.clear()
    for path in set(files) - session.symbol_files:  # Ctrl-C came between its making and its use.
        _add_module(session, path)
    for module, sources in pending.items():
        path = decoded(shared.scratch.fresh(f"module-{module}"))
        with contextlib.suppress(_native.Unavailable):  # It has been unloaded since.
            copies = _replacements(session, module, sources)
            complaints.append(session.engine.publish(module, path, copies))
            _add_module(session, path)
    if session.need_reset and not pending:
        # gdb resolves locations and conditions in an inferior only when it gains a symbol file.
        path = shared.scratch.store(shared.scratch.fresh("reset"), _native.empty_symbols())
        session.reset_files.append(decoded(path))
        _add(session, path)
    session.need_reset = False
    shared.on_symbols(session)
    return complaints


def _replacements(session: GpuSession, module: int, files: list[str]) -> dict[str, str]:
    def kernels() -> list[str]:
        return [it.name for it in session.engine.functions(module) if it.kernel]

    chosen = session.chosen_sources
    for path in files:
        if (module, path) not in chosen and (copy := session.shared.sources.copy_of(path, kernels)):
            chosen[module, path] = copy
    return {path: chosen[module, path] for path in files if (module, path) in chosen}


def _add_module(session: GpuSession, path: str) -> None:
    session.symbol_files.add(path)
    _add(session, path)


def _add(session: GpuSession, path: str) -> None:
    session.shared.old_locations.hold_all()
    run(f"add-symbol-file -readnow {quoted(path)}")


def _remove(session: GpuSession, gpu: gdb.Inferior, paths: list[str]) -> None:
    session.shared.displays.before_symbols_go()
    loaded = {text_of(objfile, "username") for objfile in gpu.progspace.objfiles()}
    for path in paths:
        if path in loaded:
            run(f"remove-symbol-file {quoted(path)}")
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os_name(path))
    run("maint flush source-cache")  # The next module may be these sources, edited.
