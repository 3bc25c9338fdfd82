"""The `info cuda` commands that list what is on the GPU."""

import gdb

from cudaext.coordinates import WORDS
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import prefix_command

_FILTER_HELP = """
    FILTER is "all", or any of kernel, grid, cluster, block, thread, device, sm, warp and lane, each
    with a value, as in "block 3 thread (8,1)". A word with no value means the focus's own."""

#: The first line of each list's help, then what more there is to say.
_SUBJECTS = {
    "kernels": """List the kernels that have threads on the GPU, and their sleeping parents.
    Blocks and Threads count those that are resident. "cuda kernel N" takes the first column.""",
    "launch trace": """List a kernel, by default the focused one, and those that launched it.
    Shared is the bytes of shared memory that a block has, with those that the driver keeps.""",
    "launch children": """List the kernels that a kernel, by default the focused one, has launched.
    One that has yet to start, or has ended, is not known.""",
    "clusters": """List the resident clusters.
    Consecutive clusters share a row. ClusterDim counts blocks.""",
    "barriers": """List the barriers that hold threads, causes first.
    Blocks in the same state share a row, which names the first. "cuda report" shows the stacks.""",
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
#: The lists that take one word as a filter.
_ONLY = {
    **dict.fromkeys(("devices", "contexts", "modules"), "device"),
    **dict.fromkeys(("launch trace", "launch children", "barriers"), "kernel"),
}


def _register(registry: Registry, subject: str, description: str) -> None:
    def body(session: GpuSession, argument: str) -> None:
        from cudaext import table
        from cudaext_gdb.core import columns, filters

        listing = columns.LISTINGS[subject]
        rows = listing.rows(session, filters.parse(session, argument))
        if not rows:
            gdb.write(f"No CUDA {subject}{' match the filter' if argument else ''}.\n")
            return
        shown = [
            it for it in listing.columns if it.heading is not None and any(map(it.needed_by, rows))
        ]
        cells = ([column.text(row) for column in shown] for row in rows)
        for line in table.lines([column.heading or "" for column in shown], cells):
            gdb.write(line + "\n")

    only = _ONLY.get(subject)
    summary, _, details = description.partition("\n")
    body.__doc__ = f"""{summary}
    Usage: info cuda {subject} [{f"{only} N" if only else "FILTER"}]
{details}
    A "*" marks the focus.{"" if only else _FILTER_HELP}"""
    words = [only] if only else ["all", *WORDS]
    registry.command(f"info cuda {subject}", body, lambda: words)


def register(registry: Registry) -> None:
    prefix_command("info cuda launch", "Show which kernels have launched which.")
    for subject, description in _SUBJECTS.items():
        _register(registry, subject, description)
