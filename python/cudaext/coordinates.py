"""Blocks and threads: the words that select them, and ranges of them."""

import re
from collections.abc import Iterable
from typing import Annotated, TypedDict

Dim3 = tuple[int, int, int]
#: What was given after each word; None if the word stood alone.
Selection = dict[str, "int | Dim3 | None"]

WORDS = ("kernel", "grid", "cluster", "block", "thread", "device", "sm", "warp", "lane")
#: Those that take (x,y,z).
SPATIAL = ("cluster", "block", "thread")
_NUMBER = r"-?(?:0[xX][0-9a-fA-F]+|\d+)"
_TERM = re.compile(rf"\s*([a-z]+)\s*(\([^()]*\)|{_NUMBER}(?:\s*,\s*{_NUMBER})*)?[\s,]*")
#: What the plugin prints at a stop, down to the first coordinate.
_BANNER = re.compile(r"^\s*\[?(?:CUDA )?kernel .*>>>,|\]\s*$")
_LARGEST = 2**32 - 1


def parse_selection(text: str) -> Selection:
    """Read `block 3 thread (1,2)`. Raise ValueError with a message for the user."""
    selection: Selection = {}
    text, position = _BANNER.sub("", text), 0
    while position < len(text.rstrip()):
        term = _TERM.match(text, position)
        if not term or term[1] not in WORDS:
            raise ValueError(
                f'Expected one of {", ".join(WORDS)} at "{text[position:].strip()}", '
                'as in "block 3 thread (1,2,0)".'
            )
        if term[1] in selection:
            raise ValueError(f'"{term[1]}" is given twice.')
        selection[term[1]] = None if term[2] is None else _value(term[1], term[2])
        position = term.end()
    return selection


def _value(word: str, text: str) -> int | Dim3:
    axes = 3 if word in SPATIAL else 1
    least = -_LARGEST if word == "grid" else 0
    try:
        numbers = [
            int(part, 16 if "x" in part.lower() else 10) for part in text.strip("()").split(",")
        ]
    except ValueError:
        numbers = []
    if not 1 <= len(numbers) <= axes or not all(least <= n <= _LARGEST for n in numbers):
        form = "N or (x,y,z)" if axes == 3 else "a number"
        raise ValueError(f'"{word}" takes {form}, not "{text}".')
    x, y, z = [*numbers, 0, 0][:3]
    return (x, y, z) if axes == 3 else x


def show(point: Iterable[int]) -> str:
    return "(" + ",".join(map(str, point)) + ")"


class Range(TypedDict):
    block: Annotated[list[int], 3]
    to_block: Annotated[list[int], 3]
    thread: Annotated[list[int], 3]
    to_thread: Annotated[list[int], 3]


def unflatten(index: int, shape: Dim3) -> Dim3:
    x, y = max(shape[0], 1), max(shape[1], 1)
    return index % x, index // x % y, index // x // y


def merge_ranges(spans: Iterable[tuple[int, int, int]], grid: Dim3, block: Dim3) -> list[Range]:
    """Merge flattened (block, first thread, last thread) into ranges of blocks and threads."""
    joined: list[list[int]] = []
    for number, first, last in sorted(spans):
        if joined and joined[-1][0] == number and joined[-1][2] + 1 == first:
            joined[-1][2] = last
        else:
            joined.append([number, first, last])
    boxes: list[list[int]] = []
    growing: dict[tuple[int, int], list[int]] = {}
    for number, first, last in joined:
        box = growing.get((first, last))
        if box is not None and box[1] + 1 == number:
            box[1] = number
        else:
            boxes.append([number, number, first, last])
            growing[first, last] = boxes[-1]
    return [
        {
            "block": list(unflatten(low, grid)),
            "to_block": list(unflatten(high, grid)),
            "thread": list(unflatten(first, block)),
            "to_thread": list(unflatten(last, block)),
        }
        for low, high, first, last in boxes
    ]
