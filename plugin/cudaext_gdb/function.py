"""The shape that all of our convenience functions share."""

from collections.abc import Callable
from typing import TypeVar

import gdb

from cudaext_gdb.command import help_text
from cudaext_gdb.guest import as_gdb_errors

_Body = TypeVar("_Body", bound=Callable[..., "gdb.Value | bool"])


class _Function(gdb.Function):
    def __init__(self, name: str, arity: int, body: Callable[..., "gdb.Value | bool"]) -> None:
        self.__doc__ = help_text(body)
        self._arity, self._body = arity, body
        super().__init__(name)

    def invoke(self, *arguments: gdb.Value) -> "gdb.Value | bool":
        if len(arguments) != self._arity:
            raise gdb.GdbError(help_text(self._body).splitlines()[1])
        with as_gdb_errors():
            return self._body(*arguments)


def function(name: str, arity: int) -> Callable[[_Body], _Body]:
    """Register `$name`. The docstring is its help, with the usage as the second line."""

    def register(body: _Body) -> _Body:
        _Function(name, arity, body)
        return body

    return register
