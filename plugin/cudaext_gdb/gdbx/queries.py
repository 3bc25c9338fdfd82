"""What gdb's Python cannot tell, read from the output of its commands."""

import os
import re
from collections.abc import Collection
from typing import Literal

import gdb

from cudaext_gdb.gdbx.commands import run, unwrapped
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.parameters import setting
from cudaext_gdb.gdbx.quoting import one_line

_STOPS: tuple[tuple[Literal["step", "interrupt", "other"], str], ...] = (
    ("step", "after being stepped"),
    ("interrupt", "SIGINT"),
    ("other", r"It stopped (?!(at|with) signal SIGSTOP)"),
)


def why_stopped() -> Literal["step", "interrupt", "other", "attach"]:
    text = run("info program")
    return next((reason for reason, words in _STOPS if re.search(words, text)), "attach")


def is_executable(objfile: gdb.Objfile) -> bool:
    """Return whether it is the selected inferior's program, or that one's debug information."""
    own = text_of(gdb.selected_inferior().progspace, "filename")
    return text_of(objfile.owner or objfile, "filename") == own


def symbol_at(address: int) -> tuple[str, int] | None:
    """Return the symbol that covers an address, and the offset into it."""
    found = re.match(r"(.+?)(?: \+ (\d+))? in section ", run(f"info symbol {address:#x}"))
    return (found[1], int(found[2] or 0)) if found else None


def variables_at(address: int) -> list[gdb.Symbol]:
    """Return those of the name that covers an address. It runs no command, so a printer may ask."""
    pointer = gdb.Value(address).cast(gdb.lookup_type("char").pointer().pointer())
    found = re.search(r"<(.+?)(?:\+\d+)?>$", pointer.format_string(raw=True, symbols=True))
    if not found:
        return []
    everywhere = gdb.lookup_global_symbol(found[1])
    return [*gdb.lookup_static_symbols(found[1]), *([everywhere] if everywhere else [])]


def functions_starting(prefix: str) -> list[str]:
    """Return what follows an identifier's `prefix`, in each function name that has it."""
    return re.findall(prefix + r"(\w+)", run(f"info functions -q {prefix}"))


def source_files(pattern: str) -> set[str]:
    """Return the program's source files whose base names match a basic regular expression."""
    text = run(f"with width unlimited -- info sources -basename -- {pattern}")
    lists = (line for line in text.splitlines() if not line.endswith(":"))
    return {path for line in lists for path in line.split(", ") if path.startswith(("/", "."))}


def source_search() -> str:
    """Return text that changes with the places in which gdb looks for sources."""
    here = os.readlink("/proc/self/cwd")  # "pwd" fails in a folder that has been deleted.
    return run("show directories") + run("show substitute-path") + here


def program_environment() -> dict[str, str]:
    return dict(re.findall(r"^(\w+)=(.*)", run("show environment"), re.MULTILINE))


def condition_is_invalid(number: int, addresses: Collection[int]) -> bool:
    """Return whether gdb has refused a breakpoint's condition at all of these addresses."""
    rows = run(f"with print address on -- info breakpoints {number}").splitlines()
    rows = [row for row in rows if any(f"{address:016x}" in row for address in addresses)]
    return bool(rows) and all(" N* " in row for row in rows)


def untyped_names(number: int, condition: str) -> list[list[tuple[str, str]]]:
    """Set a breakpoint's condition again, to see how gdb reads it at each place that accepts it.

    Return, for each reading, the names that have no debug information, with their symbol files.
    """
    with setting("debug expression", "1"):  # gdb 13's "with" would add the tree of its own 0.
        text = run(f"condition -force {number} {condition}")
    trees = re.split(r"^Operation: ", text, flags=re.MULTILINE)[1:]
    return [re.findall(r"^ +Minsym (\w+) in objfile (.*)", it, re.MULTILINE) for it in trees]


def agent_listing(expression: str, pc: int, location: str | None) -> str | None:
    """Return gdb's bytecode for `pc`, one of `location`'s or else the innermost frame's."""
    command = f"maint agent-eval {one_line(expression)}"
    if location:  # The program may be running, and this keeps a failure from gdb 13's notice.
        thread = gdb.selected_thread()
        command = (
            f"thread apply {thread.inferior.num}.{thread.num} -q -s "
            f"maint agent-eval -at {location}, {one_line(expression)}"
        )
    _, found, rest = unwrapped(run(command)).partition(f"Scope: {pc:#x}\n")  # Captured twice.
    return rest.partition("Scope: ")[0] if found else None
