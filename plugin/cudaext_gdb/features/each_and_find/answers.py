"""What `cuda each` and `cuda find` print."""

import itertools
import re

import gdb

from cudaext import _native
from cudaext.coordinates import WORDS, Selection, merge_ranges
from cudaext.report.render import format_ranges
from cudaext.text import plural
from cudaext_gdb.core import announce, focus
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.features.each_and_find import survey
from cudaext_gdb.features.each_and_find.survey import Span
from cudaext_gdb.gdbx.output import say


def _split(
    session: GpuSession, argument: str, default: Selection, usage: str
) -> tuple[_native.Filter, str]:
    selection, text = default, argument
    given = re.fullmatch(rf"((?:all|{'|'.join(WORDS)})\b.*?\s|)--(?:\s+(.*))?", argument)
    if given:
        words, text = given[1].strip(), given[2] or ""
        selection = {} if words == "all" else focus.parse(words) or default
    if not text:
        raise gdb.GdbError(f"Usage: {usage}")
    if not session.require().warp_count():
        raise gdb.GdbError("No kernel is running on the GPU.")
    return focus.make_filter(session, selection), text


def _places(session: GpuSession, spans: list[Span], name_kernels: bool) -> list[str]:
    """Return a line for each range of blocks and threads."""
    lines = []
    for (device, number), group in itertools.groupby(sorted(spans), lambda span: span[:2]):
        grid, kernel = session.engine.kernel_of(device, number)
        prefix = f"{kernel} (device {device}, grid {number}) " if name_kernels else ""
        ranges = merge_ranges((span[2:] for span in group), grid.size, grid.block_size)
        lines += [prefix + format_ranges([each]) for each in ranges]
    return lines


def _several_kernels(session: GpuSession) -> bool:
    return sum(kernel.threads > 0 for kernel in session.engine.kernels()) > 1


def _limit() -> int | None:
    limit = gdb.parameter("print elements")
    return limit if isinstance(limit, int) and limit > 0 else None


def _say_rest(total: int, noun: str) -> None:
    if (limit := _limit()) is not None and total > limit:
        say(f'... and {plural(total - limit, "more " + noun)}. "set print elements" shows more.')


def each(session: GpuSession, argument: str) -> None:
    wanted, text = _split(session, argument, {"warp": None}, "cuda each [FILTER --] EXPR")
    answers = survey.Survey(session, text, as_truth=False).take(wanted)
    several = _several_kernels(session)

    def row(label: str, spans: list[Span]) -> None:
        places = _places(session, spans, several)
        if len(places) > 4 and _limit() is not None:
            places[4:] = ["and " + plural(len(places) - 4, "more range")]
        say(f"{label}  in {plural(survey.count(spans), 'thread')}: {'; '.join(places)}")

    ordered = sorted(answers, key=lambda answer: min(answers[answer]))
    values = [answer for answer in ordered if answer.is_value]
    for answer in values[: _limit()]:
        row(answer.text, answers[answer])
    _say_rest(len(values), "value")
    for answer in ordered:
        if not answer.is_value:
            row(f"<{answer.text}>", answers[answer])
    _hint(answers)


def _hint(answers: dict[survey.Answer, list[Span]]) -> None:
    if list(answers) == [survey.OUT_OF_SCOPE]:
        say('No thread knows those names. Check them, and that a filter ends with "--".')


def find(session: GpuSession, argument: str) -> None:
    wanted, text = _split(session, argument, {}, "cuda find [FILTER --] CONDITION")
    answers = survey.Survey(session, text, as_truth=True).take(wanted)
    found = answers.get(survey.TRUE, [])
    total = plural(sum(map(survey.count, answers.values())), "thread")
    say(f"True in {survey.count(found)} of {total}{':' if found else '.'}")
    places = _places(session, found, _several_kernels(session))
    for place in places[: _limit()]:
        say("  " + place)
    _say_rest(len(places), "range")
    for answer, spans in answers.items():
        if not answer.is_value:
            say(f"Not known in {plural(survey.count(spans), 'thread')}: {answer.text}.")
    _hint(answers)
    if found:
        survey.visit(session, min(found), min(found).first)
        gdb.execute("frame")
        announce.position(session, always=True)
