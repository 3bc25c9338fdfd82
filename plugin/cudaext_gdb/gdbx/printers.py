"""Pretty-printers of our own, which give way to the user's."""

from collections.abc import Callable, Iterator

import gdb

#: That of each, for "disable pretty-printer".
NAME = "cudaext"


class Text:
    def __init__(self, text: str) -> None:
        self._text = text

    def to_string(self) -> str:
        return self._text


class Sequence(Text):
    """A title, and then elements, which are made only as far as gdb shows them."""

    def __init__(self, title: str, length: int, element: Callable[[int], gdb.Value]) -> None:
        super().__init__(title)
        self._length, self._element = length, element

    def display_hint(self) -> str:
        return "array"

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        return ((f"[{index}]", self._element(index)) for index in range(self._length))


def wanted_by_another(value: gdb.Value) -> bool:
    """Printers of object files and program spaces have had their turn; global ones may follow."""
    return any(
        getattr(other, "name", "") != NAME and getattr(other, "enabled", True) and other(value)
        for other in gdb.pretty_printers
    )
