"""`cuda report`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say
from cudaext_gdb.gdbx.quoting import path_argument


def _report(session: GpuSession, argument: str) -> None:
    """Group all resident GPU threads by stack, with any fault and the host's stacks.
    Usage: cuda report [--json FILE]
    Threads that wait at a barrier are shown with those they wait for. With --json, the report is
    also written to FILE (the rest of the line); docs/report-schema.md describes it."""
    from cudaext.report import ReportError, save
    from cudaext.report.render import render
    from cudaext_gdb.core import reporting

    option, _, path = argument.partition(" ")
    if argument and (option != "--json" or not path):
        raise gdb.GdbError("Usage: cuda report [--json FILE]")
    if not any(inferior.pid for inferior in gdb.inferiors()):
        session.require()
    collected = reporting.collect(session)
    say(render(collected))
    if path:
        try:
            save(collected, path_argument(path))
        except ReportError as error:
            raise gdb.GdbError(str(error)) from None


def register(registry: Registry) -> None:
    registry.command("cuda report", _report, gdb.COMPLETE_FILENAME)
