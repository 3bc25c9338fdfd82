"""Compiles an expression to bytecode that the engine runs in every thread.

gdb compiles integers and addresses. It refuses floats, and takes a reference for its address,
so those parts are compiled here. In the text that gdb sees,
each is a load from a made-up address, a hole, which is then filled with its code.
"""

import functools
import sys
from collections.abc import Mapping
from typing import NamedTuple

import gdb

from cudaext import small_floats
from cudaext.arrays import BFLOAT
from cudaext.expr import bytecode
from cudaext.expr.bytecode import Code, Unsupported, integer, ops, real, unless
from cudaext.expr.expression import Node
from cudaext_gdb.core import scalars
from cudaext_gdb.gdbx.queries import agent_listing

#: The answer for a thread in which the bytecode and gdb might round differently.
ASK_GDB = 0x7D5A_5A5A_5A5A_5A5A
_FIRST_HOLE = 0x7D00_0000_0000_0000
_GIVE_UP = integer(ASK_GDB) + ops("end")
_FAIL = integer(0) + ops("dup div_unsigned")
_LOADS = {
    "f2": "ref16 from_half", BFLOAT: "ref16 from_bfloat", "f4": "ref32 from_float", "f8": "ref64",
}  # fmt: skip
_ARITHMETIC = {"+": "float_add", "-": "float_sub", "*": "float_mul", "/": "float_div"}
_BOTH = [bytecode.Op("pick", 1)] * 2
_OR_EQUAL = _BOTH + ops("float_less rot float_equal bit_or")
_COMPARISONS = {
    "==": ops("float_equal"), "!=": ops("float_equal log_not"),
    "<": ops("float_less"), ">": ops("swap float_less"),
    "<=": _OR_EQUAL, ">=": ops("swap") + _OR_EQUAL,
}  # fmt: skip
_SMALLEST_NORMAL = {4: 2.0**-126, 8: sys.float_info.min}
_INTEGER_NAMES = {"1": "char", "2": "short", "4": "int", "8": "long"}
_EXACT_IN_ANY_FLOAT = 256
_RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
_SEQUENCES = (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ARRAY)


class _OptimizedOut(Unsupported):
    pass


class _Real(NamedTuple):
    code: Code
    size: int


