"""Sorts the reports of many ranks into groups that are in the same state."""

import re
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Final, TypedDict

from cudaext.report.frames import own_frame
from cudaext.report.render import (
    MAX_NUMBERS,
    format_frame,
    format_numbers,
    format_runs,
    render,
)
from cudaext.report.schema import MERGED_SCHEMA, Frame, HostGroup, Outcome, Report
from cudaext.text import plural, printable

VERSION: Final = 1

#: Outcomes, from the most telling to the least.
SEVERITY: Final[tuple[Outcome, ...]] = (
    "gpu-fault",
    "debugger-failure",
    "program-failure",
    "timeout",
    "snapshot",
    "clean",
)

_CUDA_CALL = re.compile(r"(cuda|cu)[A-Z]")


class Member(TypedDict):
    input: str
    rank: int | None
    host: str
    pid: int | None
    notes: list[str]


class RankGroup(TypedDict):
    members: list[Member]
    report: Report


class Merged(TypedDict):
    schema: str
    version: int
    groups: list[RankGroup]


class Merger:
    """Takes reports one at a time, and keeps only one for each state."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, RankGroup] = {}

    def add(self, name: str, report: Report) -> None:
        """`name` says where the report came from, and stands in for a missing rank."""
        group = self._groups.setdefault(_state(report), RankGroup(members=[], report=report))
        group["members"].append(
            Member(
                input=name,
                rank=report["rank"],
                host=report["host"],
                pid=report["pid"],
                notes=report.get("notes", []),
            )
        )
        if _by_rank(report) < _by_rank(group["report"]):
            group["report"] = report

    def merged(self) -> Merged:
        """Return the groups, the oddest first, each with the report of its first member."""
        for group in self._groups.values():
            group["members"].sort(key=_by_rank)
        groups = sorted(self._groups.values(), key=_oddness)
        return Merged(schema=MERGED_SCHEMA, version=VERSION, groups=groups)


def merge_job(reports: Sequence[Report]) -> Merged:
    """Merge the reports of one job's processes. If the first has a fault, its group leads."""
    merger = Merger()
    for report in reports:
        merger.add(f"process {report['pid']}", report)
    merged = merger.merged()
    if reports[0]["outcome"] == "gpu-fault":
        first = reports[0]["pid"]
        merged["groups"].sort(key=lambda group: all(it["pid"] != first for it in group["members"]))
    return merged


def render_merged(merged: Merged) -> str:
    """Return a line for each group, then each group's report."""
    groups = merged["groups"]
    members = [member for group in groups for member in group["members"]]
    summary = [f"{plural(len(members), 'report')} in {plural(len(groups), 'state')}"]
    summary += (f"  {_names(group['members'])}: {_gist(group['report'])}" for group in groups)
    if missing := _missing_ranks(members):
        summary.append(f"  {missing}: no report")
    sections = ["\n".join(summary)]
    for group in groups:
        first, *others = group["members"]
        heading = _names(group["members"])
        if others:
            heading += f"; showing {_names([first])}"
        if first["pid"] is not None:
            heading += f" (pid {first['pid']} on {printable(first['host'])})"
        sections.append(f"== {heading} ==\n{render(group['report'])}")
        if notes := _other_notes(first, others):
            sections.append("\n".join(notes))
    return "\n\n".join(sections)


def _other_notes(shown: Member, others: Sequence[Member]) -> list[str]:
    """Return a line for each note that only the members not shown have."""
    holders: dict[str, list[Member]] = {}
    for member in others:
        for note in dict.fromkeys(member["notes"]):
            if note not in shown["notes"]:
                holders.setdefault(note, []).append(member)
    lines = [f"{_names(members)}: {printable(note)}" for note, members in holders.items()]
    if hidden := len(lines[MAX_NUMBERS:]):
        lines[MAX_NUMBERS:] = [f"and {plural(hidden, 'more note')}, which --json writes"]
    return lines


def _by_rank(item: Report | Member) -> tuple[bool, int]:
    return item["rank"] is None, item["rank"] or 0


