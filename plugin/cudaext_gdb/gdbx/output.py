"""What the user is told, and how failures reach them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import gdb

from cudaext import _native
from cudaext.text import decoded, encoded, printable

_P = ParamSpec("_P")
_R = TypeVar("_R")

#: Failures whose message is meant for the user.
EXPECTED = (_native.Error, gdb.error, gdb.GdbError, OSError, UnicodeError)


def _printable(text: str) -> str:
    return "\n".join(printable(line) for line in decoded(encoded(text)).split("\n"))


def say(text: str) -> None:
    gdb.write(_printable(text) + "\n")


def warn(text: str) -> None:
    _native.trace("warning", text)
    gdb.flush()
    gdb.write("cudaext: " + _printable(text) + "\n", gdb.STDERR)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def guarded(handler: Callable[_P, _R]) -> Callable[_P, _R | None]:
    """Wrap what gdb calls on its own account, where a failure can only be reported."""

    @functools.wraps(handler)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R | None:
        try:
            return handler(*args, **kwargs)
        except EXPECTED as error:
            warn(sentence(str(error)))
        except KeyboardInterrupt:
            warn("Interrupted.")
        return None

    return wrapper


@contextlib.contextmanager
def as_gdb_errors() -> Iterator[None]:
    """Turn expected failures into the error that gdb prints as one plain line."""
    try:
        yield
    except gdb.GdbError as error:
        raise gdb.GdbError(_printable(str(error))) from None
    except (*EXPECTED, ValueError) as error:
        raise gdb.GdbError(_printable(sentence(str(error)))) from None
