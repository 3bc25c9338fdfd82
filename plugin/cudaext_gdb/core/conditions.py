"""Filters that spare gdb the lanes in which a breakpoint's condition is false."""

import contextlib

import gdb

from cudaext.expr import bytecode, expression
from cudaext_gdb.core.compiler import Compiler
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.parameters import setting
from cudaext_gdb.gdbx.quoting import source_line

_MOST_TRIES = 8


def filter_for(address: int, condition: str) -> bytes:
    """Return bytecode that gives zero only where gdb would find `condition` false.

    It is empty if there is none, or if gdb's own will do. The GPU inferior must be selected; its
    threads may be running.
    """
    for text in condition, *expression.beginnings(condition)[-_MOST_TRIES:]:
        with contextlib.suppress(bytecode.Unsupported, gdb.error, RecursionError):
            return _compile(address, text, whole=text is condition)
    return b""


def _compile(address: int, text: str, whole: bool) -> bytes:
    tree = expression.parse(text)
    # `maint agent-eval -at` takes a line but not an address.
    line = gdb.find_pc_line(address)
    location = line.symtab and source_line(text_of(line.symtab, "filename"), line.line)
    compiler = Compiler(address, location)
    # gdb compiles for every location of that line, so it is not asked without need.
    if not location or (whole and compiler.is_plain(tree)):
        return b""
    with setting("multiple-symbols", "all"):
        if not whole:
            return bytecode.assemble(compiler.necessary(tree))
        code = compiler.truth(tree)
    return bytecode.assemble(code) if compiler.needs_more_than_gdb else b""
