"""gdb's agent bytecode, with the floating-point operations that the engine adds to it."""

import struct
from dataclasses import dataclass
from itertools import accumulate

_NAMES = {
    0x02: "add sub mul div_signed div_unsigned rem_signed rem_unsigned lsh rsh_signed rsh_unsigned",
    0x0E: "log_not bit_and bit_or bit_xor bit_not equal less_signed less_unsigned ext",
    0x17: "ref8 ref16 ref32 ref64",
    0x20: "if_goto goto const8 const16 const32 const64 reg end dup pop zero_ext swap",
    0x32: "pick rot",
    # The engine's own. A float of any size is a double on the stack.
    0x80: "from_integer from_float from_half from_bfloat round_to_float is_nan is_inf truncate",
    0x88: "float_add float_sub float_mul float_div float_less float_equal",
}
_OPCODES = {name: n for first, row in _NAMES.items() for n, name in enumerate(row.split(), first)}
_OPERAND_SIZES = {
    **dict.fromkeys(("ext", "zero_ext", "pick", "const8"), 1),
    **dict.fromkeys(("if_goto", "goto", "reg", "const16"), 2),
    "const32": 4,
    "const64": 8,
}
_JUMPS = ("if_goto", "goto")
_LONGEST = 0xFFFF


class Unsupported(Exception):
    """There is no bytecode that means exactly this, so gdb has to evaluate it."""


@dataclass(frozen=True)
class Op:
    """An instruction. A jump's operand counts the instructions it skips, so code can be joined."""

    name: str
    operand: int = 0


Code = list[Op]


def ops(names: str) -> Code:
    return [Op(name) for name in names.split()]


def integer(value: int) -> Code:
    return [Op("const64", value % 2**64)]


def real(value: float) -> Code:
    return integer(int.from_bytes(struct.pack("<d", value), "little"))


def unless(code: Code) -> Code:
    """Pop a word, and run `code` if it is zero."""
    return [Op("if_goto", len(code)), *code]


def parse(listing: str) -> Code:
    """Read one scope of the output of `maint agent-eval`, less its final `end`."""
    lines = (line.split() for line in listing.splitlines())
    rows = [row for row in lines if row and row[0] != "Reg"]
    if not rows or rows[-1][1:] != ["end"]:
        raise Unsupported("the listing is incomplete")
    index_at = {row[0]: index for index, row in enumerate(rows)}
    code = []
    try:
        for index, (_, name, *operands) in enumerate(rows[:-1]):
            if name not in _OPCODES or len(operands) != (name in _OPERAND_SIZES):
                raise Unsupported(name)
            if name in _JUMPS:
                code.append(Op(name, index_at[operands[0]] - index - 1))
            else:
                code.append(Op(name, int(operands[0]) % 2**64 if operands else 0))
    except (KeyError, ValueError) as error:
        raise Unsupported(str(error)) from None
    return code


def fill(code: Code, holes: dict[int, Code]) -> Code:
    """Replace each load from an address in `holes` with the code that is given for it."""
    parts = [[op] for op in code]
    for index, op in enumerate(code):
        if op.name == "const64" and op.operand in holes:
            if not "".join(load.name for load in code[index + 1 : index + 2]).startswith("ref"):
                raise Unsupported("the address of a value that has none")
            parts[index], parts[index + 1] = holes[op.operand], []
    starts = [0, *accumulate(map(len, parts))]
    for index, op in enumerate(code):
        if op.name in _JUMPS:
            parts[index] = [Op(op.name, starts[index + 1 + op.operand] - starts[index + 1])]
    return [op for part in parts for op in part]


def assemble(code: Code) -> bytes:
    code = [*code, Op("end")]
    offsets = [0, *accumulate(1 + _OPERAND_SIZES.get(op.name, 0) for op in code)]
    if offsets[-1] > _LONGEST:
        raise Unsupported("the code is too long")
    out = bytearray()
    for index, op in enumerate(code):
        size = _OPERAND_SIZES.get(op.name, 0)
        operand = offsets[index + 1 + op.operand] if op.name in _JUMPS else op.operand
        out.append(_OPCODES[op.name])
        out += (operand % 256**size).to_bytes(size, "big")
    return bytes(out)
