"""What becomes of a process that gdb still has, once its engine is lost."""

from cudaext_gdb.core import driver_link, symbols
from cudaext_gdb.core.host_process import HostProcess
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.output import EXPECTED, say, warn
from cudaext_gdb.gdbx.selection import forget_cached_state, select_inferior


def settle(registry: Registry, session: GpuSession) -> None:
    """At a stop: let a process whose engine has been lost run on without it."""
    host, status = session.process, session.engine.status()
    if not status.lost or status.doomed:
        return
    session.engine.settle_loss(False)
    symbols.sync(session)  # It tells the cause, if the loss has come during this stop.
    # gdb can abort if a process exits just as a call in it begins.
    if not host or not host.lives() or host.ending:
        return
    try:
        with registry.own_doing(), driver_link.calling_into(registry, host):
            select_inferior(host.inferior)
            driver_link.rescue(session, host, traced=True)
    except (*EXPECTED, KeyboardInterrupt) as error:
        if not host.inferior.pid:  # Another of its threads has ended it meanwhile.
            return select_inferior(host.inferior)
        if not host.lives():
            return _bury(host)
        driver_link.silence(session)
        cause = str(error).rstrip(".") or "interrupted"
        warn(f"The driver may keep the program waiting for ever in a CUDA call: {cause}.")
    if session.doom:
        session.engine.settle_loss(True)
        # Or gdb steps the GPU off its breakpoint, and after an end in mid-step resumes nothing.
        forget_cached_state()
        warn(f"{session.doom} So going on ends the program.")


def _bury(host: HostProcess) -> None:
    """gdb may wait for ever for a process that has died in a call."""
    from cudaext_gdb.gdbx.kills import strays_reaped

    select_inferior(host.inferior)
    with strays_reaped(host.pid):
        run(f"kill inferiors {host.inferior.num}")
    say("[The program has ended meanwhile, and gdb has not seen how.]")
