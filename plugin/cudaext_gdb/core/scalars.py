"""Which kind of number a gdb type holds."""

import gdb

from cudaext import arrays

REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
INTEGERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_BOOL)
REALS = ("f2", "f4", "f8", arrays.BFLOAT)
#: Two-byte floats, which gdb may know only as structs.
_SHORT_REALS = {
    **dict.fromkeys(("__half", "__half_raw", "_Float16", "c10::Half", "cutlass::half_t"), "f2"),
    **dict.fromkeys(
        ("__nv_bfloat16", "__nv_bfloat16_raw", "__bf16", "c10::BFloat16", "cutlass::bfloat16_t"),
        arrays.BFLOAT,
    ),
}


def plain(kind: gdb.Type) -> gdb.Type:
    """Return the type behind any typedefs and references."""
    kind = kind.strip_typedefs()
    return (kind.target().strip_typedefs() if kind.code in REFERENCES else kind).unqualified()


def referent(value: gdb.Value) -> gdb.Value:
    return value.referenced_value() if value.type.strip_typedefs().code in REFERENCES else value


def address(value: gdb.Value) -> int | None:
    """To give an array such as `$gpu(p, 8)` an address, gdb would call the program's malloc."""
    while (kind := value.type.strip_typedefs()).code == gdb.TYPE_CODE_ARRAY:
        value = value[kind.range()[0]]
    if kind.code == gdb.TYPE_CODE_STRING or value.address is None:
        return None
    return int(value.address)


def form_of(kind: gdb.Type) -> str | None:
    """Return one of `arrays.FORMATS`, or None if this is not a number."""
    kind = plain(kind)
    if kind.sizeof == 2 and kind.name in _SHORT_REALS:
        return _SHORT_REALS[kind.name]
    if kind.code == gdb.TYPE_CODE_FLT and kind.sizeof > 2:
        form = f"f{kind.sizeof}"
    elif kind.code == gdb.TYPE_CODE_BOOL:
        form = f"b{kind.sizeof}"
    elif kind.code in INTEGERS:
        form = f"{'i' if kind.is_signed else 'u'}{kind.sizeof}"
    else:
        return None
    return form if form in arrays.FORMATS else None


def real(value: gdb.Value) -> float:
    """Return any number as a float. Raise gdb.GdbError for what is not a number."""
    value = referent(value)
    kind, form = plain(value.type), form_of(value.type)
    if kind.code == gdb.TYPE_CODE_FLT:
        return float(value)
    if form is None:
        raise gdb.GdbError(f'Expected a number, not a value of type "{value.type}".')
    if form not in REALS:
        return float(int(value))
    while plain(value.type).code == gdb.TYPE_CODE_STRUCT:
        value = value[next(f for f in plain(value.type).fields() if hasattr(f, "bitpos"))]
    return arrays.decode((int(value) & 0xFFFF).to_bytes(2, "little"), form)[0]
