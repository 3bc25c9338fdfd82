"""Precise faults: a bad store stops in its own thread, before it is made."""

from harness import LINES, program, reported, source_line, stack

PRECISE = "set cuda precise-faults on"


def test_a_store_that_is_its_warps_last_instruction(live):
    log = live.batch(program("late_fault", LINES), "run", PRECISE, "run", "bt", "continue")
    assert "already exited" in log[0] and PRECISE in log[0]
    assert "Illegal address in kernel scatter, block (1,0,0) thread (13,0,0)" in log[2]
    assert stack(log["bt"])[:2] == [("put", 5), ("put_row", 8)]
    assert "terminated with signal SIGSEGV" in log[-1] and "cudaSuccess" not in log[-1]


def test_the_command(live):
    done, report = reported(live, "run", "--precise", program("late_store", LINES), 1, 77)
    assert done.returncode == 3
    assert (report["fault"]["thread"], report["fault"]["certainty"]) == ([77, 0, 0], "certain")
    assert report["kernels"][0]["groups"][0]["state"] == "fault"


def test_good_stores_stop_nothing(live):
    log = live.batch(
        [program("saxpy"), "1"], PRECISE, "break saxpy.cu:14 if i == 9", "run", "next", "next",
        "cuda why 1", "continue",
    )  # fmt: skip
    assert source_line(log[4]) == 16 and "precise-faults" in log["cuda why 1"]
    assert "y[5]=39828 err=0" in log[-1]
