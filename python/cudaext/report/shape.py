"""Checks decoded JSON against type annotations, so that a schema is written only once."""

import functools
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal

Check = Callable[[Any], None]

_MISSING = object()
_INTEGER_LIMIT = 1 << 64


class ShapeError(Exception):
    """The value at `where` (such as `.kernels[0].name`) is not what was `expected`."""

    def __init__(self, expected: str) -> None:
        super().__init__(expected)
        self.expected = expected
        self.where = ""


@functools.cache
def checker(annotation: Any) -> Check:
    """Return a function that raises ShapeError unless its argument fits `annotation`.

    Knows int, str, Literal, `T | None`, list[T], Annotated[list[T], length] and TypedDict.
    Keys that a TypedDict does not name are allowed.
    """
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is int:
        return _integer
    if annotation is str:
        return _string
    if origin is Literal:
        return _one_of(arguments)
    if origin in (typing.Union, types.UnionType):
        return _optional(checker(arguments[0]))
    if origin is list:
        return _list(checker(arguments[0]), None)
    if origin is Annotated:
        return _list(checker(typing.get_args(arguments[0])[0]), arguments[1])
    hints = typing.get_type_hints(annotation, include_extras=True)
    return _record(
        [(name, checker(hint)) for name, hint in hints.items()], annotation.__optional_keys__
    )


def _integer(value: Any) -> None:
    if type(value) is not int or not -_INTEGER_LIMIT < value < _INTEGER_LIMIT:
        raise ShapeError("a 64-bit integer")


def _string(value: Any) -> None:
    if type(value) is not str:
        raise ShapeError("a string")


def _one_of(choices: tuple[str, ...]) -> Check:
    def check(value: Any) -> None:
        if value not in choices:
            raise ShapeError("one of " + ", ".join(choices))

    return check


def _optional(check_value: Check) -> Check:
    def check(value: Any) -> None:
        if value is not None:
            check_value(value)

    return check


def _list(check_item: Check, length: int | None) -> Check:
    def check(value: Any) -> None:
        if type(value) is not list or (length is not None and len(value) != length):
            raise ShapeError("a list" if length is None else f"a list of {length}")
        for index, item in enumerate(value):
            try:
                check_item(item)
            except ShapeError as error:
                error.where = f"[{index}]{error.where}"
                raise

    return check


def _record(fields: list[tuple[str, Check]], optional: frozenset[str]) -> Check:
    def check(value: Any) -> None:
        if type(value) is not dict:
            raise ShapeError("an object")
        for name, check_field in fields:
            if name in optional and name not in value:
                continue
            try:
                check_field(value.get(name, _MISSING))
            except ShapeError as error:
                error.where = f".{name}{error.where}"
                raise

    return check
