"""Text from a program, which may hold anything.

Inside cudaext it is UTF-8 whatever the locale, with other bytes kept as surrogates.
"""

import os


def decoded(data: bytes | str) -> str:
    """Take bytes, or a name as the `os` module gives it."""
    return os.fsencode(data).decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def os_name(text: str) -> str:
    """Return a path as the `os` module takes it."""
    return os.fsdecode(encoded(text))


def printable(text: str) -> str:
    """Escape whatever a terminal would act on, or an encoder refuse."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def plural(count: int, noun: str) -> str:
    """Return, for example, `1 thread` or `32 threads`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
