"""`cuda thread`, `cuda block` and their kin, and `cuda host`."""

import functools

import gdb

from cudaext.coordinates import SPATIAL, WORDS, Selection
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.define import refuse_arguments


def _move(word: str, session: GpuSession, argument: str) -> None:
    from cudaext_gdb.core import announce, focus

    selection = focus.parse(f"{word} {argument}")
    session.require()
    if "cluster" in selection:
        focus.require_clusters(session)
    given: Selection = {name: value for name, value in selection.items() if value is not None}
    if given:
        focus.move(session, focus.find(session, given))
        gdb.execute("frame")
    elif not session.on_gpu() or focus.position(session) is None:
        raise gdb.GdbError(f'The focus is not on a GPU thread. "cuda {word} 0" moves it to one.')
    announce.position(session, always=True)


def _host(session: GpuSession, argument: str) -> None:
    """Go back to the host thread.
    That is the one that launched the focused kernel, or else the one last used."""
    from cudaext_gdb.core import focus

    refuse_arguments("cuda host", argument)
    focus.select_host(session)
    gdb.execute("frame")


def register(registry: Registry) -> None:
    for word in WORDS:
        text = f"""Show the GPU focus, or move it to another {word}.
        Usage: cuda {word} [{"N | (X,Y,Z)" if word in SPATIAL else "N"}] [WORD VALUE]...
        The words kernel, grid, cluster, block, thread, device, sm, warp and lane combine, as in
        "cuda block 3 thread (8,1)". What is left out stays as it is, where it can."""
        registry.command(f"cuda {word}", functools.partial(_move, word), lambda: WORDS, text=text)
    registry.command("cuda host", _host)
