"""Collects the report: the fault, the GPU's threads by stack, and the host's stacks."""

import contextlib

import gdb

from cudaext import _native
from cudaext.launches import matching
from cudaext.launches.ring import Ring
from cudaext.report import Fault, HostGroup, Report, new_report
from cudaext.report.render_launches import certain_site
from cudaext_gdb.core import focus, launch_sites, stacks, thread_groups
from cudaext_gdb.core.python_stacks import PythonStacks
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.selection import select_inferior, selection_kept


def collect(session: GpuSession, with_gpu: bool = True) -> Report:
    report = new_report("dump" if session.state == "dump" else "live")
    for host in session.hosts()[:1]:
        report["pid"], report["program"] = host.pid, text_of(host.progspace, "filename") or None
        report["host_threads"] = _host_groups(session, host)
    if not with_gpu:
        report["error"] = "Its GPU was not examined."
    elif session.state != "none" and not session.failure:
        engine = session.require()
        with focus.kept(session):
            report["fault"] = fault(session, with_stacks=True)
            report["kernels"] = [
                thread_groups.of(session, it) for it in engine.kernels() if it.threads
            ]
    if report["fault"]:
        report["outcome"] = "gpu-fault"
    if recorded := launch_sites.recording(session):
        _add_launches(session, recorded, report)
    add_warnings(session, report)
    return report


def add_warnings(session: GpuSession, report: Report) -> None:
    """Note each of the run's warnings once, but for its failure, which is a report's error."""
    failure = session.failure
    for text in session.warnings:
        if text not in report["notes"] and not (failure and failure in text):
            report["notes"].append(text)


def _add_launches(session: GpuSession, recorded: Ring, report: Report) -> None:
    report["notes"] = matching.notes(recorded)
    if report["fault"] and (found := session.engine.fault()):
        report["launches"] = launches = launch_sites.of_fault(session, recorded, found)
        if site := certain_site(launches):
            report["fault"]["launch_site"] = site["frames"]
    elif report["kernels"]:
        ((warp, _),) = session.engine.warps(_native.Filter(), 1)
        report["launches"] = launch_sites.of_lane(session, recorded, warp.leader)


def _host_groups(session: GpuSession, host: gdb.Inferior) -> list[HostGroup]:
    groups: dict[str, HostGroup] = {}
    with selection_kept():
        select_inferior(host)
        interpreter = PythonStacks()
        for thread in sorted(host.threads(), key=lambda thread: thread.num):
            thread.switch()
            python, problem = interpreter.of_selected_thread()
            group = HostGroup(
                threads=[], frames=stacks.selected(session), python=python, python_error=problem
            )
            groups.setdefault(repr(group), group)["threads"].append(thread.num)
    return list(groups.values())


def fault(session: GpuSession, with_stacks: bool) -> Fault | None:
    """Describe the fault. With stacks, this moves the focus to it."""
    engine = session.engine
    found = engine.fault()
    if found is None:
        return None
    place = engine.place(found.pc) if found.pc else None
    result: Fault = {
        "name": found.name,
        "code": found.code,
        "kernel": place.function if place else None,
        "device": found.lane.device,
        "block": None,
        "thread": None,
        "certainty": found.certainty,
        "address": found.address,
        "details": found.details,
        "frames": [],
        "launch_site": [],
    }
    if place and found.pc:
        line = place.line or None
        result["frames"] = [
            {
                "function": place.function,
                "file": place.file,
                "line": line,
                "offset": found.pc - place.entry,
            }
        ]
    if with_stacks:
        focus.move(session, None)
    if with_stacks or session.on_gpu():
        result["frames"] = stacks.selected(session) or result["frames"]
    if found.certainty != "none":
        at = focus.of_lane(session, found.lane)
        result["kernel"], result["block"], result["thread"] = (
            at.kernel,
            list(at.block),
            list(at.thread),
        )
        if with_stacks and session.state == "live":
            # A graph replay, or a launch from before we attached.
            with contextlib.suppress(_native.Error, gdb.error):
                result["launch_site"] = launch_sites.from_driver(session, at.grid)
    return result
