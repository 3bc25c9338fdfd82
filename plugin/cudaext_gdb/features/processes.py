"""`info cuda processes`."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import refuse_arguments
from cudaext_gdb.gdbx.names import text_of


def _row(session: GpuSession, current: bool) -> list[str]:
    host, gpu = session.host, session.gpu if session.active else None
    return [
        "*" if current else " ",
        str(host.num if host else "-"),
        str(gpu.num if gpu else "-"),
        str(host.pid if host else "-"),
        str(session.engine.status().pid or "-") if session.started else "-",
        "failed" if session.failure else session.state,
        text_of(host.progspace, "filename") if host else session.dump_path,
    ]


def register(registry: Registry) -> None:
    def processes(current: GpuSession, argument: str) -> None:
        """List the CUDA processes and the open GPU core dumps.
        Host and GPU are inferiors, for "inferior N". Engine is the process that speaks to the
        driver. A dormant process has not been engaged. A "*" marks what "cuda" commands act on."""
        from cudaext import table

        refuse_arguments("info cuda processes", argument)
        rows = [_row(it, it is current) for it in registry.sessions if it.host or it.active]
        headings = ["", "Host", "GPU", "PID", "Engine", "State", "Program"]
        for line in table.lines(headings, rows) if rows else ["No CUDA processes."]:
            gdb.write(line + "\n")

    registry.command("info cuda processes", processes)
