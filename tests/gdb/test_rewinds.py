"""The driver moves a warp that halts just after a breakpoint back onto it, even from a jump."""

import re

import pytest
from test_detours import ON_GPU, find
from test_watchpoints import BUILDS, START, TRACE, line, write

from harness import DEBUG, LINES, program

OPTIMISED = ("-g", *LINES)
WRITERS = [256 * n + 5 for n in range(8)]
WARNING = "seems to have moved threads back"
#: Sets $found to the branch that ends the loop, and $head to where that leads.
FIND_LOOP = (
    "python import re; code = lambda at: gdb.execute(f'x/i {at}', False, True)",
    "python at = int(gdb.parse_and_eval('$pc'))",
    "python while '\\tEXIT' not in code(at + 16): at += 16",
    "python gdb.execute(f'set $found = {at}, $head = {re.findall(\"0x[0-9a-f]+\", code(at))[1]}')",
)


def hot(live, flags=OPTIMISED):
    return [program("hot_loop", flags), "900" if live.fake else "90000"]


def threads(log):
    places = re.findall(r"block \((\d+),0,0\), thread \((\d+),0,0\)", "".join(log.all("continue")))
    return sorted(int(block) * 128 + int(thread) for block, thread in places)


def test_a_condition_on_an_atomic_has_it_made_once(live):
    log = live.batch(
        hot(live, DEBUG), "set cuda detours on", "tbreak hot", "run", *find("RED"),
        "break *$found if blockIdx.x == 99",
        f"break hot_loop.cu:{line('// arithmetic', 'hot_loop.cu')} if n == due",
        *["continue"] * 8, "cuda why 2", "continue",
    )  # fmt: skip
    assert ON_GPU in log["cuda why 2"] and threads(log) == WRITERS
    assert "wrong=0 err=0" in log[-1]


@BUILDS
def test_a_watchpoint_has_each_store_made_once_and_only_by_its_own_threads(live, flags):
    log = live.batch(
        hot(live, flags), *START, "cuda watch cell 1", *["continue"] * 8, "cuda why 2", "continue"
    )
    writes = [write(text) for text in log.all("continue")[:8]]
    assert sorted(int(it[1]) for it in writes) == threads(log) == WRITERS
    assert [it[0] for it in writes] == ["0", *(it[1] for it in writes[:-1])]
    assert "on the host" not in log["cuda why 2"] and "wrong=0 err=0" in log[-1]


def test_a_store_before_a_join_has_no_breakpoint_while_it_waits_for_its_detour(live):
    log = live.batch(
        [*hot(live), "100"], *START, "cuda watch cell 1", *TRACE, "continue", "x/2i $pc",
        *["continue"] * 8,
    )  # fmt: skip
    assert threads(log) == WRITERS and "wrong=0 err=0" in log[-1]
    store = re.search(r"(0x\w+).*STG.*\n.*BSYNC", log["x/2i $pc"])[1]
    trace = (live.folder / "trace").read_text()
    planted, runs = False, []
    for call in re.findall(rf"driver> (resumeDevice|\w+Breakpoint(?= 0 {store}))", trace):
        if call == "resumeDevice":
            runs.append(planted)
        else:
            planted = call == "setBreakpoint"
    tried = trace.partition("resumeWarpsUntilPC")[2].partition("instructions are written")[0]
    assert "resumeDevice" in tried and not any(runs)


@pytest.mark.parametrize("then", ["next", "an exit", "stepi"])
def test_threads_that_wait_at_a_trap_outlive_its_detour(live, then):
    steps = [*find("EXIT"), "tbreak *$found"] if then == "an exit" else [then]
    log = live.batch(
        hot(live), *START, "cuda watch out+2048 2048", "continue", "x/2i $pc", "bt", "continue",
        *steps, "stepi", "delete", "continue",
    )  # fmt: skip
    assert "BSYNC" in log["x/2i $pc"] and " hot (" in log["bt"]
    assert "wrong=0 err=0" in log[-1]


def test_a_step_to_just_after_a_breakpoint_stays_there(live):
    log = live.batch(
        hot(live), "cuda break-launch all", "run", *FIND_LOOP, "advance *$found",
        "break *$head - 16", "stepi", "print $pc == $head", "kill",
    )  # fmt: skip
    assert log.values() == ["true"]


def test_what_cannot_be_prevented_is_told(live):
    log = live.batch(
        hot(live), *START, "cuda watch cell 1", "continue",
        *FIND_LOOP, "break *$head - 16", *["continue"] * 6, "kill",
    )  # fmt: skip
    assert "".join(log.all("continue")).count(WARNING) == 1


@pytest.fixture
def cold(live, start_fake):
    """A warp can still be waiting for the instruction after a breakpoint when the GPU halts."""
    return start_fake(cold=1) if live.fake else live


@BUILDS
@pytest.mark.parametrize("stops", ["cuda watch sums+9 1", "set cuda precise-faults on"])
def test_atomics_that_have_no_detour_are_made_once(cold, flags, stops):
    log = cold.batch(program("tally", flags), *START, stops, "continue")
    assert "wrong=0 err=0" in log[-1] and "seems to" not in log


def test_each_thread_is_reported_once_at_an_atomic_that_it_is_taken_past(cold):
    log = cold.batch(
        program("tally", OPTIMISED), "set cuda detours off", "tbreak tally", "run", *find("RED"),
        "break *$found if blockIdx.x == 1 && threadIdx.x % 32 == 3", *["continue"] * 5,
    )  # fmt: skip
    assert threads(log) == [131, 163, 195, 227] and "wrong=0 err=0" in log[-1]


def test_an_atomic_before_an_exit_that_is_made_twice_is_told_of(start_fake):
    binary = program("tally", OPTIMISED)
    # Each try at a detour takes a warp past the atomic, and a busy machine has more tries.
    log = start_fake(cold=1).batch(
        [binary, "last"], "set cuda detours off", *START, "cuda watch sums+9 1", "continue"
    )
    assert log[-1].count(f"{WARNING} onto the atomic") == 1 and "wrong=1" in log[-1]
