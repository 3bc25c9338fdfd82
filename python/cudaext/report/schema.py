"""The types of a report, which are its schema."""

import os
from collections.abc import Mapping
from typing import Annotated, Final, Literal, TypedDict

from cudaext.coordinates import Range as Range

SCHEMA: Final = "cudaext.report"
VERSION: Final = 1
MERGED_SCHEMA: Final = "cudaext.merged"

#: Where launchers put a process's rank, most specific first: torchrun may run under srun.
RANK_VARIABLES: Final = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")

Source = Literal["live", "dump"]
Outcome = Literal[
    "snapshot", "clean", "program-failure", "gpu-fault", "timeout", "debugger-failure"
]
Certainty = Literal["certain", "likely", "warp", "none"]
State = Literal["running", "barrier", "fault"]
BarrierKind = Literal["block", "named", "cluster", "mbarrier", "warp", "warpgroup", "grid"]
Cause = Literal["nobody", "deadlock", "running", "barriers"]
Evidence = Literal["parameters", "shape", "name", "unfinished", "none"]
Dim3 = Annotated[list[int], 3]


class Frame(TypedDict):
    function: str | None
    file: str | None
    line: int | None
    offset: int | None


class Fault(TypedDict):
    name: str
    code: int
    kernel: str | None
    device: int
    block: Dim3 | None
    thread: Dim3 | None
    certainty: Certainty
    address: int | None
    details: list[str]
    frames: list[Frame]
    launch_site: list[Frame]


class Group(TypedDict):
    threads: int
    ranges: list[Range]
    state: State
    barrier: int | None
    waits_for: list[int]
    frames: list[Frame]


class Barrier(TypedDict):
    kind: BarrierKind
    number: int | None
    address: int | None
    name: str | None
    block: Dim3
    blocks: int
    waiting: int
    exited: int
    expected: int | None
    pending: int | None
    bytes: int | None
    phase: int | None
    word: int | None
    groups: list[int]
    waits_for: list[int]
    cause: Cause


class _AddedToKernel(TypedDict, total=False):
    barriers: list[Barrier]


class Kernel(_AddedToKernel):
    name: str
    device: int
    grid: int
    grid_dim: Dim3
    block_dim: Dim3
    groups: list[Group]


class _AddedToHostGroup(TypedDict, total=False):
    python: list[Frame]
    python_error: str | None


class HostGroup(_AddedToHostGroup):
    threads: list[int]
    frames: list[Frame]


class LaunchSite(TypedDict):
    kernel: str | None
    kind: Literal["launch", "backward", "capture", "replay"]
    count: int
    frames: list[Frame]
    source: str | None
    replays: list[list[Frame]]


class Launches(TypedDict):
    evidence: Evidence
    sites: list[LaunchSite]
    more: int


class _AddedToReport(TypedDict, total=False):
    launches: Launches | None
    notes: list[str]


class Report(_AddedToReport):
    schema: str
    version: int
    source: Source
    host: str
    pid: int | None
    rank: int | None
    program: str | None
    outcome: Outcome
    exit_code: int | None
    signal: str | None
    error: str | None
    fault: Fault | None
    kernels: list[Kernel]
    host_threads: list[HostGroup]


class ReportError(Exception):
    """A report file cannot be read or written."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        self.path = os.fspath(path)
        self.cause = cause
        super().__init__(f"{self.path}: {cause}")


def rank_in(environment: Mapping[str, str]) -> int | None:
    """Return the rank that a launcher put in `environment`, if any."""
    for name in RANK_VARIABLES:
        value = environment.get(name, "")
        if value.isascii() and value.isdigit() and len(value) < 10:
            return int(value)
    return None


def new_report(source: Source) -> Report:
    """Return an empty snapshot, with this machine's name and this process's rank."""
    return Report(
        schema=SCHEMA,
        version=VERSION,
        source=source,
        host=os.uname().nodename,
        pid=None,
        rank=rank_in(os.environ),
        program=None,
        outcome="snapshot",
        exit_code=None,
        signal=None,
        error=None,
        fault=None,
        kernels=[],
        host_threads=[],
        launches=None,
        notes=[],
    )


def failed_report(source: Source, error: str) -> Report:
    report = new_report(source)
    report["outcome"], report["error"] = "debugger-failure", error
    return report
