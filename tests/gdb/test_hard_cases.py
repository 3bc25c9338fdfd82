"""Kernels of kinds that are easy to get wrong, live and from their real dumps."""

import json
import re

import pytest

from harness import DEBUG, LINES, PLAIN, cudaext, dump, program, stack


def check_overflow(log):
    assert "Stack overflow in kernel dive, block (0,0,0) thread (37,0,0)" in log
    names = [name for name, _ in stack(log["bt"])]
    assert set(names[:-1]) == {"descend"} and names[-1] == "dive"


def check_inline_assert(log):
    assert "Assertion failed in kernel slopes, block (0,0,0) thread (30,0,0)" in log
    assert stack(log["bt"]) == [("Span::operator[]", 7), ("rise", 13), ("slopes", 15)]


def check_null_call(log):
    assert "thread (3,0,0)" in log and "It called address 0x0" in log
    assert stack(log["bt"]) == [("??", None), ("apply", 6), ("dispatch", 8)]
    assert "apply (which=1, value=3)" in log["bt"]


def check_separate(log):
    assert "thread (2,0,0)\n" in log
    assert log.values() == ["{width = 5, height = 12}", "{7, 8, 9}"]


def check_constants(log):
    assert "thread (2,0,0)\n" in log
    assert log.values() == ["4", "{width = 6, height = 13}"]
    assert "quarter = 0.25\n" in log["info locals"]


def check_cluster(log):
    assert "in kernel swap, block (3,0,0) thread (7,0,0)\n" in log
    assert "outside the shared memory of block (2,0,0)" in log
    assert log.values() == ["3008"]


#: The build, the program's arguments, the commands and the check of each.
CASES = {
    "overflow": (LINES, [], ["bt"], check_overflow),
    "inline_assert": (LINES, [], ["bt"], check_inline_assert),
    "null_call": (DEBUG, [], ["bt"], check_null_call),
    "separate": ((*DEBUG, "-rdc=true"), [], ["up", "p box", "p row"], check_separate),
    "constants": (
        DEBUG,
        [],
        ["p ((Square *) shape)->side", "up", "p limit", "info locals"],
        check_constants,
    ),
    "cluster": (DEBUG, ["1"], ["p theirs[8]"], check_cluster),
}


@pytest.mark.parametrize("name", CASES)
def test_a_case_in_its_dump(offline, name):
    _, _, commands, check = CASES[name]
    check(offline.batch(None, f"cuda core {dump(name)}", *commands))


@pytest.mark.parametrize("name", CASES)
def test_a_case_live(gpu, name):
    flags, arguments, commands, check = CASES[name]
    check(gpu.batch([program(name, flags), *arguments], "run", *commands))


def test_an_inlined_assertion_on_the_fake(fake):
    check_inline_assert(fake.batch(program("inline_assert", LINES), "run", "bt"))


def test_a_deep_overflow_has_its_whole_report(offline):
    done = cudaext(offline, "report", "--json", "out.json", dump("overflow-deep"))
    fault = json.loads((offline.folder / "out.json").read_text())["fault"]
    assert (done.returncode, fault["name"], fault["thread"]) == (3, "Stack overflow", [37, 0, 0])
    assert [frame["function"] for frame in fault["frames"]] == ["descend"] * 751 + ["dive"]


def test_a_template_with_a_long_name(live):
    log = live.batch(program("long_name"), "break track::propagate", "run", "p threadIdx.x")
    assert "[CUDA kernel track::propagate" in log["run"]
    assert log.values() == ["0"]


def test_parameters_past_4_kb_and_in_place(live):
    commands = ["break large", "run", "p table.cells[1999]", "p last", "p pair"]
    log = live.batch(program("parameters"), *commands)
    assert log.values() == ["77", "9", "{low = 3, high = 4.5}"]


@pytest.mark.parametrize("flags", [LINES, PLAIN], ids=["lines", "plain"])
def test_float_parameters_without_debug_information(live, flags):
    log = live.batch(program("parameters", flags), "cuda break-launch reals", "run", "bt")
    assert re.search(r"reals \(\w+=1.5, \w+=-0.25, \w+=0x", log["bt"])


def test_a_kernels_output_is_shown_at_each_stop(gpu):
    log = gpu.batch(program("chatter"), "break chatter.cu:5", "run", "next", "next", "continue")
    assert "first words" in log["run"]
    assert "last words" in log[3]
    assert log.text.count(" words\n") == 2


@pytest.mark.parametrize("version", ["12.4", "12.6", "12.8"])
def test_with_the_calls_of_an_older_driver(live, version):
    live.env["FAKE_CUDA_VERSION" if live.fake else "CUDAEXT_API_VERSION"] = version
    commands = ["tbreak total", "run", "next", "bt", "continue", "bt", "p who"]
    log = live.batch(program("call_fault"), *commands)
    assert [name for name, _ in stack(log[3])] == ["total", "reduce"]
    assert "block (1,0,0) thread (9,0,0)" in log["continue"]
    assert stack(log[5]) == [("load", 7), ("total", 13), ("reduce", 21)]
