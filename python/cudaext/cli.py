"""The `cudaext` command line. See docs/batch.md."""

import argparse
import contextlib
import enum
import io
import math
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

from cudaext.batch import destination
from cudaext.batch.attach import attach
from cudaext.batch.dump import examine
from cudaext.batch.guard.watch import Options, guard
from cudaext.batch.launcher import ENDING_SIGNALS, Interrupted, UsageError, held, plugin_path
from cudaext.batch.run import run
from cudaext.batch.siblings import Siblings
from cudaext.report import Outcome, Report, ReportError, save
from cudaext.report.file import write
from cudaext.report.merge import SEVERITY, Merger, merge_job, render_merged
from cudaext.report.render import render
from cudaext.text import printable


class Exit(enum.IntEnum):
    CLEAN = 0
    PROGRAM_FAILURE = 1
    USAGE = 2
    GPU_FAULT = 3
    TIMEOUT = 4
    DEBUGGER_FAILURE = 5


_EXITS: dict[Outcome, Exit] = {
    "snapshot": Exit.CLEAN,
    "clean": Exit.CLEAN,
    "program-failure": Exit.PROGRAM_FAILURE,
    "gpu-fault": Exit.GPU_FAULT,
    "timeout": Exit.TIMEOUT,
    "debugger-failure": Exit.DEBUGGER_FAILURE,
}
_SIGNAL_EXIT = 128

