"""`cuda break-launch`."""

from cudaext_gdb.core import kernel_names
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say

_WORDS = ("all", "application", "system", "none")


def register(registry: Registry) -> None:
    def break_launch(_: GpuSession, argument: str) -> None:
        """Stop once at the start of each kernel launch.
        Usage: cuda break-launch [all | application | system | none | REGEX]
        "system" is the driver's own kernels. REGEX is searched for in the kernel's name.
        With no argument, show the setting."""
        if not argument:
            say(f"Break on kernel launch: {registry.launch_breaks}.")
            return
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