class Compiler:
    """For one PC, with the GPU inferior selected. Methods raise Unsupported or gdb.error.

    `linespec` must resolve to that PC among others; without one, the innermost frame is there.
    `given` has the addresses and types of names that are not the program's.
    """

    def __init__(
        self,
        pc: int,
        linespec: str | None = None,
        given: Mapping[str, tuple[int, gdb.Type]] | None = None,
    ) -> None:
        self._pc, self._linespec, self._given = pc, linespec, given or {}
        try:
            self._block = gdb.block_for_pc(pc)
        except RuntimeError:
            self._block = None
        self._holes: dict[int, Code] = {}
        self._ask = functools.cache(self._ask_gdb)
        self._real = functools.cache(self._compile_real)
        self._text = functools.cache(self._integer_text)
        #: Whether some variable has no value at this PC. Threads that need it give no answer.
        self.optimized_out = False

    @property
    def needs_more_than_gdb(self) -> bool:
        return bool(self._holes)

    def is_plain(self, node: Node) -> bool:
        """Return whether gdb's own bytecode will do: no float, reference or lost variable."""
        kind = _named_type(node.word) if node.kind == "cast" else self.object_type(node)
        symbol = gdb.lookup_symbol(node.word, self._block)[0] if node.kind == "name" else None
        if symbol is not None and symbol.addr_class == gdb.SYMBOL_LOC_OPTIMIZED_OUT:
            return False
        if kind is not None and (
            kind.strip_typedefs().code in scalars.REFERENCES
            or scalars.form_of(kind) in scalars.REALS
        ):
            return False
        return node.kind not in ("real", "test") and all(map(self.is_plain, node.operands))

    def truth(self, node: Node) -> Code:
        return self._ask(f"! ! {self._truth_text(node)}")

    def necessary(self, node: Node) -> Code:
        """Return code that gives zero where `node` is false, and no answer elsewhere."""
        return self.truth(node) + unless(integer(0) + ops("end")) + _FAIL

    def value(self, node: Node) -> tuple[Code, int]:
        """Return the code, and the size of the float that its double stands for, or else 0."""
        if found := self._real(node):
            return found
        return self._ask(self._text(node)), 0

    def address(self, node: Node) -> Code:
        kind = self.object_type(node)
        if kind is None:
            raise Unsupported("not an object")
        if node.word in self._given:
            return integer(self._given[node.word][0])
        try:
            code = self._ask(f"& {self._object_text(node)}")
        except _OptimizedOut:
            self.optimized_out = True
            return _FAIL
        return code + ops("ref64") if kind.strip_typedefs().code in scalars.REFERENCES else code

    def object_type(self, node: Node) -> gdb.Type | None:
        """Return the declared type of a variable, element or member; None for other nodes."""
        if node.word in self._given:
            return self._given[node.word][1]
        if node.kind == "name":
            if self._block is None:
                raise Unsupported("no symbols")
            symbol, is_member = gdb.lookup_symbol(node.word, self._block)
            if is_member:
                return self.object_type(Node("member", "->" + node.word, (Node("name", "this"),)))
            if symbol is None or symbol.type is None or symbol.addr_class == gdb.SYMBOL_LOC_TYPEDEF:
                raise Unsupported(f"no variable {node.word}")
            return symbol.type
        if node.kind == "index" or node[:2] == ("unary", "*"):
            return self._pointee(node.operands[0])
        if node.kind != "member":
            return None
        owner = self.object_type(node.operands[0])
        if owner is None or scalars.plain(owner).code not in _RECORDS:
            owner = self._pointee(node.operands[0])
        if found := _member_type(scalars.plain(owner), node.word.lstrip(".->")):
            return found[0]
        raise Unsupported(f"no member {node.word}")

    def _pointee(self, node: Node) -> gdb.Type:
        if node.kind == "binary" and node.word in "+-":
            return self._pointee(node.operands[0])
        kind = _named_type(node.word) if node.kind == "cast" else self.object_type(node)
        if kind is None or kind.strip_typedefs().code not in _SEQUENCES:
            raise Unsupported("not a plain pointer or array")
        return kind.strip_typedefs().target()

    def _ask_gdb(self, text: str) -> Code:
        try:
            listing = agent_listing(text, self._pc, self._linespec)
        except gdb.error as error:
            missing = "optimized out" in str(error)
            raise (_OptimizedOut if missing else Unsupported)(str(error)) from None
        if listing is None:
            raise Unsupported("gdb has not compiled it for this PC")
        return bytecode.fill(bytecode.parse(listing), self._holes)

    def _hole(self, code: Code, kind: str = "int") -> str:
        address = _FIRST_HOLE + len(self._holes)
        self._holes[address] = code
        return f"(*({kind} *) {address:#x})"

    def _object_text(self, node: Node) -> str:
        operands = [
            self._object_text(operand) if self._is_aggregate(operand) else self._text(operand)
            for operand in node.operands
        ]
        return node.spell(operands)

    def _is_aggregate(self, node: Node) -> bool:
        kind = self.object_type(node)
        return kind is not None and scalars.plain(kind).code in (*_RECORDS, *_SEQUENCES)

    def _truth_text(self, node: Node) -> str:
        found = self._real(node)
        return self._hole(found.code + real(0) + _COMPARISONS["!="]) if found else self._text(node)

    def _integer_text(self, node: Node) -> str:
        """Return text that gdb compiles faithfully, for a node that is not a float."""
        if node[:2] == ("unary", "&"):
            return self._address_text(node.operands[0])
        if self._real(node):
            raise Unsupported("a float where an integer is needed")
        if (kind := self.object_type(node)) is not None:
            return self._variable_text(node, kind)
        if node.word in ("!", "&&", "||"):
            return node.spell([self._truth_text(operand) for operand in node.operands])
        reals = [self._real(operand) for operand in node.operands]
        if node.kind == "test":
            test = "is_nan" if node.word == "$isnan" else "is_inf"
            return self._hole(self._as_real(node.operands[0], 8) + ops(test))
        if node.kind == "binary" and node.word in _COMPARISONS and any(reals):
            return self._hole(self._pair(node).code + _COMPARISONS[node.word])
        if node.kind == "cast" and reals[0]:
            return node.spell([self._hole(reals[0].code + ops("truncate"), "long")])
        count = node.operands[-1].word if node.word in ("<<", ">>") else "0"
        if node.kind == "choice" or not count.isdigit() or int(count) >= 32:
            raise Unsupported("gdb's evaluator and its compiler can disagree on this")
        return node.spell([self._text(operand) for operand in node.operands])

    def _address_text(self, node: Node) -> str:
        kind = self.object_type(node)
        if kind is None or kind.strip_typedefs().code in scalars.REFERENCES:
            raise Unsupported("the address of a reference")
        return f"(& {self._object_text(node)})"

    def _variable_text(self, node: Node, kind: gdb.Type) -> str:
        form = scalars.form_of(kind)
        if kind.strip_typedefs().code in scalars.REFERENCES or node.word in self._given:
            if form is None:
                raise Unsupported("a reference to something other than a number")
            name = ("signed " if form[0] == "i" else "unsigned ") + _INTEGER_NAMES[form[1]]
            return self._hole(self.address(node) + ops(f"ref{8 * int(form[1])}"), name)
        if form is None and scalars.plain(kind).code not in _SEQUENCES:
            raise Unsupported("not a scalar")
        text = self._object_text(node)
        try:
            self._ask(text if form else f"& {text}")
        except _OptimizedOut:
            self.optimized_out = True
            return self._hole(_FAIL, "long")
        return text

    def _compile_real(self, node: Node) -> _Real | None:
        """Return None if the node is not a float."""
        if node.kind == "real":
            literal = gdb.parse_and_eval(node.word)
            return _Real(real(float(literal)), literal.type.sizeof)
        if (kind := self.object_type(node)) is not None:
            if (form := scalars.form_of(kind)) not in scalars.REALS:
                return None
            if form in small_floats.FORMATS:
                return _Real(self.address(node) + _small_load(small_floats.FORMATS[form]), 4)
            return _Real(self.address(node) + ops(_LOADS[form]), scalars.plain(kind).sizeof)
        if node.kind == "cast" and (target := _named_type(node.word)).code == gdb.TYPE_CODE_FLT:
            size = target.sizeof
            return _Real(_rounded(self._as_real(node.operands[0], 8), size), size)
        if node.word not in _ARITHMETIC or not any(map(self._real, node.operands)):
            return None
        if node.kind == "binary":
            code, size = self._pair(node)
            return _Real(_rounded(code + ops(_ARITHMETIC[node.word]), size), size)
        operand = self._real(node.operands[0])
        if operand is None or node.word == "+":
            return operand
        return _Real(real(0) + operand.code + ops("float_sub"), operand.size)  # As gdb negates.

    def _pair(self, node: Node) -> _Real:
        """Push both operands. As in C, an integer takes the type of the float beside it."""
        size = max(found.size for found in map(self._real, node.operands) if found)
        left, right = (self._as_real(operand, size) for operand in node.operands)
        return _Real(left + right, size)

    def _as_real(self, node: Node, size: int) -> Code:
        if found := self._real(node):
            return found.code
        text = self._text(node)
        if (
            node.kind == "integer"
            and 0 <= (n := int(gdb.parse_and_eval(text))) <= _EXACT_IN_ANY_FLOAT
        ):
            return real(n)
        # A word that looks negative may be a huge unsigned one, and past 2**53 we round twice.
        code = self._ask(text) + ops("dup") + integer(0) + ops("less_signed log_not")
        code += unless(self._ask(f"{text} < 0") + unless(_GIVE_UP))
        code += ops("dup") + integer(2**53) + ops("add") + integer(2**54) + ops("less_unsigned")
        return _rounded(code + unless(_GIVE_UP) + ops("from_integer"), size)


