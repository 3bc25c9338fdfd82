"""Commands and functions that ask one question of many GPU threads."""

import math

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession


def _each(session: GpuSession, argument: str) -> None:
    """Show an expression's value in many GPU threads.
    Usage: cuda each [FILTER --] EXPR
    FILTER is "all", or words such as "block 3", "block 3 thread 200" or "warp"; a word with no
    number means the focus's own. The default is the focused warp. EXPR is evaluated in each
    thread's innermost frame, and must not change the program. Threads with equal values share
    a line, and those with none are counted. "set print elements" limits the lines."""
    from cudaext_gdb.features.each_and_find import answers

    answers.each(session, argument)


def _find(session: GpuSession, argument: str) -> None:
    """List the resident GPU threads in which a condition holds, and select the first.
    Usage: cuda find [FILTER --] CONDITION
    As in "cuda find $isnan(sum) || sum > 1e6". FILTER is that of "cuda each"; the default is
    all threads. Those in which CONDITION cannot be evaluated are counted."""
    from cudaext_gdb.features.each_and_find import answers

    answers.find(session, argument)


def _isnan(_: GpuSession, value: gdb.Value) -> bool:
    """Return whether a float of any size is a NaN.
    Usage: $isnan(VALUE)"""
    from cudaext_gdb.core import scalars

    return math.isnan(scalars.real(value))


def _isinf(_: GpuSession, value: gdb.Value) -> bool:
    """Return whether a float of any size is infinite.
    Usage: $isinf(VALUE)"""
    from cudaext_gdb.core import scalars

    return math.isinf(scalars.real(value))


def register(registry: Registry) -> None:
    registry.command("cuda each", _each, gdb.COMPLETE_EXPRESSION)
    registry.command("cuda find", _find, gdb.COMPLETE_EXPRESSION)
    registry.function("isnan", 1, _isnan)
    registry.function("isinf", 1, _isinf)
