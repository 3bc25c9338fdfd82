"""The one door through which a name or a path gets into a gdb command, or out of one."""

import os
import re

import gdb

from cudaext.text import decoded, encoded, os_name, printable

_BREAKS_A_LINE = re.compile(r"[\0\n\r\ud800-\udfff]")


def one_line(text: str) -> str:
    """Return `text` as gdb takes it. gdb would run each line of it as a command of its own."""
    text = decoded(encoded(text))
    if _BREAKS_A_LINE.search(text):
        raise gdb.error(f'gdb cannot be given the text "{printable(text)}"')
    return text


def quoted(text: str) -> str:
    """Return one argument of a command that splits its arguments as a shell does."""
    return '"' + one_line(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def source_line(file: str, line: int) -> str | None:
    """Return a location, or None for a name that gdb's locations have no way to spell."""
    quote = "'" if '"' in file else '"'
    return None if quote in file or _BREAKS_A_LINE.search(file) else f"{quote}{file}{quote}:{line}"


def path_argument(text: str) -> str:
    """Read the rest of a command line as a path, bare or quoted, for the `os` module."""
    bare = os.path.expanduser(os_name(text.strip()))
    if os.path.lexists(bare) or not re.search(r"""^["']|\\ """, text.strip()):
        return bare
    import shlex

    try:
        (word,) = shlex.split(text)
    except ValueError:
        return bare
    return os.path.expanduser(os_name(word))
