"""Reports as text for people. No result ends with a newline."""

from collections.abc import Iterable, Sequence

from cudaext.coordinates import show
from cudaext.report.frames import format_frame as format_frame
from cudaext.report.frames import format_name, format_stack
from cudaext.report.render_launches import launch_lead, launch_stacks, render_launches
from cudaext.report.schema import Barrier, Fault, HostGroup, Kernel, Launches, Range, Report
from cudaext.text import plural, printable

#: How many items of a long list are shown. The JSON always holds them all.
MAX_RANGES = 4
MAX_NUMBERS = 16
MAX_CAUSES = 4


def format_numbers(numbers: Iterable[int]) -> str:
    """Return, for example, `0-3, 5`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] + 1 == number:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return format_runs(runs)


def format_runs(runs: Sequence[Sequence[int]]) -> str:
    """The same for pairs of first and last numbers."""
    parts = [str(low) if low == high else f"{low}-{high}" for low, high in runs[:MAX_NUMBERS]]
    if hidden := sum(high - low + 1 for low, high in runs[MAX_NUMBERS:]):
        parts.append(f"and {hidden} more")
    return ", ".join(parts)


def format_ranges(ranges: Sequence[Range]) -> str:
    """Return, for example, `block (2,0,0) threads (0,0,0)-(31,0,0)`."""
    parts = [
        _span("block", each["block"], each["to_block"])
        + " "
        + _span("thread", each["thread"], each["to_thread"])
        for each in ranges[:MAX_RANGES]
    ]
    if len(ranges) > MAX_RANGES:
        parts.append("and " + plural(len(ranges) - MAX_RANGES, "more range"))
    return "; ".join(parts)


def barrier_name(barrier: Barrier) -> str:
    if barrier["kind"] in ("cluster", "grid"):
        return f"the {barrier['kind']} barrier"
    if barrier["kind"] in ("warp", "warpgroup"):
        return f"the sync of {barrier['kind']} {barrier['number']}"
    if barrier["kind"] != "mbarrier":
        return f"barrier {barrier['number']}"
    name = barrier["name"]
    return (
        f"mbarrier {printable(name)}" if name else f"mbarrier $shared({barrier['address'] or 0:#x})"
    )


def barrier_state(barrier: Barrier) -> str:
    """Return, for example, `1 of 33 arrivals pending, in phase 0`."""
    if barrier["kind"] != "mbarrier":
        return f"{barrier['waiting']} of {barrier['expected']} threads waiting"
    if barrier["pending"] is None:
        return f"the raw value {barrier['word'] or 0:#x}, which is not that of an initialised one"
    copies = f" and {plural(barrier['bytes'], 'byte')} of copies" if barrier["bytes"] else ""
    arrivals = f"{barrier['pending']} of {barrier['expected']} arrivals"
    return f"{arrivals}{copies} pending, in phase {barrier['phase']}"


def render_fault(fault: Fault) -> str:
    """Return a headline that says what happened where and to whom, then the details."""
    headline = f"GPU fault: {printable(fault['name'])}"
    if fault["kernel"]:
        headline += f" in kernel {format_name(fault['kernel'])}"
    lines = [f"{headline}, {_culprit(fault)}"]
    if place := _place(fault):
        lines.append(f"  {place}")
    lines += (f"  {printable(detail)}" for detail in fault["details"])
    return "\n".join(lines)


def render(report: Report) -> str:
    """Return the whole report: the fault or the causes of waits, then GPU and host stacks."""
    sections, launches = [_ending(report)], report.get("launches")
    if report["fault"]:
        sections.append(_fault_with_stacks(report["fault"], launches))
    else:
        sections += map(_causes, report["kernels"])
        sections.append(render_launches(launches) if launches else "")
    sections += map(_kernel, report["kernels"])
    if not report["kernels"] and not report["fault"] and _saw_the_gpu(report):
        sections.append("No kernel is running on the GPU.")
    sections += map(_host_group, report["host_threads"])
    return "\n\n".join(filter(None, sections))


def _saw_the_gpu(report: Report) -> bool:
    return report["outcome"] in ("snapshot", "timeout") and report["error"] is None


def _ending(report: Report) -> str:
    lines = []
    if report["outcome"] == "timeout" and report["error"] is None:
        lines.append("The program ran past its time limit.")
    if report["signal"]:
        verb = "died of" if report["outcome"] == "program-failure" else "was ended by"
        lines.append(f"The program {verb} {printable(report['signal'])}.")
    elif report["exit_code"] is not None:
        lines.append(f"The program exited with code {report['exit_code']}.")
    if report["error"]:
        lines += map(printable, report["error"].split("\n"))
    lines += map(printable, report.get("notes", ()))
    return "\n".join(lines)


def _span(noun: str, first: Sequence[int], last: Sequence[int]) -> str:
    if first == last:
        return f"{noun} {show(first)}"
    return f"{noun}s {show(first)}-{show(last)}"


def _culprit(fault: Fault) -> str:
    if fault["certainty"] == "none":
        return "in a warp that has already exited"
    parts = [] if fault["block"] is None else [f"block {show(fault['block'])}"]
    if fault["thread"] is None:
        parts.append("thread unknown")
    elif fault["certainty"] == "warp":
        parts.append(f"some thread of the warp of thread {show(fault['thread'])}")
    else:
        likely = "likely " if fault["certainty"] == "likely" else ""
        parts.append(f"{likely}thread {show(fault['thread'])}")
    return " ".join(parts)


def _place(fault: Fault) -> str:
    if not fault["frames"]:
        return ""
    frame = fault["frames"][0].copy()
    if len(fault["frames"]) == 1 and frame["file"]:
        frame["function"] = frame["function"] or fault["kernel"]
    # Under -G, a trap, an assertion or an atomic is a function of its own, with no source.
    with_source = next((it for it in fault["frames"] if it["line"]), None)
    if with_source and not frame["line"]:
        return f"in {format_frame(frame)}, called from {format_frame(with_source)}"
    return f"in {format_frame(frame)}"


def _fault_with_stacks(fault: Fault, launches: Launches | None) -> str:
    headline, *rest = render_fault(fault).split("\n")
    lines = [headline, *(launch_lead(launches) if launches else ()), *rest]
    lines += format_stack(fault["frames"])
    if launches and launches["sites"]:
        lines += launch_stacks(launches)
    elif fault["launch_site"]:
        lines += ["  Launched from:", *format_stack(fault["launch_site"])]
    return "\n".join(lines)


def _kernel(kernel: Kernel) -> str:
    groups = kernel["groups"]
    resident = plural(sum(group["threads"] for group in groups), "resident thread")
    lines = [
        f"Kernel {printable(kernel['name'])}"
        f"<<<{show(kernel['grid_dim'])},{show(kernel['block_dim'])}>>>"
        f" on device {kernel['device']}, grid {kernel['grid']}: {resident}"
    ]
    for number, group in enumerate(groups, start=1):
        lines.append(
            f"  Group {number}: {plural(group['threads'], 'thread')} {_state(kernel, number - 1)}"
        )
        if group["ranges"]:
            lines.append(f"    {format_ranges(group['ranges'])}")
        lines += format_stack(group["frames"])
    return "\n".join(lines)


def _state(kernel: Kernel, index: int) -> str:
    group = kernel["groups"][index]
    if group["state"] == "fault":
        return "at the fault"
    if group["state"] == "running":
        return "running"
    names = [barrier_name(it) for it in kernel.get("barriers", ()) if index in it["groups"]]
    names.append("a barrier" if group["barrier"] is None else f"barrier {group['barrier']}")
    others = group["waits_for"]
    return f"waiting at {names[0]}" + (f" for {_groups(others)}" if others else "")


def _groups(indices: Sequence[int]) -> str:
    return f"group{'s' * (len(indices) > 1)} {format_numbers(index + 1 for index in indices)}"


def _causes(kernel: Kernel) -> str:
    causes = [it for it in kernel.get("barriers", ()) if it["cause"] != "barriers"]
    lines = [_cause(kernel, barrier) for barrier in causes[:MAX_CAUSES]]
    if len(causes) > MAX_CAUSES:
        lines.append(f"And {plural(len(causes) - MAX_CAUSES, 'more such barrier')}.")
    return "\n".join(lines)


def _cause(kernel: Kernel, barrier: Barrier) -> str:
    def place(indices: Sequence[int]) -> str:
        frames = kernel["groups"][indices[0]]["frames"] if len(indices) == 1 else []
        return _groups(indices) + (f", in {format_frame(frames[-1])}" if frames else "")

    blocks = f"block {show(barrier['block'])}"
    if barrier["blocks"] > 1:
        blocks += f" and {barrier['blocks'] - 1} more"
    lines = [
        f"Waiting in kernel {format_name(kernel['name'])}, {blocks}: "
        f"{barrier_name(barrier)} has {barrier_state(barrier)}.",
        f"  It holds {plural(barrier['waiting'], 'thread')}: {place(barrier['groups'])}.",
    ]
    if barrier["cause"] == "nobody":
        lines.append("  No other thread has code ahead of it that could arrive there.")
    else:
        state = "all held, in a deadlock" if barrier["cause"] == "deadlock" else "elsewhere"
        lines.append(f"  Those that may arrive are {state}: {place(barrier['waits_for'])}.")
    if barrier["exited"] and barrier["kind"] in ("named", "mbarrier", "grid"):
        whole = "grid" if barrier["kind"] == "grid" else "block"
        lines.append(f"  {plural(barrier['exited'], 'thread')} of the {whole} had exited.")
    return "\n".join(lines)


def _host_group(group: HostGroup) -> str:
    noun = "thread" if len(group["threads"]) == 1 else "threads"
    heading = f"Host {noun} {format_numbers(group['threads'])}"
    lines = [heading]
    if python := group.get("python"):
        lines += ["  Python:", *format_stack(python)]
    if problem := group.get("python_error"):
        lines.append(f"  Python frames are missing: {printable(problem).rstrip('.')}.")
    if len(lines) > 1:
        lines.append("  Native:")
    return "\n".join([*lines, *format_stack(group["frames"])])
