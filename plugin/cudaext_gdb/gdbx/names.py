"""Names and paths as gdb's Python gives them, whatever the locale."""

import locale

import gdb

from cudaext.text import decoded


def allow_any_name() -> None:
    """In the C locale, gdb raises UnicodeError for each name that is not ASCII."""
    ascii_only = locale.nl_langinfo(locale.CODESET) in ("ANSI_X3.4-1968", "ASCII", "US-ASCII")
    if ascii_only and gdb.parameter("host-charset") == "auto":
        gdb.execute("set host-charset UTF-8", to_string=True)


def text_of(owner: object, attribute: str, *arguments: object) -> str:
    """Return a string attribute or a method's result; "" for None. It need not be UTF-8."""
    try:
        value = getattr(owner, attribute)
        return str((value(*arguments) if callable(value) else value) or "")
    except UnicodeDecodeError as error:
        return decoded(error.object)


def location_line(location: gdb.BreakpointLocation) -> int | None:
    try:
        return location.source[1] if location.source else None
    except UnicodeDecodeError:
        return gdb.find_pc_line(location.address).line or None
