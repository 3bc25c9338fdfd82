"""Counts what a stepping command asks of the driver."""

import re

from harness import PROGRAMS


def line_of(source, mark):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(mark))


def traced(live, target, before, command, *after):
    """The session, and how often `command` moved one warp, and the whole GPU."""
    commands = ["set breakpoint pending on", *before, "set cuda debug-file trace"]
    log = live.batch(target, *commands, "set debug cuda on", command, "set debug cuda off", *after)
    calls = re.findall(r"driver> (\w+)", (live.folder / "trace").read_text())
    moves = calls.count("resumeWarpsUntilPC") + calls.count("singleStepWarp")
    return log, moves, calls.count("resumeDevice")
