"""The part of a watchpoint's condition that means the same in every kernel."""

from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext.expr import bytecode, expression
from cudaext.expr.expression import Node
from cudaext_gdb.core.compiler import Compiler

_EVERYWHERE = ("$old", "$new", "threadIdx", "blockIdx", "blockDim", "gridDim")


def filter_for(condition: str, element: gdb.Type) -> bytes:
    """Return bytecode that gives zero only where `condition` is false; empty if there is none."""
    given = {"$old": (_native.OLD_VALUE, element), "$new": (_native.NEW_VALUE, element)}
    try:
        tree = expression.parse(condition, expression.convenience_variables(condition))
        compiler = Compiler(gdb.newest_frame().pc(), given=given)
    except (bytecode.Unsupported, gdb.error):
        return b""
    code: bytecode.Code = []
    for term in _terms(tree):
        try:
            if all(name in _EVERYWHERE for name in _names(term)):
                code += compiler.truth(term) + bytecode.unless(
                    bytecode.integer(0) + bytecode.ops("end")
                )
        except (bytecode.Unsupported, gdb.error, RecursionError):
            continue
    return bytecode.assemble(code + bytecode.integer(1)) if code else b""


def _terms(node: Node) -> list[Node]:
    if node[:2] != ("binary", "&&"):
        return [node]
    return [term for operand in node.operands for term in _terms(operand)]


def _names(node: Node) -> Iterator[str]:
    if node.kind == "name":
        yield node.word
    elif node.kind == "index" or node[:2] == ("unary", "*"):
        yield "memory"
    for operand in node.operands:
        yield from _names(operand)
