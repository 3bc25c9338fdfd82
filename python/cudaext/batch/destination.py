"""Where `--json` and `--dump` write."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from cudaext import files
from cudaext.batch.launcher import UsageError
from cudaext.report import Report, ReportError, load, new_report, rank_in
from cudaext.report.file import write
from cudaext.report.merge import merge_job

_PLACEHOLDER = re.compile("%[rph%]")


def default(environment: Mapping[str, str]) -> str | None:
    """Every task of a Slurm array job is rank 0, so each gets its own name."""
    if rank_in(environment) is None:
        return None
    task = environment.get("SLURM_ARRAY_TASK_ID", "")
    return f"cudaext-rank%r{f'-task{task}' if task.isascii() and task.isdigit() else ''}.json"


def has_placeholder(pattern: str) -> bool:
    return any(match != "%%" for match in _PLACEHOLDER.findall(pattern))


def expand(pattern: str, report: Report) -> str:
    # The host may come from a file, and must not choose the directory.
    host = re.sub(r"^\.|[^\w.-]", "_", report["host"], flags=re.ASCII)
    values = {"%r": report["rank"], "%p": report["pid"], "%h": host, "%%": "%"}
    return _PLACEHOLDER.sub(
        lambda match: "none" if values[match[0]] is None else str(values[match[0]]), pattern
    )


def check(pattern: str | None, inputs: Iterable[str], unknown: str) -> None:
    """Refuse a hopeless or harmful name now, and not at the end of a long job.

    `unknown` has the letters of the placeholders that this process cannot fill in yet.
    """
    if pattern is None:
        return
    if not pattern or os.path.isdir(pattern):
        raise UsageError(f'--json needs the name of a file, not "{pattern}"')
    cut = next((it.start() for it in _PLACEHOLDER.finditer(pattern) if it[0][1] in unknown), None)
    path = expand(pattern[:cut], new_report("live"))
    if cut is None:
        if files.own_descriptor(path) is not None:
            return
        protect(path, inputs)
        if os.path.exists(path) and not os.path.isfile(path):
            return
    directory = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else path) or "."
    if not (os.path.isdir(directory) and os.access(directory, os.W_OK)):
        raise UsageError(f"cannot write {pattern}: {directory} is not a writable directory")


def check_dump(pattern: str) -> None:
    directory = os.path.dirname(pattern) or "."
    if not (pattern and os.path.isdir(directory) and os.access(directory, os.W_OK)):
        raise UsageError(f"cannot write {pattern}: {directory} is not a writable directory")
    if os.path.lexists(expand(pattern, new_report("dump"))):
        raise UsageError(f"--dump would overwrite {pattern}")


def save_job(reports: Sequence[Report], pattern: str) -> None:
    """Write one merged document, or a report for each name: the first of those that share it."""
    if len(reports) > 1 and not has_placeholder(pattern):
        return write(merge_job(reports), expand(pattern, reports[0]))
    for path, report in {expand(pattern, it): it for it in reversed(reports)}.items():
        write(report, path)


def protect(path: str, inputs: Iterable[str]) -> None:
    if not os.path.isfile(path) or files.own_descriptor(path) is not None:
        return
    for name in inputs:
        if files.same_file(path, 0 if name == "-" else name):
            raise UsageError(f"--json would overwrite the input {name}")
    try:
        files.refuse_binary(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def protect_report(path: str, newer: Report | None) -> None:
    """`--json *.json` takes the first report for the output. `newer` is None for a merged one."""
    if not os.path.isfile(path) or files.own_descriptor(path) is not None:
        return
    with contextlib.suppress(ReportError):
        rank = load(os.path.abspath(path))["rank"]
        if newer is None or rank not in (None, newer["rank"]):
            raise UsageError(
                f"--json would overwrite the report in {path}; "
                "put the output's name after --json, or remove that file"
            )
