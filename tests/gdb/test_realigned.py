"""Frames with aligned variables, whose unwind rules are wrong about their callers."""

import re

import pytest

from harness import DEBUG, LINES, program, stack


def names(text):
    return [re.sub(r"<.*|^float ", "", name) for name, _ in stack(text)]


def test_callers_and_their_variables(live):
    up_two = ["bt", "up", "p {mine[0], n}", "up", "p pair"]
    up_three = ["bt", "up", "p wide[1]", *up_two[1:]]
    log = live.batch(
        program("realigned"), "break realigned.cu:12", "run", *up_two, "continue", *up_three,
        "continue", *up_two, "continue", *up_three,
    )  # fmt: skip
    short, long = ["leaf", "outer", "start"], ["leaf", "middle", "outer", "start"]
    assert [names(log[at]) for at in (2, 8, 16, 22)] == [short, long, short, long]
    callers = ["{11, 11}", "{11, 22}"]
    assert log.values() == [*callers, "12", *callers, *callers, "14", *callers]


def test_alloca_is_no_such_frame(live):
    commands = ["cuda break realigned.cu:6 if from == 50", "run", "bt", "up 2", "p pair"]
    log = live.batch(program("realigned"), *commands)
    assert names(log["bt"]) == ["fill", "sized", "start"]
    assert log.values() == ["{11, 22}"]


@pytest.mark.parametrize("flags", [DEBUG, (*LINES, "-rdc=true")], ids=["debug", "optimised"])
def test_the_stack_at_every_instruction(live, flags):
    """Optimised, `fill` also has wrong rules for its return address, past the assertion."""
    live.env["FAKE_CUDA_MISREAD"] = "0"
    (live.folder / "walk.py").write_text(
        f"STRIDE = {7 if flags == DEBUG else 1}\n"
        "while 'start' not in (frame := gdb.newest_frame()).older().name():\n"
        "    gdb.execute('bt -2')\n"
        "    gdb.execute(f'stepi {STRIDE if frame.name() == \"fill\" else 1}')\n"
    )
    log = live.batch(program("realigned", flags), "tbreak middle", "run", "source walk.py")
    assert len(names(log[-1])) > 40
    assert names(log[-1]) == ["outer", "start"] * (len(names(log[-1])) // 2)


def test_an_assertion_below_one_may_cut_the_stack_but_never_misleads(live):
    """A thread's registers are the driver's by then, and the real one misreads such a stack."""
    log = live.batch([program("realigned"), "fail"], "run", "bt", "frame 2", "output wide[1]")
    found = names(log["bt"])
    truth = ["__assert_fail", "fill", "middle", "outer", "start"]
    assert found == truth or (found == [*truth[:-1], "unknown_caller"] and not live.fake)
    assert log[-1] == "103" or (found != truth and not re.fullmatch(r"[-+.e\d]+", log[-1]))
