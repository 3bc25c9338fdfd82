"""Tables of text in aligned columns."""

from collections.abc import Iterable, Iterator, Sequence

from cudaext.text import printable

#: A longer cell, such as a template's name, juts out instead of widening every row.
_WIDEST = 48


def lines(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield the heading line, then a line for each row. Columns of numbers align right."""
    body = [[printable(cell) for cell in row] for row in rows]
    formats = []
    for heading, *cells in zip(headings, *body, strict=True):
        width = max([len(heading), *(len(cell) for cell in cells if len(cell) <= _WIDEST)])
        numeric = any(cells) and all(cell.lstrip("-").isdigit() for cell in cells if cell)
        formats.append(f"{{:{'>' if numeric else '<'}{width}}}")
    layout = " ".join(formats)
    for row in (headings, *body):
        yield layout.format(*row).rstrip()