def _oddness(group: RankGroup) -> tuple[bool, int, int, tuple[bool, int]]:
    report = group["report"]
    faulted = report["fault"] is not None or report["outcome"] == "gpu-fault"
    return not faulted, len(group["members"]), SEVERITY.index(report["outcome"]), _by_rank(report)


def _state(report: Report) -> Hashable:
    fault = report["fault"]
    place: Hashable = None
    if fault:
        # Without a line, only the offset tells one faulting instruction from another.
        offsets = tuple(frame["offset"] for frame in fault["frames"][:1] if not frame["line"])
        place = fault["name"], fault["kernel"], _stack(fault["frames"]), offsets
    kernels = frozenset(
        (kernel["name"], frozenset((g["state"], _stack(g["frames"])) for g in kernel["groups"]))
        for kernel in report["kernels"]
    )
    ending = report["outcome"], report["exit_code"], report["signal"]
    launches = report.get("launches")
    sites = tuple(_stack(site["frames"]) for site in launches["sites"]) if launches else ()
    return ending, place, sites, kernels, _stack(_main_stack(report)), _stack(_main_python(report))


def _stack(frames: Sequence[Frame]) -> Hashable:
    return tuple((frame["function"], frame["file"], frame["line"]) for frame in frames)


def _main_thread(report: Report) -> HostGroup:
    groups = (group for group in report["host_threads"] if group["threads"])
    return min(groups, key=lambda it: min(it["threads"]), default=HostGroup(threads=[], frames=[]))


def _main_python(report: Report) -> list[Frame]:
    return _main_thread(report).get("python", [])


def _main_stack(report: Report) -> list[Frame]:
    frames = _main_thread(report)["frames"]
    # A thread that waits for the GPU spins, so it is somewhere else inside the call each time.
    for level in reversed(range(len(frames))):
        if _CUDA_CALL.match(frames[level]["function"] or "") and not frames[level]["line"]:
            return frames[level:]
    return frames


def _names(members: Sequence[Member]) -> str:
    ranks = {member["rank"] for member in members if member["rank"] is not None}
    unranked = [member["input"] for member in members if member["rank"] is None]
    parts = [f"rank{'s' * (len(ranks) > 1)} {format_numbers(ranks)}"] if ranks else []
    parts += map(printable, unranked[:MAX_NUMBERS])
    if len(unranked) > MAX_NUMBERS:
        parts.append(f"and {len(unranked) - MAX_NUMBERS} more")
    return ", ".join(parts)


def _missing_ranks(members: Sequence[Member]) -> str:
    """Name the gaps between the ranks seen: a rank that left no report may be the odd one."""
    ranks = sorted({member["rank"] for member in members if member["rank"] is not None})
    gaps = [(low + 1, high - 1) for low, high in pairwise(ranks) if high - low > 1]
    if not gaps:
        return ""
    return ("rank " if gaps[0][0] == gaps[-1][1] else "ranks ") + format_runs(gaps)


def _gist(report: Report) -> str:
    if fault := report["fault"]:
        where = format_frame(fault["frames"][0]) if fault["frames"] else fault["kernel"]
        text = f"GPU fault, {fault['name']}" + (f" in {where}" if where else "")
        if report.get("launches") and (site := fault["launch_site"]):
            text += f", launched from {format_frame(site[own_frame(site)])}"
        return printable(text)
    parts = [report["outcome"].replace("-", " ")]
    if report["signal"]:
        parts.append(report["signal"])
    elif report["exit_code"]:
        parts.append(f"exit code {report['exit_code']}")
    if report["kernels"]:
        parts.append(f"GPU in {report['kernels'][0]['name']}")
    if python := _main_python(report):
        parts.append(f"host in {format_frame(python[own_frame(python)])}")
    elif named := [frame for frame in _main_stack(report) if frame["function"]]:
        parts.append(f"host in {named[0]['function']}")
    return printable(", ".join(parts))
