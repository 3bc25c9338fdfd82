"""From a fault to the guilty thread and line, live and from real dumps."""

import json
import re

import pytest

from harness import DEBUG, LINES, dump, program, stack

#: The name, line and evidence of each fault in faults.cu. Block 1, thread 5 is guilty of all.
KINDS = {
    "global-store": ("Illegal address", 7, r"store to global address 0x\w+, which is not mapped"),
    "global-misaligned": (
        "Misaligned address",
        12,
        r"load from global address 0x\w+2, which is not a multiple of 4",
    ),
    "global-atomic": ("Illegal address", 15, r"atomic operation on global address"),
    "shared-range": ("Out-of-range address", 20, r"outside the block's shared memory"),
    "shared-misaligned": ("Misaligned address", 26, r"shared address 0x402,"),
    "local-range": ("Out-of-range address", 31, r"outside the thread's stack"),
    "local-misaligned": ("Misaligned address", 36, r"local address 0x\w+2,"),
    "assert": (
        "Assertion failed",
        40,
        r'Assertion `value < limit && "value is too big"` failed at .*faults.cu:40',
    ),
    "trap": ("Trap instruction", 43, r""),
    "overflow": ("Stack overflow", None, r"calls deep"),
    "lambda": ("Illegal address", 54, r"load from global address"),
}
#: Those that leave the same evidence under -G.
UNDER_DEBUG = [
    "global-misaligned",
    "shared-range",
    "local-misaligned",
    "assert",
    "trap",
    "overflow",
    "lambda",
]


def check_kind(kind, stop, backtrace):
    name, line, evidence = KINDS[kind]
    assert re.search(rf"GPU fault: {name} in kernel \w+, block \(1,0,0\) thread \(5,0,0\)", stop)
    assert re.search(evidence, stop)
    assert line is None or f"faults.cu:{line}\n" in backtrace
    assert re.search(r"^  in .* at .*:\d+$", stop, re.MULTILINE)


@pytest.mark.parametrize("flags", [LINES, DEBUG], ids=["optimised", "debug"])
def test_every_kind_of_fault(live, flags):
    kinds = list(KINDS) if flags == LINES else UNDER_DEBUG
    log = live.batch(
        program("faults", flags),
        *(line for kind in kinds for line in (f"run {kind}", "bt")),
        "continue",
        "info inferiors",
    )
    for index, kind in enumerate(kinds):
        check_kind(kind, log[2 * index], log[2 * index + 1])
    assert "terminated with signal SIGSEGV" in log["continue"]
    assert "cudaSuccess" not in log
    assert "process" not in log["info inferiors"]


@pytest.mark.parametrize(
    "name", [k for k in KINDS if "local" not in k] + ["assert-G", "trap-G", "overflow-G"]
)
def test_every_kind_of_fault_in_a_dump(offline, name):
    log = offline.batch(None, f"cuda core {dump('faults-' + name)}", "bt")
    check_kind(name.removesuffix("-G"), log[0], log["bt"])


#: The line of the bad store in each kernel of drift.cu. Thread 5 is guilty of all.
DRIFTS = {"guarded": 8, "otherwise": 15, "outstayed": 20, "outlived": 25, "strided": 30}


@pytest.mark.parametrize("flags", [LINES, DEBUG], ids=["optimised", "debug"])
def test_a_store_never_blames_a_thread_that_came_later(live, flags):
    log = live.batch(program("drift", flags), *(f"run {kind}" for kind in DRIFTS))
    for kind, line in DRIFTS.items():
        # How far the warp gets, and so what can still be proved, is up to the hardware.
        verdicts = r"(block \(0,0,0\) (thread \(5,0,0\)|some thread .*)|.* already exited)"
        assert re.search(rf"{kind}, {verdicts}\n  in {kind} at .*:{line}\n", log[f"run {kind}"])
    assert "thread (5,0,0)\n" in log["run guarded"]


@pytest.mark.parametrize("name", ["otherwise", "guarded-G", "outstayed-G", "strided-G"])
def test_the_guilty_thread_is_found_in_a_warp_that_has_regrouped(offline, name):
    kind = name.removesuffix("-G")
    log = offline.batch(None, f"cuda core {dump('drift-' + name)}", "bt", "print threadIdx.x")
    assert f"in kernel {kind}, block (0,0,0) thread (5,0,0)" in log[0]
    assert "more threads" not in log[0]
    assert (stack(log["bt"]), log.values()) == ([(kind, DRIFTS[kind])], ["5"])


def test_threads_that_went_around_the_store_are_not_shown_at_it(offline):
    log = offline.batch(
        None, f"cuda core {dump('drift-otherwise')}", "cuda report", "info cuda threads"
    )
    assert "27 threads at the fault\n    block (0,0,0) threads (5,0,0)-(31,0,0)" in log[1]
    rows = re.findall(r" (\d+) 0x\w+ otherwise drift.cu +(\d+)", log["info cuda threads"])
    assert rows == [("5", "16"), ("27", "15")]


