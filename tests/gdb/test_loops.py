"""Stepping over loops: one that is sure to end costs a few driver calls, however long it is."""

from functools import partial

import pytest

import step_costs
from harness import DEBUG, LINES, program, source_line

line = partial(step_costs.line_of, "loops.cu")


def traced(live, arguments, start, *commands, flags=DEBUG):
    before = [f"tbreak loops.cu:{line(start)}", "run"]
    return step_costs.traced(live, [program("loops", flags), *arguments], before, *commands)


@pytest.mark.parametrize("flags", [DEBUG, LINES], ids=["debug", "optimised"])
@pytest.mark.parametrize("width", [768, 1001])
def test_advance_passes_counted_loops_in_a_few_calls(live, width, flags):
    command = f"advance {line('centre: end')}"
    log, moves, resumes = traced(
        live, ["centre", width], "centre: begin", command, "continue", flags=flags
    )
    assert source_line(log[command]) == line("centre: end")
    assert f"error 0, first -{(width - 1) / 2:g}" in log
    assert 0 < moves <= 6 and resumes == 0


def test_finish_passes_nested_loops_whose_branches_depend_on_memory(live):
    log, moves, resumes = traced(live, ["sort", 32], "order: begin", "finish", "continue")
    assert "Value returned is $1 = 496" in log["finish"] and "error 0, first 496" in log
    assert moves == 1 and resumes == 0


def test_and_as_quickly_where_the_driver_misreads_the_caller(fake):
    fake.env["FAKE_CUDA_MISREAD"] = "0"
    log, moves, resumes = traced(fake, ["sort", 32], "order: begin", "finish")
    assert "Value returned is $1 = 496" in log["finish"]
    assert moves == 1 and resumes == 0


def test_a_condition_in_the_loop_is_still_met(live):
    commands = [f"tbreak loops.cu:{line('order: begin')}", "run"]
    commands += [f"break loops.cu:{line('order: swap')} if i == 2 && j == 5", "finish", "p swaps"]
    assert live.batch([program("loops"), "sort", 8], *commands).values() == ["15"]


def test_a_loop_that_waits_for_another_warp_lets_the_gpu_run(live):
    log, _, resumes = traced(live, ["meet", 1], "await: begin", "finish", "continue")
    assert "Value returned is $1 = 1" in log["finish"] and "error 0, first 1" in log
    assert resumes > 0


def test_warps_that_waited_at_one_barrier_are_brought_to_the_next(live):
    log = live.batch(
        program("two_barriers", LINES), "cuda break late", "run", "delete", "finish", "advance 13",
        "info cuda warps", "set $second = $pc", "stepi", "cuda each block 0 -- $pc > $second",
        "continue",
    )  # fmt: skip
    lines = [row.split()[-1] for row in log["info cuda warps"].splitlines()[1:]]
    assert lines == ["12", "12", "12", "13"]
    assert "true  in 128 threads" in log[-2] and "err=0" in log[-1]
