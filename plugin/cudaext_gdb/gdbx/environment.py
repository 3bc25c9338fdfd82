"""The environment that the selected inferior's next run gets."""

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.quoting import one_line


def get(name: str) -> str | None:
    _, found, value = run(f"show environment {name}").partition(f"{name} = ")
    return value.removesuffix("\n") if found else None


def put(name: str, value: str | None) -> None:
    command = f"set environment {name}={one_line(value)}" if value else f"unset environment {name}"
    gdb.execute(command)
