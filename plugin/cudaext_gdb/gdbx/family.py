"""Running a program together with its forks."""

import contextlib
import os
from collections.abc import Callable

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.define import Function
from cudaext_gdb.gdbx.parameters import set_to
from cudaext_gdb.gdbx.selection import select_inferior


def follow(wants_fork: Callable[[], bool]) -> None:
    """Hold the child of a fork if `wants_fork` says so of the selected parent.

    Never that of a vfork. gdb 13 to 18 hang if another process stops while they hold one, and lose
    control if its exec fails.
    """

    def choose(shares_memory: gdb.Value) -> bool:
        """Decide whether gdb holds the child that has just been made.
        Usage: $_cudaext_child(VFORK)"""
        set_to("detach-on-fork", bool(shares_memory) or not wants_fork())
        return False

    Function("_cudaext_child", 1, choose)
    set_to("schedule-multiple", True)
    for shares_memory, kind in enumerate(("fork", "vfork")):
        run(f"catch {kind}")
        run(f"condition $bpnum $_cudaext_child({shares_memory})")


def _exists(inferior: gdb.Inferior) -> bool:
    """gdb lists a process that has ended until it has reported that, and cannot resume from it."""
    return bool(inferior.pid) and os.path.exists(f"/proc/{inferior.pid}/exe")


def select_survivor(inferiors: list[gdb.Inferior]) -> None:
    """Select a thread from which `continue` resumes them all.

    gdb resumes threads one by one, and fails at one that another's exit has just ended, unless it
    has that thread's registers already.
    """
    living = [thread for it in filter(_exists, inferiors) for thread in it.threads()]
    for thread in living:
        thread.switch()
        with contextlib.suppress(gdb.error):
            gdb.newest_frame().pc()
    for thread in (living or [thread for it in inferiors for thread in it.threads()])[:1]:
        thread.switch()


def end(inferior: gdb.Inferior, verb: str) -> None:
    """`kill` or `detach` a process, which may have ended meanwhile."""
    if inferior.is_valid() and inferior.pid:
        with contextlib.suppress(gdb.error):
            select_inferior(inferior)
            gdb.execute(verb)
