"""The half of the `cudaext` command that runs inside gdb. The other half keeps the deadlines."""

import json
import os

import gdb

from cudaext.batch.job import Job
from cudaext.launches import matching, ring
from cudaext.report import failed_report, new_report
from cudaext_gdb.core import dumps, launch_sites, reporting
from cudaext_gdb.frontends.batch_run import Run, save
from cudaext_gdb.gdbx.quoting import one_line
from cudaext_gdb.gdbx.selection import select_inferior
from cudaext_gdb.instance import registry


def main() -> None:
    """Do the job that the environment names, and leave a report in its directory."""
    job = Job.from_environment()
    request = job.read_request()
    if trace := os.environ.get("CUDAEXT_DEBUG_FILE"):
        gdb.set_parameter("cuda debug-file", one_line(trace))
        gdb.set_parameter("debug cuda", True)
    if request["action"] == "run":
        gdb.set_parameter("cuda precise-faults", request["precise"])
        Run(job).finish()
    elif request["action"] == "attach":
        _attach(job, request["pid"], request["host_only"])
    elif request["action"] == "launches":
        _list_launches(job, request["ring"])
    else:
        _read_dump(job, request["path"], request["ring"])


def _list_launches(job: Job, path: str) -> None:
    report = new_report("live")
    if recorded := ring.load(path):
        report["launches"] = launch_sites.unfinished(registry.current(), recorded)
        report["notes"] = matching.notes(recorded)
    job.result.put(json.dumps(report))


def _read_dump(job: Job, path: str, ring_path: str) -> None:
    try:
        dumps.open_dump(registry, path)
    except gdb.GdbError as error:
        job.refused.put()
        job.result.put(json.dumps(failed_report("dump", str(error))))
    else:
        registry.current().dump_ring = ring_path
        save(job, reporting.collect(registry.current()))


def _attach(job: Job, pid: int, host_only: bool) -> None:
    host = gdb.selected_inferior()
    try:
        gdb.set_parameter("cuda engage", "on-demand" if host_only else "always")
        gdb.execute(f"attach {pid}")
        report = reporting.collect(registry.current(), with_gpu=not host_only)
        if report["fault"]:
            report["fault"]["details"].append(
                "The process is ended: it would have gone on as if there had been no fault."
            )
        save(job, report)
    except (gdb.error, gdb.GdbError) as error:
        save(job, failed_report("live", f"gdb cannot examine process {pid}: {error}"))
    finally:
        if host.pid:
            select_inferior(host)
            gdb.execute("detach")
    job.done.put()
