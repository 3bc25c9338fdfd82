"""Python functions as gdb's command hooks."""

from collections.abc import Callable

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.output import as_gdb_errors

_DOOR = "maintenance cudaext-hook"


class Hooks(gdb.Command):
    """Run one of cudaext's command hooks."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Callable[[], object]]] = {}
        super().__init__(_DOOR, gdb.COMMAND_MAINTENANCE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        with as_gdb_errors():
            for action in self._actions.get(argument, ()):
                action()

    def _add(self, hook: str, action: Callable[[], object]) -> None:
        """A command has one hook of each kind. If the user has it, it stays theirs."""
        if hook not in self._actions and f'User command "{hook}"' not in run("show user"):
            gdb.execute(f"define {hook}\n{_DOOR} {hook}\nend")
        if action not in self._actions.setdefault(hook, []):
            self._actions[hook].append(action)

    def before(self, command: str, action: Callable[[], object]) -> None:
        prefix, space, name = command.rpartition(" ")
        self._add(f"{prefix}{space}hook-{name}", action)

    def after(self, command: str, action: Callable[[], object]) -> None:
        """It is not called if the command fails."""
        prefix, space, name = command.rpartition(" ")
        self._add(f"{prefix}{space}hookpost-{name}", action)

    def silently(self, action: Callable[[], object]) -> None:
        """Call `action` inside a command, which is the one way to capture gdb's warnings."""
        self._actions["silently"] = [action]
        run(f"{_DOOR} silently")
