"""Reports as text for people. No result ends with a newline."""

from collections.abc import Iterable, Sequence

from cudaext.coordinates import show
from cudaext.report.schema import Fault, Frame, Group, HostGroup, Kernel, Range, Report
from cudaext.text import plural, printable

#: How many items of a long list are shown. The JSON always holds them all.
MAX_RANGES = 4
MAX_NUMBERS = 16
MAX_FRAMES = 40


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


def format_frame(frame: Frame) -> str:
    """Return `function at file:line`, or `function+0xoffset` where there is no line."""
    function = printable(frame["function"] or "??")
    if frame["file"] and frame["line"]:
        return f"{function} at {printable(frame['file'])}:{frame['line']}"
    if frame["offset"] is not None:
        return f"{function}+{frame['offset']:#x}"
    return function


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


def render_fault(fault: Fault) -> str:
    """Return a headline that says what happened where and to whom, then the details."""
    headline = f"GPU fault: {printable(fault['name'])}"
    if fault["kernel"]:
        headline += f" in kernel {printable(fault['kernel'])}"
    lines = [f"{headline}, {_culprit(fault)}"]
    if place := _place(fault):
        lines.append(f"  {place}")
    lines += (f"  {printable(detail)}" for detail in fault["details"])
    return "\n".join(lines)


def render(report: Report) -> str:
    """Return the whole report: the fault, the GPU's thread groups, then the host's stacks."""
    sections = [_ending(report)]
    if report["fault"]:
        sections.append(_fault_with_stacks(report["fault"]))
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


def _stack(frames: Sequence[Frame], indent: str) -> list[str]:
    lines = [f"{indent}#{level:<2} {format_frame(frame)}" for level, frame in enumerate(frames)]
    if len(lines) > MAX_FRAMES:
        # The outermost frames say who started a runaway recursion.
        half = MAX_FRAMES // 2
        lines[half:-half] = [f"{indent}... {plural(len(lines) - MAX_FRAMES, 'more frame')}"]
    return lines


def _fault_with_stacks(fault: Fault) -> str:
    lines = [render_fault(fault), *_stack(fault["frames"], "    ")]
    if fault["launch_site"]:
        lines += ["  Launched from:", *_stack(fault["launch_site"], "    ")]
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
        lines.append(f"  Group {number}: {plural(group['threads'], 'thread')} {_state(group)}")
        if group["ranges"]:
            lines.append(f"    {format_ranges(group['ranges'])}")
        lines += _stack(group["frames"], "    ")
    return "\n".join(lines)


def _state(group: Group) -> str:
    if group["state"] == "fault":
        return "at the fault"
    if group["state"] == "running":
        return "running"
    text = "waiting at " + (
        "a barrier" if group["barrier"] is None else f"barrier {group['barrier']}"
    )
    if others := group["waits_for"]:
        noun = "group" if len(others) == 1 else "groups"
        text += f" for {noun} {format_numbers(index + 1 for index in others)}"
    return text


def _host_group(group: HostGroup) -> str:
    noun = "thread" if len(group["threads"]) == 1 else "threads"
    heading = f"Host {noun} {format_numbers(group['threads'])}"
    return "\n".join([heading, *_stack(group["frames"], "    ")])
