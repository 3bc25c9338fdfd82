"""Running gdb's commands."""

import re

import gdb

from cudaext.text import decoded, encoded
from cudaext_gdb.gdbx.quoting import one_line


def run(command: str) -> str:
    """Run a gdb command without showing its output.

    While the program runs, it must not fail: gdb 13 takes that as a reason to show the prompt.
    """
    command = one_line(command)
    gdb.flush()  # Or gdb 18's MI would put the user's unfinished line in the capture.
    try:
        return unwrapped(gdb.execute(command, to_string=True))
    except UnicodeDecodeError as error:
        return unwrapped(decoded(error.object))


def unwrapped(text: str) -> str:
    """Under MI, gdb 18 captures text as the records that it would have sent (test_mi.py)."""
    if '~"' in text and gdb.execute("echo x", to_string=True) != "x":
        return re.sub(r'~"(.*)"\n', lambda record: _unescaped(record[1]), text)
    return text


def _unescaped(text: str) -> str:
    standard = re.sub(r"\\.", lambda escape: escape[0].replace("e", "033"), text)
    return decoded(encoded(standard).decode("unicode_escape").encode("latin-1"))


def gdb_major() -> int:
    return int(gdb.parse_and_eval("$_gdb_major"))


def yield_to_ctrl_c() -> None:
    """Only inside a command. At a stop, this would set off a breakpoint's `commands`."""
    run("echo")  # Any command looks for it.


def interpreter() -> str | None:
    """Return the name that gdb's MI or DAP was started by, if it was."""
    with open("/proc/self/cmdline", "rb") as arguments:
        own = arguments.read().partition(b"\0--args\0")[0] + b"\0"
    option = re.search(rb"\0--?(?:i|inte\w*|ui)[=\0](mi\d?|dap)\0", own)
    return option[1].decode() if option else None


def speaks_mi() -> bool:
    return (interpreter() or "").startswith("mi")
