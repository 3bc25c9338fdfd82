"""Commands and functions that ask one question of many GPU threads."""

import math

import gdb

from cudaext_gdb.command import command
from cudaext_gdb.function import function


@command("cuda each", gdb.COMPLETE_EXPRESSION)
def cuda_each(argument: str) -> None:
    """Show an expression's value in many GPU threads.
    Usage: cuda each [FILTER --] EXPR
    FILTER is "all", or words such as "block 3", "block 3 thread 200" or "warp"; a word with no
    number means the focus's own. The default is the focused warp. EXPR is evaluated in each
    thread's innermost frame, and must not change the program. Threads with equal values share
    a line, and those with none are counted. "set print elements" limits the lines."""
    from cudaext_gdb import grid_answers

    grid_answers.each(argument)


@command("cuda find", gdb.COMPLETE_EXPRESSION)
def cuda_find(argument: str) -> None:
    """List the resident GPU threads in which a condition holds, and select the first.
    Usage: cuda find [FILTER --] CONDITION
    As in "cuda find $isnan(sum) || sum > 1e6". FILTER is that of "cuda each"; the default is
    all threads. Those in which CONDITION cannot be evaluated are counted."""
    from cudaext_gdb import grid_answers

    grid_answers.find(argument)


@function("isnan", 1)
def isnan(value: gdb.Value) -> bool:
    """Return whether a double, float, half or bfloat16 is a NaN.
    Usage: $isnan(VALUE)"""
    from cudaext_gdb import scalars

    return math.isnan(scalars.real(value))


@function("isinf", 1)
def isinf(value: gdb.Value) -> bool:
    """Return whether a double, float, half or bfloat16 is infinite.
    Usage: $isinf(VALUE)"""
    from cudaext_gdb import scalars

    return math.isinf(scalars.real(value))
