"""Frames and stacks as text, and which frame is the user's own."""

import re
from collections.abc import Sequence

from cudaext.report.schema import Frame
from cudaext.text import plural, printable

MAX_FRAMES = 40
MAX_NAME = 200
_MAX_NESTING = 8
_NAME_PIECES = re.compile(r"operator ?(?:<=>|<<=?|>>=?|[<>]=?|->)|\w+|.", re.DOTALL)
#: Installed packages, the standard library, generated code and system headers.
_FOREIGN = re.compile(
    r"/(site|dist)-packages/|/lib/python3\.\d+/|^<|/torchinductor_[^/]*/|^/usr/.*include/"
)


def format_name(name: str) -> str:
    """Leave a long name's template arguments out, the innermost first, until it fits a line."""
    pieces, depths = _NAME_PIECES.findall(name), [0]
    for piece in pieces:
        depths.append(depths[-1] + (piece == "<") - (piece == ">"))
    if depths[-1] == min(depths) == 0:
        for limit in reversed(range(min(max(depths), _MAX_NESTING))):
            if len(name) > MAX_NAME:
                name = "".join(
                    "<...>" if depth > limit else piece
                    for piece, before, depth in zip(pieces, depths, depths[1:], strict=False)
                    if before <= limit
                )
    return printable(name)


def own_frame(frames: Sequence[Frame]) -> int:
    """Return the level of the innermost frame that is in the user's source, or else 0."""
    own = (
        bool(it["file"] and it["line"]) and not _FOREIGN.search(it["file"] or "") for it in frames
    )
    return next((level for level, is_own in enumerate(own) if is_own), 0)


def format_frame(frame: Frame) -> str:
    """Return `function at file:line`, or `function+0xoffset` where there is no line."""
    function = format_name(frame["function"] or "??")
    if frame["file"] and frame["line"]:
        return f"{function} at {printable(frame['file'])}:{frame['line']}"
    if frame["offset"] is not None:
        return f"{function}+{frame['offset']:#x}"
    if frame["file"] and not frame["function"]:
        return f"(in {printable(frame['file'].rpartition('/')[2])})"
    return function


def format_stack(frames: Sequence[Frame], indent: str = "    ") -> list[str]:
    lines = [f"{indent}#{level:<2} {format_frame(frame)}" for level, frame in enumerate(frames)]
    if len(lines) > MAX_FRAMES:
        # The outermost frames say who started a runaway recursion.
        half = MAX_FRAMES // 2
        lines[half:-half] = [f"{indent}... {plural(len(lines) - MAX_FRAMES, 'more frame')}"]
    return lines
