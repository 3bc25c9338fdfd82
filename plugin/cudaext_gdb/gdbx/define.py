"""The shape of new commands and convenience functions. A body's docstring is its help."""

from collections.abc import Callable, Iterable

import gdb

from cudaext_gdb.gdbx.output import as_gdb_errors

#: One of gdb's COMPLETE_ constants, or what gives the candidate words.
Completer = int | Callable[[], Iterable[str]]


def _help(text: str | None) -> str:
    return "\n".join(map(str.strip, (text or "").splitlines()))


class Command(gdb.Command):
    """`body` takes the argument text. The first completer that has anything to offer is used."""

    def __init__(
        self,
        name: str,
        body: Callable[[str], None],
        *completers: Completer,
        text: str | None = None,
        prefix: bool = False,
    ) -> None:
        self.__doc__ = _help(text or body.__doc__)
        self._body, self._completers = body, completers
        kind = gdb.COMMAND_STATUS if name.startswith("info") else gdb.COMMAND_RUNNING
        super().__init__(name, kind, prefix=prefix)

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


def prefix_command(
    name: str, text: str, noun: str = "command", known: Callable[[str], bool] = lambda _: False
) -> None:
    """`known` is offered an argument that names no subcommand, and says if it has dealt with it."""

    def body(argument: str) -> None:
        if argument and known(argument):
            return
        if argument:
            raise gdb.GdbError(f'There is no {noun} "{name} {argument}". Try "help {name}".')
        gdb.execute(f"help {name}")

    Command(name, body, text=text, prefix=True)


def abbreviate(short: str, last_word: str) -> None:
    gdb.execute(f"alias -a {short} = {short.rpartition(' ')[0]} {last_word}")


def refuse_arguments(name: str, argument: str) -> None:
    if argument:
        raise gdb.GdbError(f'"{name}" takes no argument.')


class Function(gdb.Function):
    """`$name`. The second line of its help is the usage."""

    def __init__(
        self,
        name: str,
        arity: int,
        body: Callable[..., "gdb.Value | bool"],
        text: str | None = None,
    ) -> None:
        self.__doc__ = _help(text or body.__doc__)
        self._arity, self._body = arity, body
        super().__init__(name)

    def invoke(self, *arguments: gdb.Value) -> "gdb.Value | bool":
        if len(arguments) != self._arity:
            raise gdb.GdbError(str(self.__doc__).splitlines()[1])
        with as_gdb_errors():
            return self._body(*arguments)


class MiCommand(gdb.MICommand):
    def __init__(self, name: str, answer: Callable[[str], dict[str, object]]) -> None:
        self._answer = answer
        super().__init__(name)

    def invoke(self, arguments: list[str]) -> dict[str, object]:
        with as_gdb_errors():
            return self._answer(" ".join(arguments))
