"""gdb's settings, and the shape of new ones."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.output import as_gdb_errors


def set_to(name: str, value: object) -> None:
    if isinstance(value, bool):
        value = "on" if value else "off"
    run(f"set {name} {value}")


@contextlib.contextmanager
def setting(name: str, value: bool | str) -> Iterator[None]:
    """Change an on/off or enumerated setting for a while."""
    before = gdb.parameter(name)
    set_to(name, value)
    try:
        yield
    finally:
        try:
            set_to(name, before)
        except KeyboardInterrupt:  # Any command looks for Ctrl-C first.
            set_to(name, before)
            raise


@contextlib.contextmanager
def no_calls() -> Iterator[None]:
    try:
        with setting("may-call-functions", False):
            yield
    except gdb.error as error:
        if "may-call-functions" not in str(error):
            raise
        raise gdb.GdbError("This command cannot call the program's functions.") from None


class Setting(gdb.Parameter):
    """A setting that tells `listeners` of each change. The first line of `text` is its subject."""

    value: Any

    def __init__(
        self, name: str, kind: int, default: object, text: str, choices: Sequence[str] = ()
    ) -> None:
        self._subject, *details = map(str.strip, text.splitlines())
        self.__doc__ = "\n".join(details)
        self.set_doc = "Set " + self._subject
        self.show_doc = "Show " + self._subject
        self.listeners: list[Callable[[], None]] = []
        super().__init__(name, gdb.COMMAND_RUNNING, kind, *([choices] if choices else []))
        self.value = default

    def get_set_string(self) -> str:
        with as_gdb_errors():
            for listener in self.listeners:
                listener()
        return ""

    def get_show_string(self, svalue: str) -> str:
        return f"{self._subject[0].upper()}{self._subject[1:-1]}: {svalue}."
