"""Python functions as gdb's command hooks."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.output import as_gdb_errors

_DOOR = "maintenance cudaext-hook"


def _name(kind: str, command: str) -> str:
    prefix, space, name = command.rpartition(" ")
    return f"{prefix}{space}{kind}-{name}"


def _body(hook: str, listing: str | None = None) -> str:
    listing = run("show user") if listing is None else listing
    lines = listing.partition(f'User command "{hook}":\n')[2].split("\n")
    return "\n".join(itertools.takewhile(lambda line: line.startswith("  "), lines)).strip()


class Hooks(gdb.Command):
    """Run one of cudaext's command hooks."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Callable[[], object]]] = {}
        self._listing: str | None = None
        super().__init__(_DOOR, gdb.COMMAND_MAINTENANCE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        with as_gdb_errors():
            for action in self._actions.get(argument, ()):
                action()

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Ask gdb for the user's hooks once, for all that are added within this."""
        self._listing = run("show user")
        try:
            yield
        finally:
            self._listing = None

    def _add(self, hook: str, action: Callable[[], object]) -> None:
        """A command has one hook of each kind. If the user has it, it stays theirs."""
        if hook not in self._actions and not _body(hook, self._listing):
            gdb.execute(f"define {hook}\n{_DOOR} {hook}\nend")
        if action not in self._actions.setdefault(hook, []):
            self._actions[hook].append(action)

    def before(self, command: str, action: Callable[[], object]) -> None:
        """In a thread that has ended unreported, any hook fails, and its command with it."""
        self._add(_name("hook", command), action)

    def no_longer_before(self, command: str, action: Callable[[], object]) -> None:
        self._remove(_name("hook", command), action)

    def no_longer_after(self, command: str, action: Callable[[], object]) -> None:
        self._remove(_name("hookpost", command), action)

    def _remove(self, hook: str, action: Callable[[], object]) -> None:
        if others := [it for it in self._actions.pop(hook, ()) if it != action]:
            self._actions[hook] = others
        elif _body(hook, self._listing) == f"{_DOOR} {hook}":
            gdb.execute(f"define {hook}\nend")  # gdb can empty a hook, but not delete it.

    def after(self, command: str, action: Callable[[], object]) -> None:
        """It is not called if the command fails."""
        self._add(_name("hookpost", command), action)

    def silently(self, action: Callable[[], object]) -> None:
        """Call `action` inside a command, which captures gdb's warnings and frees its values."""
        self._actions["silently"] = [action]
        run(f"{_DOOR} silently")
