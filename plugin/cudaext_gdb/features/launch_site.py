"""`cuda launch-site`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import refuse_arguments
from cudaext_gdb.gdbx.output import say


def _launch_site(session: GpuSession, argument: str) -> None:
    """Show the host stack, and any kernels, that launched the focused kernel."""
    from cudaext.launches import matching
    from cudaext.report.frames import format_frame
    from cudaext.report.render_launches import launch_lead, launch_stacks
    from cudaext_gdb.core import filters, focus, launch_lists, launch_sites

    refuse_arguments("cuda launch-site", argument)
    session.require()
    now = focus.position(session)
    if now is None:
        raise gdb.GdbError('No GPU thread is in focus. "cuda kernel 0" picks one.')
    kernel, grid = now.kernel, now.grid
    for parent in launch_lists.trace(session, filters.parse(session, ""))[1:]:
        say(f"{kernel} was launched on the device by {parent.row.name}, grid {parent.row.grid}.")
        grid, kernel = session.engine.kernel_of(grid.device, parent.row.grid)
    if grid.parent is not None:
        raise gdb.GdbError(
            f"{kernel} was launched on the device by grid {grid.parent}, which has ended."
        )
    if grid.id == now.grid.id and (recorded := launch_sites.recording(session)):
        launches = launch_sites.of_lane(session, recorded, now.lane)
        lines = [*launch_lead(launches), *launch_stacks(launches), *matching.notes(recorded)]
        return say("\n".join([f"{kernel}:", *lines]))
    stack = launch_sites.from_driver(session, grid)
    say(f"{kernel} was launched by host thread {grid.host_thread} from:")
    for level, frame in enumerate(stack):
        say(f"#{level:<2} {format_frame(frame)}")


def register(registry: Registry) -> None:
    registry.command("cuda launch-site", _launch_site)
