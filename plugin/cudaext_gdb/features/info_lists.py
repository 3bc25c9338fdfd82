"""The `info cuda` commands that list what is on the GPU."""

import gdb

from cudaext.coordinates import WORDS
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession

_FILTER_HELP = """
    FILTER is "all", or any of kernel, grid, block, thread, device, sm, warp and lane, each with a
    value, as in "block 3 thread (8,1)". A word with no value means the focus's own."""

#: The first line of each list's help, then what more there is to say.
_SUBJECTS = {
    "kernels": """List the kernels that have threads on the GPU.
    Blocks and Threads count those that are resident. "cuda kernel N" takes the first column.""",
    "threads": """List the resident GPU threads.
    Consecutive threads at the same instruction share a row, also across blocks.
    The filter may also hold "breakpoint N" or "breakpoint all", for the threads that are there.""",
    "blocks": """List the resident blocks.
    Consecutive blocks share a row.""",
    "warps": """List the resident warps, by default those of the focused SM.
    Active and Divergent are masks of lanes. ThreadIdx and PC are the first active lane's.""",
    "lanes": """List the lanes that have not exited, by default those of the focused warp.
    A divergent lane waits while the active ones run.""",
    "sms": """List the multiprocessors that have resident warps.
    Warp-Mask has a bit for each warp slot in use.""",
    "devices": """List the GPUs that the program can use.
    Active-SMs counts the multiprocessors that have resident warps.""",
    "contexts": """List the program's CUDA contexts.
    Host-Thread is the thread that made the context.""",
    "modules": """List the loaded GPU modules.
    Origin is the driver, or the host file that embeds the module. Debug-Info is "full" for -G and
    "lines" for -lineinfo. Loaded counts functions, which the driver may load at first use.""",
}
_BY_DEVICE = ("devices", "contexts", "modules")


def _register(registry: Registry, subject: str, description: str) -> None:
    def body(session: GpuSession, argument: str) -> None:
        from cudaext import table
        from cudaext_gdb.core import columns, filters

        listing = columns.LISTINGS[subject]
        rows = listing.rows(session, filters.parse(session, argument))
        if not rows:
            gdb.write(f"No CUDA {subject}{' match the filter' if argument else ''}.\n")
            return
        shown = [column for column in listing.columns if column.heading is not None]
        cells = ([column.text(row) for column in shown] for row in rows)
        for line in table.lines([column.heading or "" for column in shown], cells):
            gdb.write(line + "\n")

    by_device = subject in _BY_DEVICE
    summary, _, details = description.partition("\n")
    body.__doc__ = f"""{summary}
    Usage: info cuda {subject} [{"device N" if by_device else "FILTER"}]
{details}
    A "*" marks the focus.{"" if by_device else _FILTER_HELP}"""
    words = ["device"] if by_device else ["all", *WORDS]
    registry.command(f"info cuda {subject}", body, lambda: words)


def register(registry: Registry) -> None:
    for subject, description in _SUBJECTS.items():
        _register(registry, subject, description)
