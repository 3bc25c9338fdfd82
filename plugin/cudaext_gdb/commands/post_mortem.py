"""Commands for crashes, hangs and dumps."""

import contextlib
import os

import gdb

from cudaext_gdb import announce
from cudaext_gdb.command import command, refuse_arguments
from cudaext_gdb.guest import say
from cudaext_gdb.session import current

_PTX_LINES = 10


def path_in(argument: str, usage: str) -> str:
    if not argument:
        raise gdb.GdbError("Usage: " + usage)
    return os.path.expanduser(argument)


@command("cuda core", gdb.COMPLETE_FILENAME)
def core(argument: str) -> None:
    """Open a GPU core dump. It needs no GPU and no executable.
    Usage: cuda core FILE
    The rest of the line is the path. The file may be gzipped."""
    import shlex

    path = path_in(argument, "cuda core FILE")
    with contextlib.suppress(ValueError):
        if not os.path.exists(path):  # Tab completion quotes it, in newer gdbs.
            (unquoted,) = shlex.split(argument)
            path = os.path.expanduser(unquoted)
    current.open_dump(path)
    gdb.execute("frame")
    if current.engine.fault() is None and current.engine.focus() is None:
        say("No kernel was running when this dump was written.")
    announce.fault()


@command("cuda gcore", gdb.COMPLETE_FILENAME)
def gcore(argument: str) -> None:
    """Write a GPU core dump of the running program.
    Usage: cuda gcore FILE
    The rest of the line is the path. "cuda core" opens the result."""
    import tempfile

    path = os.path.abspath(path_in(argument, "cuda gcore FILE"))
    if os.path.exists(path) and not os.path.isfile(path):
        raise gdb.GdbError(f'"{path}" is not a regular file.')
    if not os.access(os.path.dirname(path), os.W_OK):
        raise gdb.GdbError(f'"{os.path.dirname(path)}" is not a directory that you can write to.')
    engine = current.require()
    # The driver expands % in a name, and a failure must not cost the user the file or the run.
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        link = os.path.join(current.directory, "gcore")
        os.symlink(folder, link)
        try:
            engine.write_dump(os.path.join(link, "dump"))
        finally:
            os.unlink(link)
        os.replace(os.path.join(folder, "dump"), path)
    say(f"Saved GPU core dump {path}")


@command("cuda report", gdb.COMPLETE_FILENAME)
def report(argument: str) -> None:
    """Group all resident GPU threads by stack, with any fault and the host's stacks.
    Usage: cuda report [--json FILE]
    Threads that wait at a barrier are shown with those they wait for. With --json, the report is
    also written to FILE (the rest of the line); docs/report-schema.md describes it."""
    from cudaext.report import ReportError, save
    from cudaext.report.render import render
    from cudaext_gdb import reporting

    option, _, path = argument.partition(" ")
    if argument and (option != "--json" or not path):
        raise gdb.GdbError("Usage: cuda report [--json FILE]")
    if not any(inferior.pid for inferior in gdb.inferiors()):
        current.require()
    collected = reporting.collect()
    say(render(collected))
    if path:
        try:
            save(collected, os.path.expanduser(path.strip()))
        except ReportError as error:
            raise gdb.GdbError(str(error)) from None


@command("cuda launch-site")
def launch_site(argument: str) -> None:
    """Show the host stack that launched the focused kernel."""
    from cudaext.report.render import format_frame
    from cudaext_gdb import focus, reporting

    refuse_arguments("cuda launch-site", argument)
    current.require()
    now = focus.position()
    if now is None:
        raise gdb.GdbError('No GPU thread is in focus. "cuda kernel 0" picks one.')
    stack = reporting.launch_site(now.grid)
    say(f"{now.kernel} was launched by host thread {now.grid.host_thread} from:")
    for level, frame in enumerate(stack):
        say(f"#{level:<2} {format_frame(frame)}")


@command("cuda ptx", lambda: ["all"])
def ptx(argument: str) -> None:
    """Show the PTX around the selected GPU frame.
    Usage: cuda ptx [all]
    Modules built with -G or -lineinfo embed their PTX, so this works when the source is gone."""
    if argument not in ("", "all"):
        raise gdb.GdbError("Usage: cuda ptx [all]")
    lines, here = current.require().ptx(gdb.selected_frame().pc())
    if not lines:
        raise gdb.GdbError(
            "This frame has no PTX. Only GPU code built with -G or -lineinfo embeds it."
        )
    for number, line in enumerate(lines, 1):
        if line and (argument == "all" or not here or abs(number - here) <= _PTX_LINES):
            say(f"{'=>' if number == here else '  '} {number:<5} {line.expandtabs()}")
