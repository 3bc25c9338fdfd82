"""The commands. Each imports its logic when first used, so that loading the plugin stays quick."""

import importlib

import gdb

from cudaext_gdb.command import command

_MODULES = (
    "control",
    "info",
    "post_mortem",
    "doctor",
    "compatibility",
    "mi",
    "grid",
    "memory",
    "machine",
)


def register() -> None:
    @command("cuda", prefix=True)
    def cuda(argument: str) -> None:
        """Debug CUDA kernels.
        gdb's own break, next, step, finish, backtrace and print work on GPU threads. These
        commands choose the thread, and do what gdb has no word for. See also "info cuda"."""
        _list("cuda", argument)

    @command("info cuda", prefix=True)
    def info_cuda(argument: str) -> None:
        """Show what is on the GPU."""
        _list("info cuda", argument)

    for name in _MODULES:
        importlib.import_module(f"{__name__}.{name}")


def _list(prefix: str, argument: str) -> None:
    if argument:
        raise gdb.GdbError(f'There is no command "{prefix} {argument}". Try "help {prefix}".')
    gdb.execute(f"help {prefix}")
