"""The part of a watchpoint's condition that means the same in every kernel."""

from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext.expr import bytecode, expression
from cudaext.expr.expression import Node
from cudaext_gdb.core.compiler import Compiler

#: In the order of their addresses. gdb is not asked for those, since the frame that it would look
#: in is not the writer's: on the host they have no value, or name the program's own variables.
_COORDINATES = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def filter_for(condition: str, element: gdb.Type) -> bytes:
    """Return bytecode that gives zero only where `condition` is false; empty if there is none."""
    given = {"$old": (_native.OLD_VALUE, element), "$new": (_native.NEW_VALUE, element)}
    unsigned = gdb.selected_inferior().architecture().integer_type(32, False)
    for row, name in enumerate(_COORDINATES):
        for column, axis in enumerate("xyz"):
            given[f"{name}.{axis}"] = _native.BUILTINS + 16 * row + 4 * column, unsigned
    try:
        tree = expression.parse(condition, expression.convenience_variables(condition))
        compiler = Compiler(gdb.newest_frame().pc(), given=given)
    except (bytecode.Unsupported, gdb.error):
        return b""
    code: bytecode.Code = []
    for written in _terms(tree):
        try:
            term = _with_coordinates_as_names(written)
            if all(name in given for name in _names(term)):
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


def _with_coordinates_as_names(node: Node) -> Node:
    if node.kind == "member" and node.operands[0].word in _COORDINATES:
        return Node("name", str(node))
    return node._replace(operands=tuple(map(_with_coordinates_as_names, node.operands)))


def _names(node: Node) -> Iterator[str]:
    if node.kind == "name":
        yield node.word
    elif node.kind == "index" or node[:2] == ("unary", "*"):
        yield "memory"
    for operand in node.operands:
        yield from _names(operand)
