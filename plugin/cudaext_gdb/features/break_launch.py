"""`cuda break-launch`."""

import re

from cudaext_gdb.core import kernel_names
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say
from cudaext_gdb.gdbx.quoting import path_argument

_WORDS = ("all", "application", "system", "none")
_AT = re.compile(r"at\s+(.+):([1-9][0-9]{0,8})")


def register(registry: Registry) -> None:
    def break_launch(_: GpuSession, argument: str) -> None:
        """Stop once at the start of each kernel launch.
        Usage: cuda break-launch [all | application | system | none | REGEX | at FILE.py:LINE]
        "system" is the driver's own kernels. REGEX is searched for in the kernel's name.
        "at" takes the launches that have that line in their Python stack.
        With no argument, show the setting."""
        if not argument:
            line = registry.launch_line
            which = f"at {line[0]}:{line[1]}" if line else registry.launch_breaks
            say(f"Break on kernel launch: {which}.")
            return
        if at := _AT.fullmatch(argument):
            from cudaext_gdb.core import launch_line

            return launch_line.choose(registry, path_argument(at[1]), int(at[2]))
        registry.break_on_launch(argument)
        if argument not in _WORDS and argument.lower() in (*_WORDS, "on", "off", "yes", "no"):
            say(
                f'"{argument}" is taken as a regular expression for the kernel\'s name. '
                '"all" stops at every launch, and "none" at none.'
            )

    registry.command(
        "cuda break-launch",
        break_launch,
        lambda: (*_WORDS, *kernel_names.known(registry.current())),
    )
