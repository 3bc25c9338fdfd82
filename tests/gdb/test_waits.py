"""Hangs, explained: barriers of blocks and clusters, and mbarriers."""

import json
import time

import pytest

from harness import DEBUG, LINES, TIMEOUT, cudaext, dump, program, reported

builds = pytest.mark.parametrize("flags", [DEBUG, LINES], ids=["debug", "optimised"])


def facts(barrier, *keys):
    return tuple(barrier[key] for key in keys)


def hung(debugger, binary, mode, has_set_in):
    """The barriers and the text of the first report that has the hang, which takes time to come."""
    with debugger.job(binary, mode, 60, greeting="LAUNCHED") as process:
        deadline = time.monotonic() + TIMEOUT / 2
        barriers = []
        while not barriers or not has_set_in(barriers):
            assert time.monotonic() < deadline, barriers
            done, report = reported(debugger, "attach", process.pid)
            assert done.returncode == 0
            kernels = report["kernels"]
            barriers = kernels[0]["barriers"] if kernels else []
        return barriers, done.stdout


def test_a_pipeline_that_is_one_arrival_short(offline):
    log = offline.batch(
        None, f"cuda core {dump('pipeline_hang')}", "cuda report --json report.json",
        "info cuda barriers", "frame function stage", "print full", "cuda block 1",
        "frame 4", "print full",
    )  # fmt: skip
    assert log[1].startswith(
        "Waiting in kernel stage, block (0,0,0): mbarrier full has 1 of 33 arrivals pending, "
        "in phase 0.\n  It holds 32 threads: group 1, in stage at /src/pipeline_hang.cu:19.\n"
        "  No other thread has code ahead of it that could arrive there.\n\n"
    )
    (kernel,) = json.loads((offline.folder / "report.json").read_text())["kernels"]
    keys = "threads", "state", "barrier", "waits_for"
    assert [facts(group, *keys) for group in kernel["groups"]] == [
        (32, "barrier", None, []),
        (32, "barrier", 1, [0]),
        (32, "barrier", 2, [0]),
        (160, "barrier", None, [0, 1, 2]),
    ]
    keys = "kind", "name", "waiting", "expected", "pending", "cause"
    assert [facts(barrier, *keys) for barrier in kernel["barriers"]] == [
        ("mbarrier", "full", 32, 33, 1, "nobody"),
        ("named", None, 32, 64, None, "barriers"),
        ("named", None, 32, 64, None, "barriers"),
        ("cluster", None, 160, 256, None, "barriers"),
    ]
    assert len(log[2].splitlines()) == 5 and "160 of 256 threads waiting" in log[2]
    assert log.values() == [f"{{pending = {n}, expected = 33, phase = 0}}" for n in (1, 33)]
    assert cudaext(offline, "report", "report.json").stdout.startswith(log[1][:200])


def test_the_same_pipeline_live(gpu):
    barriers, text = hung(gpu, program("pipeline_hang"), "", lambda found: len(found) == 4)
    assert facts(barriers[0], "name", "pending", "expected") == ("full", 1, 33)
    assert facts(barriers[-1], "kind", "waiting") == ("cluster", 160)
    assert "threads running" not in text


def test_a_block_that_waits_for_a_running_warp(offline):
    log = offline.batch(None, f"cuda core {dump('hang')}", "cuda report")
    assert log[1].startswith(
        "Waiting in kernel exchange, block (2,0,0): barrier 0 has 96 of 128 threads waiting.\n"
        "  It holds 96 threads: group 2, in exchange at /src/hang.cu:14.\n"
        "  Those that may arrive are elsewhere: group 1, in exchange at /src/hang.cu:13.\n"
    )


def test_a_report_on_a_fault_leads_with_the_fault(offline):
    log = offline.batch(None, f"cuda core {dump('cluster')}", "cuda report")
    assert log[1].startswith("GPU fault") and "64 threads waiting at the cluster barrier" in log[1]


@builds
@pytest.mark.parametrize(
    ("mode", "expected", "pending", "copies", "exited", "cause"),
    [("arrivals", 40, 8, 0, 32, "nobody"), ("bytes", 32, 0, 4096, 32, "nobody"),
     ("late", 32, 32, 0, 0, "running")],
)  # fmt: skip
def test_a_running_pipeline(live, flags, mode, expected, pending, copies, exited, cause):
    wanted = ("mbarrier", 2, 32, expected, pending, copies, exited)
    keys = "kind", "blocks", "waiting", "expected", "pending", "bytes", "exited"
    barriers, _ = hung(
        live, program("pipelines", flags), mode, lambda found: facts(found[0], *keys) == wanted
    )
    full, named = barriers
    assert full["cause"] == cause
    assert full["name"] == ("stages.full[1]" if flags == DEBUG else None)
    assert facts(named, "kind", "number", "waiting", "expected") == ("named", 3, 32, 64)
    assert named["waits_for"] == full["groups"] or cause == "running"


def test_a_barrier_that_is_not_initialised_prints_raw(live):
    log = live.batch(
        [program("pipelines"), "right"], "break pipelines.cu:24 if threadIdx.x + blockIdx.x == 0",
        "run", "set var *handle = 0", "print stages.full[1]", "next", "print stages.full[1]",
        "delete", "continue",
    )  # fmt: skip
    raw, ready = log.values()
    assert raw.startswith("{raw = 0x0 <not initialised")
    assert ready == "{pending = 32, expected = 32, phase = 0}"
    assert "cudaSuccess" in log["continue"]


def counts(barriers):
    return [facts(it, "kind", "number", "waiting", "expected", "cause") for it in barriers]


@builds
def test_lanes_that_wait_for_one_of_their_warp(live, flags):
    wanted = [("warp", 1, 15, 16, "running")]
    _, text = hung(live, program("syncs", flags), "warp", lambda found: counts(found) == wanted)
    assert "block (0,0,0): the sync of warp 1 has 15 of 16 threads waiting." in text
    assert "Those that may arrive are elsewhere: group 1, in in_warp at" in text


@builds
def test_blocks_that_wait_for_one_of_their_grid(live, flags):
    wanted = [("block", 0, 32, 64, "running"), ("grid", None, 128, 192, "running")]
    _, text = hung(live, program("syncs", flags), "grid", lambda found: counts(found) == wanted)
    assert "block (0,0,0) and 1 more: the grid barrier has 128 of 192 threads waiting." in text


def test_warps_that_wait_for_one_of_their_warpgroup(gpu):
    binary = program("warpgroup", (*LINES, "-arch=sm_90a"))
    barriers, text = hung(gpu, binary, "short", lambda found: found[0]["pending"] == 1)
    assert "has 1 of 129 arrivals pending" in text.splitlines()[0]
    assert ("warpgroup", 96, 128) in [facts(it, "kind", "waiting", "expected") for it in barriers]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("syncs", [("block", 32, 64), ("grid", 128, 192)]),
     ("warpgroup", [("mbarrier", 1, 129), ("warp", 31, 32), ("warpgroup", 96, 128)])],
)  # fmt: skip
def test_optimised_warps_that_have_gone_on_as_far_as_they_can(offline, name, wanted):
    offline.batch(None, f"cuda core {dump(name)}", "cuda report --json report.json")
    (kernel,) = json.loads((offline.folder / "report.json").read_text())["kernels"]
    assert [facts(it, "kind", "waiting", "expected") for it in kernel["barriers"]] == wanted
    running = sum(it["threads"] for it in kernel["groups"] if it["state"] == "running")
    assert running == (32 if name == "syncs" else 0)