_EPILOG = """\
exit codes: 0 clean, 1 program failure, 2 usage or unusable input, 3 GPU fault, 4 timeout,
5 debugger failure, 128+N ended by signal N"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if options.debug:
            os.environ["CUDAEXT_DEBUG_FILE"] = os.path.abspath(f"cudaext-debug-{os.getpid()}.log")
            _complain(f"tracing to {os.environ['CUDAEXT_DEBUG_FILE']}")
        return int(options.handler(options))
    except (UsageError, ReportError) as error:
        _complain(error)
        return Exit.USAGE
    except OSError as error:
        _complain(error)
        return Exit.DEBUGGER_FAILURE
    except Interrupted as interruption:
        return _SIGNAL_EXIT + interruption.number
    except KeyboardInterrupt:
        return _SIGNAL_EXIT + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cudaext", description="Report on CUDA faults and hangs with gdb.", epilog=_EPILOG
    )
    tracing = "write a trace for a bug report to cudaext-debug-PID.log"
    parser.add_argument("--debug", action="store_true", help=tracing)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str,
        handler: Callable[[argparse.Namespace], int],
        summary: str,
        timeout: float | None,
        timeout_help: str,
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, epilog=_EPILOG)
        sub.set_defaults(handler=handler)
        sub.add_argument("--debug", action="store_true", default=argparse.SUPPRESS, help=tracing)
        sub.add_argument(
            "--timeout", type=_seconds, default=timeout, metavar="S", help=timeout_help
        )
        sub.add_argument(
            "--json", metavar="PATH", help="also write JSON; %%r is rank, %%p pid, %%h host"
        )
        sub.add_argument(
            "--gdb", default=os.environ.get("GDB") or "gdb", help="default: $GDB, or gdb on PATH"
        )
        return sub

    def add_grace(sub: argparse.ArgumentParser, default: float, purpose: str) -> None:
        text = f"kill gdb if it takes S seconds to {purpose} (default %(default)s)"
        sub.add_argument("--grace", type=_seconds, default=default, metavar="S", help=text)

    give_up = "give up on each after S seconds (default %(default)s)"
    sub = command(
        "run", _run, "run a program and report how it ends", None, "report and end it after S s"
    )
    add_grace(sub, 20, "report")
    alone = "do not watch what the program starts, and add nothing to its environment"
    sub.add_argument("--alone", action="store_true", help=alone)
    precise = "stop a bad store in its own thread, which is slow for large launches"
    sub.add_argument("--precise", action="store_true", help=precise)
    sub.add_argument("program", nargs=argparse.REMAINDER, metavar="-- PROGRAM...")
    summary = "run a job with no debugger, and report a GPU fault with the line that launched it"
    sub = command("guard", _guard, summary, None, "report and end it after S s")
    add_grace(sub, 20, "make progress on a report")
    stall = "report and end it once a process has waited for the GPU for S s with no progress"
    sub.add_argument("--stall", type=_seconds, metavar="S", help=stall)
    faults = "catch: a fault ends the job; pass: the program gets its error (default %(default)s)"
    sub.add_argument("--faults", choices=("catch", "pass"), default="catch", help=faults)
    sub.add_argument("--dump", metavar="PATH", help="keep a whole GPU core dump of a fault")
    sub.add_argument("program", nargs=argparse.REMAINDER, metavar="-- PROGRAM...")
    sub = command("attach", _attach, "report on processes and leave them running", 60, give_up)
    add_grace(sub, 5, "detach after the timeout")
    sub.add_argument("pids", nargs="+", type=_pid, metavar="PID")
    sub = command("report", _report, "show or merge dumps and JSON reports", 120, give_up)
    sub.add_argument("inputs", nargs="+", metavar="DUMP_OR_JSON", help="- is standard input")
    commands.add_parser("gdbinit", help="print the gdb command that loads the plugin").set_defaults(
        handler=_gdbinit
    )
    return parser


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _pid(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a process id")
    return int(text)


def _program_and_json(options: argparse.Namespace, command: str) -> tuple[list[str], str | None]:
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        raise UsageError(f"name a program: cudaext {command} -- PROGRAM [ARGUMENT...]")
    pattern = destination.default(os.environ) if options.json is None else options.json
    destination.check(pattern, [shutil.which(program[0]) or "", *program[1:]], unknown="p")
    return program, pattern


def _exit_code(report: Report) -> int:
    if report["outcome"] == "snapshot" and report["signal"]:
        return _SIGNAL_EXIT + signal.Signals[report["signal"]]
    return _EXITS[report["outcome"]]


def _heading(report: Report, program: str) -> str:
    who = "" if report["rank"] is None else f" rank {report['rank']}:"
    return f"cudaext:{who} {printable(program)}"


def _guard(options: argparse.Namespace) -> int:
    program, pattern = _program_and_json(options, "guard")
    if options.dump is not None:
        if options.faults == "pass":
            raise UsageError("--dump needs --faults catch")
        destination.check_dump(options.dump)
    siblings = Siblings.find(pattern, os.environ)

    def keep(reports: list[Report]) -> bool:
        try:
            if pattern:
                destination.save_job(reports, pattern)
        except ReportError as error:
            _complain(error)
            return False
        return True

    chosen = Options(
        options.gdb,
        options.grace,
        options.timeout,
        options.stall,
        options.faults == "catch",
        options.dump,
    )
    with held(ENDING_SIGNALS):
        first, *others = reports = guard(program, chosen, siblings, keep, _complain)
        code = _exit_code(first) if keep(reports) else _exit_code(first) or Exit.DEBUGGER_FAILURE
        if others:
            _write(
                sys.stderr, f"cudaext: {printable(program[0])}\n{render_merged(merge_job(reports))}"
            )
        elif first["outcome"] != "clean":
            _write(
                sys.stderr, f"{_heading(first, program[0])}, pid {first['pid']}\n{render(first)}"
            )
        if siblings and first["outcome"] not in ("clean", "snapshot"):
            siblings.warn_and_wait()
    return code


def _run(options: argparse.Namespace) -> int:
    program, pattern = _program_and_json(options, "run")
    siblings = Siblings.find(pattern, os.environ)

    def keep(report: Report) -> bool:
        try:
            if pattern:
                save(report, destination.expand(pattern, report))
        except ReportError as error:
            _complain(error)
            return False
        return True

    # A launcher's second SIGTERM must not come between the snapshot and its file.
    with held(ENDING_SIGNALS):
        report = run(
            program, gdb=options.gdb, timeout=options.timeout, grace=options.grace,
            alone=options.alone, precise=options.precise,
            siblings=siblings, keep=keep,
        )  # fmt: skip
        code = _exit_code(report)
        if not keep(report):
            code = code or Exit.DEBUGGER_FAILURE
    if report["outcome"] != "clean":
        own = report["program"] in (None, shutil.which(program[0]))
        name = program[0] if own else f"{report['program']}, pid {report['pid']}"
        _write(sys.stderr, f"{_heading(report, name)}\n{render(report)}")
    else:
        for note in report["notes"]:
            _write(sys.stderr, f"cudaext: {printable(note)}")
    if siblings and report["outcome"] not in ("clean", "snapshot"):
        with held(ENDING_SIGNALS):
            siblings.warn_and_wait()
    return code


def _attach(options: argparse.Namespace) -> int:
    def look_at(name: str) -> Report:
        return attach(pids[name], gdb=options.gdb, timeout=options.timeout, grace=options.grace)

    pids = {f"process {pid}": pid for pid in options.pids}
    return _survey(list(pids), look_at, options.json, inputs=())


def _report(options: argparse.Namespace) -> int:
    def look_at(path: str) -> Report:
        return examine(path, gdb=options.gdb, timeout=options.timeout)

    return _survey(options.inputs, look_at, options.json, options.inputs)


def _gdbinit(options: argparse.Namespace) -> int:
    # "source" takes the rest of the line as it is: quotes would become part of the name.
    path = plugin_path()
    if not path.is_file():
        raise OSError(f"the plugin is missing from {path.parent}; reinstall cudaext")
    if "\n" in str(path):
        raise UsageError(f"gdb cannot source {path}: the path holds a newline")
    sys.stdout.buffer.write(b"source " + os.fsencode(path) + b"\n")
    return Exit.CLEAN


def _survey(
    names: Sequence[str],
    look_at: Callable[[str], Report],
    pattern: str | None,
    inputs: Sequence[str],
) -> int:
    """Show the report of one input or the merger of several, going on past bad ones."""
    destination.check(pattern, inputs, unknown="rph")
    file_each = pattern is not None and (len(names) == 1 or destination.has_placeholder(pattern))
    merged_path = None if file_each else pattern and pattern.replace("%%", "%")
    if merged_path and inputs:
        destination.protect_report(merged_path, None)
    written: set[str] = set()
    merger = Merger()
    incomplete = False
    for name in names:
        try:
            report = look_at(name)
            merger.add(name, report)
            if pattern and file_each:
                path = destination.expand(pattern, report)
                if path in written:
                    raise ReportError(path, f"holds another report, so {name} is not written")
                if inputs:
                    destination.protect(path, inputs)
                    destination.protect_report(path, report)
                save(report, path)
                written.add(path)
        except (UsageError, ReportError) as error:
            _complain(error)
            incomplete = True
    merged = merger.merged()
    reports = [group["report"] for group in merged["groups"]]
    if reports:
        _write(sys.stdout, render(reports[0]) if len(names) == 1 else render_merged(merged))
        if merged_path:
            write(merged, merged_path)
    return Exit.USAGE if incomplete else _worst(report["outcome"] for report in reports)


def _worst(outcomes: Iterable[Outcome]) -> Exit:
    return _EXITS[min(outcomes, key=SEVERITY.index)]


def _complain(error: object) -> None:
    _write(sys.stderr, f"cudaext: {printable(str(error))}")


def _write(stream: TextIO | None, text: str) -> None:
    """Write a line in one piece, as ranks share a terminal. Its reader may have gone, or its disk
    be full, and neither may change the exit code.
    """
    if stream is None:
        return
    try:
        stream.write(text + "\n")
        stream.flush()
    except OSError:
        # Python flushes again on exit, and would then change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
