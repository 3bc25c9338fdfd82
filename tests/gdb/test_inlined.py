"""Stepping over and out of inlined calls: the stops that gdb would find, in few driver calls."""

import random
import re
from functools import partial

import pytest

from harness import DEBUG, LINES, program, source_line, stack
from step_costs import line_of, traced

line = partial(line_of, "inlined.cu")


def at(mark, kind="tbreak"):
    return ["set breakpoint pending on", f"{kind} inlined.cu:{line(mark)}", "run"]


def test_a_call_that_begins_with_another_is_entered_at_its_first_line(live):
    log = live.batch(program("inlined"), *at("kernel: blend"), "step", "bt", "p value")
    assert stack(log["bt"]) == [("blend", line("blend: begin")), ("kernel", line("kernel: blend"))]
    assert log.values() == ["1"]


def test_a_breakpoint_on_such_a_line_is_hit_once_and_in_its_own_function(live):
    log = live.batch(program("inlined"), *at("blend: begin", "break"), "bt", "continue")
    assert stack(log["bt"])[0] == ("blend", line("blend: begin"))
    assert "error 0, result 994" in log["continue"]


def test_a_call_whose_arguments_come_first_is_not_entered_before_its_line(live):
    reduce = line_of("loops.cu", "centre: reduce")
    log = live.batch([program("loops"), "centre", 64], f"break loops.cu:{reduce}", "run", "bt")
    assert stack(log["bt"]) == [("centre", reduce)]


def test_next_never_shows_the_kernel_on_a_line_of_a_header(live):
    log = live.batch([program("loops"), "centre", 64], "tbreak centre", "run", "next", "next")
    begin = line_of("loops.cu", "centre: begin")
    assert [source_line(log[index]) for index in (1, 2, 3)] == [begin - 2, begin - 1, begin]


def test_next_passes_inlined_calls(live):
    log, moves, resumes = traced(live, program("inlined"), at("kernel: blend"), "next")
    assert source_line(log["next"]) == line("kernel: store")
    assert 0 < moves <= 8 and resumes == 0


def test_finish_leaves_an_inlined_call(live):
    log, moves, resumes = traced(live, program("inlined"), at("blend: begin"), "finish", "bt")
    assert [name for name, _ in stack(log["bt"])] == ["kernel"]
    assert 0 < moves <= 8 and resumes == 0


def test_next_passes_a_reduction_of_cooperative_groups(live):
    reduce = line_of("loops.cu", "centre: reduce")
    before = [f"tbreak loops.cu:{reduce}", "run"]
    log, moves, _ = traced(live, [program("loops"), "centre", 64], before, "next", "p sum")
    assert source_line(log["next"]) == reduce + 1 and log.values() == ["2016"]
    assert moves <= 90


@pytest.mark.parametrize("flags", [DEBUG, LINES], ids=["debug", "optimised"])
@pytest.mark.parametrize("seed", range(2))
def test_stops_are_those_of_single_steps(live, seed, flags):
    walk = random.Random(seed).choices(["step", "next", "finish", "stepi 3"], [5, 2, 2, 1], k=16)

    def stops(ranges):
        commands = [word for command in walk for word in (command, "p $pc")]
        start = [f"set range-stepping {ranges}", *at("kernel: blend")]
        return re.findall(r"<kernel\(int\*\)\+(\d+)>", live.batch(binary, *start, *commands).text)

    binary = program("inlined", flags)
    expected = stops("off")
    assert len(set(expected)) > 3 and stops("on") == expected


@pytest.mark.parametrize("earlier", ["next", "finish now", "finish"])
def test_stepi_stays_one_instruction(live, earlier):
    commands = [*at("blend: begin"), "step", earlier, "p (long) $pc", "stepi 5", "p (long) $pc"]
    before, after = map(int, live.batch(program("inlined"), *commands).values())
    assert after - before == 5 * 16


@pytest.mark.parametrize("command", ["next", "finish"])
def test_breakpoints_in_the_call_are_met(live, command):
    start = at("kernel: blend" if command == "next" else "blend: begin")
    stop = f"break inlined.cu:{line('mix: middle')} if salt == 3 && threadIdx.x == 0"
    log = live.batch(program("inlined"), *start, stop, command, "bt")
    assert stack(log["bt"])[:2] == [("mix", line("mix: middle")), ("blend", line("blend: end"))]


def test_a_watchpoint_sees_every_change_during_finish(live):
    commands = [*at("blend: begin"), "step", "watch value", "finish"]
    assert "Old value = 1\nNew value = 32" in live.batch(program("inlined"), *commands)["finish"]


def test_a_thread_may_exit_in_the_call(live):
    log = live.batch(program("inlined"), *at("kernel: leave"), "next", "continue")
    assert "exited" in log["next"] and "error 0, result 994" in log


def test_enter_repeats_finish(live):
    log = live.typed(program("inlined"), *at("blend: begin"), "step", "finish", "", "bt")
    assert [name for name, _ in stack(log["bt"])] == ["kernel"]
