"""What a breakpoint's location text names, as far as is needed to find the modules it may match."""

import re
from typing import NamedTuple


class Linespec(NamedTuple):
    file: str | None = None
    line: int | None = None
    #: The last identifier of the function's name: `scale` for `geo::scale<double>(double)`.
    function: str | None = None
    #: From the start of the function, for `cuda break kernel+0x80`.
    offset: int | None = None
    address: int | None = None


_OPTION = re.compile(r"(?:^|\s)-(source|function|line|label|qualified)(?=\s|$)")
_FILE = re.compile(r"(.*[^:]):(?!:)(.+)", re.DOTALL)
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\[abi:[^][]*\]")
_LABEL = "offset_"


def parse(text: str) -> Linespec:
    text = text.strip()
    if text.startswith("*"):
        address = re.fullmatch(r"\*\s*(0x[0-9a-fA-F]+)", text)
        return Linespec(address=int(address[1], 16) if address else None)
    first, *rest = _OPTION.split(text)
    parts = {name: value.strip() for name, value in zip(rest[::2], rest[1::2], strict=True)}
    if plain := first or parts.get("qualified"):
        if with_file := _FILE.fullmatch(plain):
            parts["source"], plain = with_file.groups()
        parts["line" if plain.strip("'\" ").isdecimal() else "function"] = plain
    file, line, function, label = (
        parts.get(name, "").strip("'\" ") for name in ("source", "line", "function", "label")
    )
    offset = re.fullmatch(_LABEL + "(0x[0-9a-f]+)", label)
    return Linespec(
        file or None,
        int(line) if line.isdecimal() else None,
        last_identifier(function),
        int(offset[1], 16) if offset else None,
    )


def last_identifier(name: str) -> str | None:
    removed = 1
    while removed:
        name, removed = _BRACKETS.subn("", name)
    words = [word for word in re.findall(r"[\w$]+", name) if word not in ("const", "volatile")]
    return words[-1] if words else None


def with_offset_as_label(text: str) -> str:
    """Turn `kernel+0x80` into the label that the symbol translator makes for that offset."""
    found = re.fullmatch(r"\s*(.*[\w>)'])\s*\+\s*(0x[0-9a-fA-F]+|\d+)\s*", text)
    if not found or text.lstrip().startswith("*"):
        return text
    offset = int(found[2], 16 if "x" in found[2] else 10)
    if offset % 16:
        raise ValueError(f"GPU instructions start at multiples of 16, and {found[2]} is not one.")
    return f"-function {found[1]} -label {_LABEL}{offset:#x}"


def split_condition(text: str) -> tuple[str, str | None]:
    """Split `LOCATION if CONDITION` at the first `if` that is outside quotes."""
    for found in re.finditer(r""""[^"]*"|'[^']*'|(\s+if\b\s*)""", text):
        if found[1]:
            return text[: found.start()], text[found.end() :]
    return text, None
