"""gdb moves a breakpoint on a line with no code to the next that has some, however far away.

Host and GPU each lack the other's lines, and the GPU lacks those of kernels not yet loaded. These
tests of a location, in the selected inferior, tell when it has left what the user meant.
"""

import itertools
import re

import gdb

from cudaext.text import os_name
from cudaext_gdb.core import launch_stubs
from cudaext_gdb.gdbx.names import location_line, text_of
from cudaext_gdb.gdbx.selection import enclosing_function


def slid(line: int | None, location: gdb.BreakpointLocation) -> bool:
    return bool(line) and location_line(location) not in (None, line)


def distance(line: int | None, location: gdb.BreakpointLocation) -> int:
    """Return 0 if it is at the line, 1 if it is in the same function, and 2 if in another."""
    if not line or not slid(line, location):
        return 0
    first = _first_line(location.address, location_line(location) or 0)
    # The line before a function's name can be the start of its declaration.
    opens = not _text(line, location).rstrip().endswith((";", "}"))
    return 2 if first is not None and line < first - opens else 1


def _first_line(address: int, reached: int) -> int | None:
    """Return the first line of the function that has the line `reached`, at this address."""
    own = gdb.selected_inferior().progspace.find_pc_line(address)
    block = launch_stubs.function_block(address)
    while block is not None and block.function is not None:
        outer = enclosing_function(block.superblock)
        if outer is None:
            return block.function.line
        # An inlined function's line is that of its call, and it can start where that line does.
        if own.symtab is not None and own.line == reached != block.function.line:
            rows = [row for row in own.symtab.linetable() if block.start <= row.pc < block.end]
            return min((row.line for row in rows if _is_in(block, row)), default=reached)
        block = outer
    return None


def _is_in(block: gdb.Block, row: gdb.LineTableEntry) -> bool:
    """Rows of the call's own line share the addresses of an inlined function."""
    inner = launch_stubs.function_block(row.pc)
    same = inner is not None and (inner.start, inner.end) == (block.start, block.end)
    return same and row.line == gdb.find_pc_line(row.pc).line != 0


def out_of_device_lambda(line: int | None, location: gdb.BreakpointLocation) -> bool:
    """The host has no code for its body, so a line in it slides on within the host function."""
    if not line or not slid(line, location):
        return False
    before = "".join(_lines(location, line - 1))
    _, *bodies = re.split(r"\]\s*__device__\b", before)
    braces = re.findall(r"[{}]", "".join(bodies[-1:]))
    if min(itertools.accumulate(1 if it == "{" else -1 for it in braces), default=0) <= 0:
        return False
    return not _text(line, location).lstrip().startswith("}")


def from_code(line: int | None, location: gdb.BreakpointLocation) -> bool:
    """From a comment or a blank line, the user does mean the next function."""
    return not re.match(r"\s*(//|/?\*|#|\n)", _text(line or 0, location))


def _text(line: int, location: gdb.BreakpointLocation) -> str:
    return "".join(_lines(location, line)[line - 1 :])


def _lines(location: gdb.BreakpointLocation, count: int) -> list[str]:
    """Read the source anew each time: it changes between builds."""
    try:
        with open(os_name(text_of(location, "fullname")), encoding="latin-1") as file:
            return list(itertools.islice(file, count))
    except OSError:
        return []
