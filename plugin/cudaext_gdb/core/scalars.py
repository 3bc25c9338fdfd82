"""Which kind of number a gdb type holds."""

import re
from collections.abc import Sequence

import gdb

from cudaext import arrays, small_floats

REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
INTEGERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_BOOL)
REALS = ("f2", "f4", "f8", *arrays.WIDENED)
#: Two-byte floats, which gdb may know only as structs. nvcc leaves namespaces out of GPU code.
_SHORT = {
    "f2": re.compile(r"__half(_raw)?|_Float16|(c10::)?Half|(cutlass::)?half_t"),
    arrays.BFLOAT: re.compile(
        r"__nv_bfloat16(_raw)?|__bf16|(c10::)?BFloat16|(cutlass::)?bfloat16_t"
    ),
}
#: CUDA's, PyTorch's and CUTLASS's, with the format and any count in their names.
_TINY = re.compile(
    r"__nv_fp[864](?:x(?P<count>[24]))?_(?P<a>e\dm\d)"
    r"|(?:c10::)?Float8_(?P<b>e\dm\d(?:fnuz)?)(?:fnu?)?"
    r"|(?:cutlass::)?float_(?:u(?=e8))?(?P<c>e4m3|e5m2|e8m0)_t"
)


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


def small_reals(kind: gdb.Type) -> tuple[str, int] | None:
    """Return the format of a small float, or of a pack of them, and how many there are."""
    name = (kind := plain(kind)).name or ""
    if kind.code == gdb.TYPE_CODE_STRUCT and not name.startswith("__"):
        # A program's own type can have the same name.
        members = [field.name for field in kind.fields() if hasattr(field, "bitpos")]
        if members not in (["x"], ["storage"]) and not any(
            it.is_base_class for it in kind.fields()
        ):
            return None
    for short, names in _SHORT.items():
        if kind.sizeof == 2 and names.fullmatch(name):
            return short, 1
    if not (found := _TINY.fullmatch(name)):
        return None
    form, count = found["a"] or found["b"] or found["c"], int(found["count"] or 1)
    if form == "e2m1" and count == 2 * kind.sizeof:
        return small_floats.NIBBLES, count
    return (form, count) if form in small_floats.FORMATS and count == kind.sizeof else None


def form_of(kind: gdb.Type) -> str | None:
    """Return one of `arrays.FORMATS`, or None if this is not a number."""
    kind = plain(kind)
    if small := small_reals(kind):
        return small[0] if small[1] == 1 else None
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
    return unpacked(value, form)[0]


def unpacked(value: gdb.Value, form: str) -> Sequence[float]:
    """Return the numbers in a struct of small floats. Its one member holds their bits."""
    size = plain(value.type).sizeof
    while plain(value.type).code == gdb.TYPE_CODE_STRUCT:
        value = value[next(f for f in plain(value.type).fields() if hasattr(f, "bitpos"))]
    return arrays.decode((int(value) % (1 << 8 * size)).to_bytes(size, "little"), form)
