"""Finds out whether the GPU can be debugged, by having another gdb debug a small program.

This gdb's own process, program and dump are left alone, whatever the driver does.
"""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from typing import TypedDict

import gdb

from cudaext.text import os_name
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.features.doctor import trial_program
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.commands import yield_to_ctrl_c
from cudaext_gdb.gdbx.output import EXPECTED
from cudaext_gdb.gdbx.quoting import one_line

#: Allowed for starting two gdbs, on top of the driver's own time.
_START_SECONDS = 15


class Findings(TypedDict, total=False):
    """A key is missing if the trial did not get that far."""

    traced: bool
    libcuda: str
    libcuda_error: str
    api: str
    cuinit: int
    debugger: str | None
    failure: str
    devices: list[str]
    warnings: list[str]
    #: The other gdb's last words.
    output: str


def describe_devices(session: GpuSession) -> list[str]:
    return [f"{it.index}: {it.name} ({it.architecture})" for it in session.engine.devices()]


def conclude(session: GpuSession) -> None:
    """In the other gdb, once its program has stopped: note how the driver has behaved."""
    path = os.environ["CUDAEXT_FINDINGS"]
    try:
        if session.failure:
            trial_program.note(path, failure=session.failure)
        elif session.state == "live":
            trial_program.note(
                path, devices=describe_devices(session), api=session.engine.driver().version
            )
            trial_program.note(path, warnings=session.engine.work(True).warnings)
    except EXPECTED as error:
        trial_program.note(path, failure=str(error))


def _command_line(session: GpuSession) -> list[str]:
    executable = os.path.realpath("/proc/self/exe")
    start = [executable, "-nx", "-batch", "--data-directory", str(gdb.parameter("data-directory"))]
    loader = os.path.join(__file__.rpartition("/cudaext_gdb/")[0], "cudaext.py")
    # The user may have given the program another driver or GPU than gdb's environment has.
    wanted = [
        one_line(f"{name}={value}")
        for name, value in queries.program_environment().items()
        if name == "LD_LIBRARY_PATH" or name.startswith("CUDA_")
    ]
    early = [
        "set auto-solib-add off",
        "set auto-load off",
        f"source {loader}",
        f"set cuda driver-timeout {session.shared.settings.timeout}",
        *(f"set environment {os_name(assignment)}" for assignment in wanted),
    ]
    return [
        *start,
        *(word for line in early for word in ("-iex", line)),
        *("-ex", "run", "-ex", "kill"),
        *("--args", *start, "-ex", f"source {trial_program.__file__}"),
    ]


def _wait(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while child.poll() is None:
        if time.monotonic() > deadline:
            return False
        yield_to_ctrl_c()
        time.sleep(0.02)
    return True


def attempt(session: GpuSession) -> Findings:
    seconds = 2 * session.shared.settings.timeout + _START_SECONDS
    with tempfile.TemporaryDirectory(prefix="cudaext-", ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, "findings")
        env = {**os.environ, "CUDAEXT_FINDINGS": path, "TMPDIR": folder, "DEBUGINFOD_URLS": ""}
        with open(os.path.join(folder, "log"), "w+", errors="replace") as log:
            child = subprocess.Popen(
                _command_line(session), env=env, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
            try:
                finished = _wait(child, seconds)
            finally:
                child.kill()  # The kernel then kills the program that it traces.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(1)
            log.seek(0)
            output = log.read()
        findings: Findings = {}
        with contextlib.suppress(FileNotFoundError), open(path) as lines:
            for line in lines:
                findings.update(json.loads(line))
    said = re.findall(r"^cudaext: (.*)", output, re.MULTILINE)
    findings["warnings"] = [*findings.get("warnings", []), *said]
    findings["output"] = " ".join(output.strip().splitlines()[-4:])
    if not finished and "devices" not in findings:
        findings.setdefault("failure", f"the driver did not answer within {seconds} seconds")
    return findings
