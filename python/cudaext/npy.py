"""NumPy's .npy format, version 1.0."""

import struct

_MAGIC = b"\x93NUMPY\x01\x00"
_ALIGNMENT = 64


def header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """Return what precedes the elements, which follow in C order. `dtype` is such as `<f4`."""
    text = repr({"descr": dtype, "fortran_order": False, "shape": shape}).encode()
    text += b" " * (-(len(_MAGIC) + 2 + len(text) + 1) % _ALIGNMENT) + b"\n"
    return _MAGIC + struct.pack("<H", len(text)) + text
