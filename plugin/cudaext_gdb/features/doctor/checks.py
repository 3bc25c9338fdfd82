"""`cuda doctor`: each thing that live debugging needs, with a remedy where it is lacking."""

import contextlib
import os
import platform
import textwrap
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import gdb

from cudaext import _native
from cudaext.placement import fatbin
from cudaext.text import os_name
from cudaext_gdb.core import process
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.features.doctor import trial
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import say, sentence

_CAP_SYS_PTRACE = 19
_REBUILD = "Build with nvcc -g -G for variables and stepping, or -lineinfo for lines at full speed."


class Check(NamedTuple):
    verdict: Literal["ok", "warning", "FAILED", "skipped"]
    subject: str
    finding: str
    remedy: str = ""


def _session_findings(session: GpuSession) -> trial.Findings | None:
    """Return what a live session shows, which spares the GPU a second debugger."""
    libcuda = session.process.libcuda if session.process else None
    if session.state != "live" or libcuda is None or session.failure:
        return None
    found = [
        it.path
        for pid in (session.engine.status().pid, libcuda.pid)
        for it in process.libraries(pid, "libcudadebugger")
    ]
    return {
        "traced": True,
        "libcuda": libcuda.path,
        "api": session.engine.driver().version,
        "debugger": found[0] if found else "in use",
        "devices": trial.describe_devices(session),
    }


def _libdwarf() -> Check:
    try:
        return Check("ok", "libdwarf", _native.load_libdwarf())
    except _native.Error as error:
        remedy = "Install libdwarf at that path, or build cudaext on this machine. Restart gdb."
        return Check("FAILED", "libdwarf", str(error), remedy)


def _ptrace(findings: trial.Findings) -> Check:
    if not findings.get("traced"):
        return Check(
            "FAILED", "ptrace", f"gdb could not run a program: {findings.get('output')}",
            "In a container, add --cap-add=SYS_PTRACE. Set kernel.yama.ptrace_scope below 2.",
        )  # fmt: skip
    scope, privileged = 0, False
    with contextlib.suppress(OSError, ValueError):
        with open("/proc/sys/kernel/yama/ptrace_scope") as file:
            scope = int(file.read())
        with open("/proc/self/status") as status:
            masks = [int(line.split()[1], 16) for line in status if line.startswith("CapEff:")]
        privileged = any(mask >> _CAP_SYS_PTRACE & 1 for mask in masks)
    if scope and not privileged:
        return Check(
            "warning", "ptrace", f'"run" works, but ptrace_scope is {scope}, which bars "attach"',
            'To attach, run gdb as root, or "sudo sysctl kernel.yama.ptrace_scope=0".',
        )  # fmt: skip
    return Check("ok", "ptrace", '"run" and "attach" are permitted')


def _driver(findings: trial.Findings) -> Iterator[Check]:
    if error := findings.get("libcuda_error"):
        remedy = "Install the NVIDIA driver. In a container, pass the GPU in (--gpus all)."
        yield Check("FAILED", "driver", error, remedy)
    elif "libcuda" in findings:
        yield Check("ok", "driver", findings["libcuda"])
    if "libcuda" not in findings:
        yield Check("skipped", "devices", "there is no driver to ask")
        return
    if library := findings.get("debugger"):
        yield Check("ok", "libcudadebugger", library)
    elif "debugger" in findings and "devices" not in findings:
        yield Check(
            "FAILED", "libcudadebugger", "libcudadebugger.so.1 cannot be loaded",
            "Install your driver's libcudadebugger package. "
            "In a container, mount it beside libcuda.so.1.",
        )  # fmt: skip
    failure, api = findings.get("failure", ""), findings.get("api")
    if "no debugger interface" in failure:
        remedy = "It may be the toolkit's stub. Take lib64/stubs out of LD_LIBRARY_PATH."
        yield Check("FAILED", "debugger API", "this libcuda has no debugger interface", remedy)
    elif "too old" in failure:
        yield _refusal("debugger API", failure)
    else:
        yield (
            Check("ok", "debugger API", api)
            if api
            else Check("skipped", "debugger API", "it did not start")
        )
        yield from _devices(findings)


def _refusal(subject: str, failure: str) -> Check:
    """The engine's messages give the cause, then often a remedy."""
    cause, _, remedy = failure.partition(". ")
    usual = "Check that nvidia-smi works, and that no other debugger or profiler has the GPU"
    return Check("FAILED", subject, cause, sentence(remedy or usual))


def _devices(findings: trial.Findings) -> Iterator[Check]:
    if failure := findings.get("failure"):
        yield _refusal("devices", failure)
    elif code := findings.get("cuinit"):
        remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        yield Check("FAILED", "devices", f"cuInit fails with CUDA error {code}", remedy)
    elif devices := findings.get("devices"):
        yield Check("ok", "devices", ", ".join(devices))
        for warning in dict.fromkeys(findings.get("warnings", ())):
            yield _refusal("devices", warning)._replace(verdict="warning")
    elif "devices" not in findings:
        yield Check(
            "FAILED",
            "devices",
            f"the trial ended early: {findings.get('output')}",
            "Run a CUDA program in this gdb to see all of the error.",
        )
    else:
        yield _refusal("devices", "the driver's debugger reaches no GPU")


def _levels(holder: str, levels: Iterable[str]) -> Check:
    found = set(levels)
    if "full" in found:
        return Check("ok", "program", f"{holder} has GPU code with full debug information")
    kind = "line information only" if "lines" in found else "no debug information"
    return Check("warning", "program", f"{holder} has GPU code with {kind}", _REBUILD)


def _program(session: GpuSession) -> Check:
    modules = session.engine.modules() if session.active and not session.failure else []
    if levels := [it.level for it in modules if not it.system and not it.unloaded]:
        return _levels("the dump" if session.state == "dump" else "the process", levels)
    host = session.host or gdb.selected_inferior()
    if session.shared.is_gpu(host) or not (path := os_name(text_of(host.progspace, "filename"))):
        return Check("skipped", "program", 'none is loaded; "file PROGRAM" loads one')
    name = os.path.basename(path)
    try:
        if _native.embeds_gpu_code(path) and (embedded := fatbin.debug_levels(path)):
            return _levels(name, embedded)
    except (_native.Error, OSError, ValueError) as error:
        return Check("skipped", "program", f"{name} cannot be read: {error}")
    return Check(
        "skipped", "program", f"{name} embeds no GPU code",
        '"info cuda modules" covers libraries and JIT compilers, once their code is loaded.',
    )  # fmt: skip


def _checks(session: GpuSession) -> Iterator[Check]:
    # The loader has refused any gdb, Python or module that will not do.
    yield Check("ok", "gdb", gdb.VERSION)
    yield Check("ok", "Python", platform.python_version())
    yield Check("ok", "module", _native.__file__)
    yield _libdwarf()
    findings = _session_findings(session) or trial.attempt(session)
    yield _ptrace(findings)
    yield from _driver(findings)
    if session.failure and session.host is not None and session.failure != findings.get("failure"):
        yield _refusal("this run", session.failure)
    yield _program(session)


def examine(session: GpuSession) -> None:
    failed = []
    for check in _checks(session):
        say(f"{check.verdict:<8}{check.subject:<16}{check.finding}")
        if check.remedy:
            say(textwrap.indent(check.remedy, " " * 24))
        gdb.flush()
        if check.verdict == "FAILED":
            failed.append(check.subject)
    if failed:
        raise gdb.GdbError(f"Live GPU debugging cannot work here (failed: {', '.join(failed)}).")
    say("Live GPU debugging can work here.")
