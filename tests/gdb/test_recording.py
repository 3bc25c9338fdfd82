"""Recorded launches in gdb."""

import re
import sys

from gathering import job
from harness import program

SCRIPT = """
    start()
    for _ in range(2):
        gather(n=1)
        gather(n=2)
        gather(n=3)
    print("status", wait())
    """


def test_a_stop_in_the_kernels_of_one_line(live, drive):
    log = drive(
        live, [sys.executable, job(live, SCRIPT)], "cuda break-launch at job.py:5",
        "cuda break-launch", "run", "cuda launch-site", "cuda launches", "continue",
        "cuda launches 2", "continue",
    )  # fmt: skip
    assert log[1] == "Break on kernel launch: at job.py:5.\n"
    assert "[CUDA kernel gather<<<" in log["run"] and "[CUDA kernel gather<<<" in log[5]
    assert f"launched from <module> at {live.folder}/job.py:5\n      gather(n=2)" in log[3]
    for listing in (log[4], log[6]):
        rows = re.findall(r"^(\w+) +0x1 +gather .*job.py:(\d) .* (0x\d)$", listing, re.MULTILINE)
        assert rows == [("yes", "4", "0x1"), ("no", "5", "0x2")]
    assert "status 0" in log[-1]


def test_the_line_can_be_dropped_and_a_like_named_file_is_not_taken(live):
    log = live.batch(
        [sys.executable, job(live, SCRIPT)], "cuda break-launch at ob.py:5", "run",
        "cuda break-launch at job.py:4", "run", "cuda break-launch none", "continue",
    )  # fmt: skip
    assert "status 0" in log[1] and "[CUDA kernel" in log[3] and "status 0" in log[5]


def test_native_launches_and_the_users_environment(live):
    log = live.batch(
        [program("saxpy"), "4", "2"], "cuda launches", "set environment LD_PRELOAD=libm.so.6",
        "set cuda record-launches on", "cuda break-launch all", "run", "cuda launch-site",
        "cuda launches x", "cuda host", "set cuda record-launches off",
        "show environment LD_PRELOAD", "show environment CUDAEXT_RECORD",
    )  # fmt: skip
    assert "No launch has been recorded" in log[0] and "Usage" in log[6]
    assert re.search(r"launched from main.* at .*saxpy.cu:\d+", log["cuda launch-site"])
    assert log[-2] == "LD_PRELOAD = libm.so.6\n" and "not defined" in log[-1]


def test_a_run_that_is_not_recorded_says_so(live):
    log = live.batch(program("saxpy"), "break main", "run", "cuda break-launch at a.py:1")
    assert "This run is not recorded" in log[-1]
