"""The selected inferior, thread and frame."""

import contextlib
from collections.abc import Iterator

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.parameters import setting

OuterFrame = tuple[gdb.InferiorThread, gdb.Frame]


def forget_cached_state() -> None:
    run("maint flush register-cache")
    run("maint flush dcache")


def first_inferior() -> gdb.Inferior:
    return min(gdb.inferiors(), key=lambda inferior: inferior.num)


def select_inferior(inferior: gdb.Inferior) -> None:
    if gdb.selected_inferior() == inferior:
        return
    if threads := inferior.threads():
        min(threads, key=lambda thread: thread.num).switch()
    else:
        with setting("suppress-cli-notifications", True):
            run(f"inferior {inferior.num}")


def selected_thread() -> gdb.InferiorThread | None:
    try:
        return gdb.selected_thread()
    except SystemError:  # It has exited.
        return None


def stopped_thread() -> gdb.InferiorThread | None:
    """Return the selected thread, unless it is running."""
    thread = selected_thread()
    return thread if thread is not None and thread.is_stopped() else None


@contextlib.contextmanager
def selection_kept(frame: bool = True) -> Iterator[None]:
    """Put back the selected inferior, thread and frame. Leave `frame` out where gdb is busy."""
    inferior, thread = gdb.selected_inferior(), selected_thread()
    outer = outer_frame() if frame else None
    level = outer[1].level() if outer else 0
    try:
        yield
    finally:
        if thread is None or not thread.is_valid():
            select_inferior(inferior if inferior.is_valid() else first_inferior())
        elif selected_thread() is not thread:
            thread.switch()
        select_frame(level)


def select_frame(level: int) -> None:
    """After a switch of thread, which selects frame 0."""
    if level:
        with contextlib.suppress(gdb.error), setting("suppress-cli-notifications", True):
            run(f"select-frame level {level}")


def outer_frame() -> OuterFrame | None:
    """Return the selected frame, unless it is the innermost."""
    if thread := stopped_thread():
        with contextlib.suppress(gdb.error):
            if (frame := gdb.selected_frame()).level():
                return thread, frame
    return None


def return_to(outer: OuterFrame | None) -> None:
    """Select it again if gdb has dropped it. Unlike a command, this does not move the TUI."""
    if outer and outer[0] is stopped_thread() and not outer_frame():
        with contextlib.suppress(gdb.error):
            outer[1].select()


@contextlib.contextmanager
def frame_kept() -> Iterator[None]:
    """For a change of symbol files, after which gdb selects frame 0."""
    outer = outer_frame()
    try:
        yield
    finally:
        return_to(outer)


def enclosing_function(block: gdb.Block | None) -> gdb.Block | None:
    """Return the innermost function, inlined or not, that `block` is or is in."""
    while block is not None and block.function is None:
        block = block.superblock
    return block


def frames() -> Iterator[gdb.Frame]:
    """Yield the selected thread's frames, innermost first, as far as gdb can unwind."""
    with contextlib.suppress(gdb.error):
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame is not None:
            yield frame
            frame = frame.older()
