"""The shape that all of our commands share."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import gdb

from cudaext_gdb.guest import as_gdb_errors

_Body = TypeVar("_Body", bound=Callable[[str], None])
#: One of gdb's COMPLETE_ constants, or what gives the candidate words.
Completer = int | Callable[[], Iterable[str]]


def help_text(body: object) -> str:
    # Not inspect.cleandoc: that module is slow to import, and this runs as gdb starts.
    return "\n".join(line.removeprefix("    ") for line in (body.__doc__ or "").splitlines())


class _Command(gdb.Command):
    def __init__(
        self, name: str, body: Callable[[str], None], completers: list[Completer], prefix: bool
    ) -> None:
        self.__doc__ = help_text(body)
        self._body, self._completers = body, completers
        super().__init__(
            name,
            gdb.COMMAND_STATUS if name.startswith("info") else gdb.COMMAND_RUNNING,
            prefix=prefix,
        )

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        with as_gdb_errors():
            self._body(argument.strip())

    def complete(self, text: str, word: str | None) -> int | list[str]:
        whole = text.rpartition(" ")[2]
        for completer in self._completers:
            if isinstance(completer, int):
                return completer
            with as_gdb_errors():
                found = {each for each in completer() if each.startswith(whole)}
            # gdb first asks with no word, and then breaks words at punctuation too.
            if found and word in (None, whole):
                return sorted(found)
        return gdb.COMPLETE_NONE


def refuse_arguments(name: str, argument: str) -> None:
    if argument:
        raise gdb.GdbError(f'"{name}" takes no argument.')


def command(name: str, *completers: Completer, prefix: bool = False) -> Callable[[_Body], _Body]:
    """Register a function of the argument text as a command. Its docstring is the help.

    The first of `completers` that has anything to offer is used.
    """

    def register(body: _Body) -> _Body:
        _Command(name, body, list(completers), prefix)
        return body

    return register
