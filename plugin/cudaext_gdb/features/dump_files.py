"""`cuda core` and `cuda gcore`."""

import os

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say
from cudaext_gdb.gdbx.quoting import path_argument


def _path(argument: str, usage: str) -> str:
    if not argument:
        raise gdb.GdbError("Usage: " + usage)
    return path_argument(argument)


def _open(registry: Registry, path: str) -> None:
    from cudaext_gdb.core import announce, dumps

    session = dumps.open_dump(registry, path)
    gdb.execute("frame")
    if session.engine.fault() is None and session.engine.focus() is None:
        say("No kernel was running when this dump was written.")
    announce.fault(session)


def _gcore(session: GpuSession, argument: str) -> None:
    """Write a GPU core dump of the running program.
    Usage: cuda gcore FILE
    The rest of the line is the path. "cuda core" opens the result."""
    import tempfile

    from cudaext.files import same_file

    path = os.path.abspath(_path(argument, "cuda gcore FILE"))
    if os.path.exists(path) and not os.path.isfile(path):
        raise gdb.GdbError(f'"{path}" is not a regular file.')
    if not os.access(os.path.dirname(path), os.W_OK):
        raise gdb.GdbError(f'"{os.path.dirname(path)}" is not a directory that you can write to.')
    engine = session.require()
    if session.host and same_file(path, f"/proc/{session.host.pid}/exe"):
        raise gdb.GdbError(f'"{path}" is the program itself.')
    # The driver expands % in a name, and a failure must not cost the user the file or the run.
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        link = session.shared.scratch.fresh("gcore")
        os.symlink(folder, link)
        try:
            engine.write_dump(os.path.join(link, "dump"))
        finally:
            os.unlink(link)
        os.replace(os.path.join(folder, "dump"), path)
    say(f"Saved GPU core dump {path}")


def register(registry: Registry) -> None:
    def core(_: GpuSession, argument: str) -> None:
        """Open a GPU core dump. It needs no GPU and no executable.
        Usage: cuda core FILE
        The rest of the line is the path. The file may be compressed with gzip or xz. It replaces
        the selected inferior's last dump; after "add-inferior", another can be open beside it."""
        _open(registry, _path(argument, "cuda core FILE"))

    def cudacore(_: GpuSession, argument: str) -> None:
        """Open a GPU core dump.
        Usage: target cudacore FILE
        This is cuda-gdb's name for "cuda core"."""
        _open(registry, _path(argument, "target cudacore FILE"))

    registry.command("cuda core", core, gdb.COMPLETE_FILENAME)
    registry.command("target cudacore", cudacore, gdb.COMPLETE_FILENAME)
    registry.command("cuda gcore", _gcore, gdb.COMPLETE_FILENAME)
