"""`cuda launch-site`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import refuse_arguments
from cudaext_gdb.gdbx.output import say


def _launch_site(session: GpuSession, argument: str) -> None:
    """Show the host stack that launched the focused kernel."""
    from cudaext.report.render import format_frame
    from cudaext_gdb.core import focus, reporting

    refuse_arguments("cuda launch-site", argument)
    session.require()
    now = focus.position(session)
    if now is None:
        raise gdb.GdbError('No GPU thread is in focus. "cuda kernel 0" picks one.')
    stack = reporting.launch_site(session, now.grid)
    say(f"{now.kernel} was launched by host thread {now.grid.host_thread} from:")
    for level, frame in enumerate(stack):
        say(f"#{level:<2} {format_frame(frame)}")


def register(registry: Registry) -> None:
    registry.command("cuda launch-site", _launch_site)