def _small_load(form: small_floats.Format) -> Code:
    """Move a byte's fields to where a bfloat16 has them, and scale that."""
    code = ops("ref8 dup") + integer((1 << form.sign_bit) - 1) + ops("bit_and")
    code += integer(7 - form.fraction_bits) + ops("lsh")
    if form.signed:
        code += [bytecode.Op("pick", 1)] + integer(1 << form.sign_bit) + ops("bit_and")
        code += integer(15 - form.sign_bit) + ops("lsh bit_or")
    code += ops("from_bfloat") + real(2.0 ** (127 - form.bias)) + ops("float_mul")
    for byte, value in form.special:
        code += (
            [bytecode.Op("pick", 1)] + integer(byte) + ops("sub") + unless(ops("pop") + real(value))
        )
    return code + ops("swap pop")


def _rounded(code: Code, size: int) -> Code:
    """Round to a float of that size. Subnormal results depend on how gdb was built."""
    if size not in _SMALLEST_NORMAL:
        raise Unsupported("arithmetic in this precision")
    least = _SMALLEST_NORMAL[size]
    magnitude = ops("dup") + integer(2**63 - 1) + ops("bit_and") + integer(1) + ops("sub")
    subnormal = magnitude + integer(real(least)[0].operand - 1) + ops("less_unsigned")
    code = code + subnormal + ops("log_not") + unless(_GIVE_UP)
    return code + ops("round_to_float") if size == 4 else code


def _named_type(name: str) -> gdb.Type:
    return gdb.parse_and_eval(f"({name} *) 0").type.target().strip_typedefs()


def _member_type(owner: gdb.Type, name: str) -> list[gdb.Type]:
    fields = owner.fields() if owner.code in _RECORDS else []
    found = [field.type for field in fields if field.name == name and field.type is not None]
    for field in fields:
        if not found and field.type is not None and (field.is_base_class or not field.name):
            found = _member_type(scalars.plain(field.type), name)
    return found