@pytest.mark.parametrize("name", ["outlived", "strided"])
def test_no_survivor_is_blamed_when_the_guilty_thread_has_exited(offline, name):
    log = offline.batch(None, f"cuda core {dump('drift-' + name)}")
    assert "some thread of the warp" in log[0] and "among those that have exited" in log[0]


CALL_FAULT = (
    "bt",
    "print value",
    "up",
    "print who",
    "print window",
    "print *&range",
    "print base[5]",
    "up",
    "print ids[9]",
    "print steps",
    "print visits",
)


def check_call_fault(log):
    assert "Illegal address in kernel reduce, block (1,0,0) thread (9,0,0)" in log[0]
    assert stack(log["bt"]) == [("load", 7), ("total", 13), ("reduce", 21)]
    assert log.values() == [
        "<optimized out>",
        "73",
        "{73, 74, 75}",
        "{first = 3, last = 99, weight = 1.5}",
        "5.25",
        "730",
        "{10, 20, 30, 40}",
        "41",
    ]
    base = int(re.search(r"base=(0x\w+)", log["bt"])[1], 16)
    assert f"address {base + (1 << 40):#x}, which is not mapped" in log[0]


def check_inline_fault(log):
    assert "block (1,0,0) thread (13,0,0)" in log[0]
    assert stack(log["bt"]) == [("get", 4), ("get_row", 7), ("gather_one", 10), ("gather", 14)]


def test_call_fault(live):
    log = live.batch(program("call_fault"), "run", *CALL_FAULT, "cuda launch-site")
    check_call_fault(log)
    assert re.search(r"#0 +main.*call_fault.cu:29", log[-1])


def test_call_fault_dump(offline):
    check_call_fault(offline.batch(None, f"cuda core {dump('call_fault')}", *CALL_FAULT))


def test_inline_fault(live):
    check_inline_fault(live.batch(program("inline_fault", LINES), "run", "bt"))


def test_inline_fault_dump(offline):
    check_inline_fault(offline.batch(None, f"cuda core {dump('inline_fault')}", "bt"))


def test_a_dump_without_memory_gives_a_likely_thread(offline):
    log = offline.batch(None, f"cuda core {dump('jit_triton')}", "bt", "print *(int *) param_0")
    assert re.search(r"block \(1,0,0\) likely thread \(72,0,0\)", log[0])
    assert stack(log["bt"])[0][1] == 11
    assert "Cannot access memory" in log[-1]


def test_a_fault_whose_warp_has_exited(live):
    log = live.batch(program("late_fault", LINES), "run", "bt", "continue")
    assert "received signal SIGSEGV" in log["run"]
    assert "Illegal address in kernel scatter" in log["run"]
    assert stack(log["bt"]) == [("put", 5), ("put_row", 8), ("scatter_one", 11), ("scatter", 15)]
    assert "terminated with signal" in log["continue"]


def test_a_fault_with_no_debug_information(live):
    log = live.batch(program("inline_fault", ("-O3",)), "run")
    assert re.search(r"gather \(param_0=0x\w+, .*param_3=128\)", log["run"])
    assert "gather+0x100" in log["run"]
    assert "thread (13,0,0)" in log["run"]


def test_a_fault_in_a_lambda_inside_thrust(live):
    log = live.batch(
        [program("thrust_sum", ("-g", "-G", "--extended-lambda")), "fault"], "run", "print x"
    )
    assert "thrust_sum.cu:22" in log["run"]
    assert log.values() == ["37"]


def test_stepping_onto_a_fault_reports_it(live):
    log = live.batch(program("call_fault"), "cuda break load if at > 1000", "run", "next")
    assert "Illegal address in kernel reduce, block (1,0,0) thread (9,0,0)" in log["next"]


def check_hang(report):
    (kernel,) = report["kernels"]
    spinning, waiting = kernel["groups"]
    assert (spinning["threads"], spinning["state"], spinning["frames"][-1]["line"]) == (
        32,
        "running",
        13,
    )
    assert (waiting["threads"], waiting["state"], waiting["frames"][0]["line"]) == (
        96,
        "barrier",
        14,
    )
    assert waiting["waits_for"] == [0]
    assert spinning["ranges"] == [
        {"block": [2, 0, 0], "to_block": [2, 0, 0], "thread": [32, 0, 0], "to_thread": [63, 0, 0]}
    ]


def test_report_on_a_hang_dump(offline):
    log = offline.batch(None, f"cuda core {dump('hang')}", "cuda report --json the report.json")
    check_hang(json.loads((offline.folder / "the report.json").read_text()))
    assert re.search(r"96 threads.*barrier", log[1])
