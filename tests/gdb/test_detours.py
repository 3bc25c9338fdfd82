"""Conditions that are tested on the GPU: the same stops and results, with fewer warps stopped."""

import collections
import os
import re

import pytest

from harness import DEBUG, LINES, TIMEOUT, program, source_line, stack
from random_conditions import random_conditions

ON_GPU = "Its condition is tested on the GPU"
#: Runs in gdb, from the first stop in `ready`.
DRIVE = """
def launches():
    for number, (_, conditions) in enumerate(ROUNDS):
        print("round", number, flush=True)
        for line, condition in conditions.items():
            gdb.execute(f"cuda break random.cu:{line} if {condition}", to_string=True)
        made = gdb.breakpoints()[-len(conditions):]
        while True:
            gdb.execute("continue", to_string=True)
            if gdb.newest_frame().name() in ("ready", "exit", "__GI_exit"):
                break
            where = map(gdb.parse_and_eval, ["blockIdx.x", "blockIdx.y", "threadIdx.x"])
            print("stop", gdb.newest_frame().find_sal().line, *where, flush=True)
        for it in made:
            gdb.execute(f"cuda why {it.number}")
            it.delete()
"""


def rounds_of(pairs):
    """Up to four conditions are set at once, on different lines of a kernel."""
    rounds = []
    for kernel, line, condition in pairs:
        fitting = (it for k, it in rounds if k == kernel and len(it) < 4 and line not in it)
        if (conditions := next(fitting, None)) is None:
            rounds.append((kernel, conditions := {}))
        conditions[line] = condition
    return rounds


def stops_and_results(debugger, binary, rounds, mode):
    (debugger.folder / "drive.py").write_text(f"ROUNDS = {rounds!r}\n{DRIVE}")
    log = debugger.batch(
        [binary, *(str(it[0]) for it in rounds)], f"set cuda detours {mode}", "source drive.py",
        "break ready", "run", "break exit", "python launches()", timeout=6 * TIMEOUT,
    )  # fmt: skip
    parts = re.split(r"^round \d+$", log[-1], flags=re.MULTILINE)[1:]
    assert len(parts) == len(rounds)
    found = [sorted(re.findall(r"^(?:stop|result) .*", it, re.MULTILINE)) for it in parts]
    return found, collections.Counter(re.findall("is tested (.*)", log[-1]))


@pytest.mark.once
@pytest.mark.parametrize("flags", [DEBUG, LINES], ids=["debug", "optimised"])
def test_seeded_conditions_give_the_same_stops_and_results(live, flags):
    count = int(os.environ.get("CUDAEXT_TEST_PAIRS", 48))
    seed = int(os.environ.get("CUDAEXT_TEST_SEED", len(flags[0])))
    source, pairs = random_conditions(count, seed, has_variables=flags == DEBUG)
    (live.folder / "random.cu").write_text(source)
    binary, rounds = program(live.folder / "random.cu", (*flags, "-w")), rounds_of(pairs)
    expected, _ = stops_and_results(live, binary, rounds, "off")
    found, places = stops_and_results(live, binary, rounds, "on")
    print(f"verdicts: {sum(map(len, found))} stops and results, {dict(places)}")
    for conditions, ours, theirs in zip(rounds, found, expected, strict=True):
        assert ours == theirs and ours[0].startswith("result 0"), conditions
    assert sum(n for place, n in places.items() if place.startswith("on the GPU")) >= count // 3


def saxpy(live, launches=1, flags=DEBUG):
    """Of several waves, and the last thread but two."""
    blocks = 160 if live.fake else 4096
    return [program("saxpy", flags), str(blocks), str(launches)], blocks * 256 - 3


def find(operation):
    """Two commands that set $found to the address of the next such instruction."""
    return (
        "python start = int(gdb.parse_and_eval('$pc'))",
        "python gdb.set_convenience_variable('found', next(at for at in range(start, 2**63, 16) "
        f"if ':\\t{operation}' in gdb.execute(f'x/i {{at}}', False, True)))",
    )


def reads(live):
    return (live.folder / "trace").read_text().count("driver> readRegister")


def test_a_large_launch_is_not_judged_lane_by_lane(live):
    target, last = saxpy(live, 2)
    log = live.batch(
        target, "set cuda debug-file trace", "set debug cuda on",
        f"break saxpy.cu:17 if i == {last}",
        "run", "cuda why 1", "bt", "print i", "print local", "x/2i $pc - 16", "continue", "print i",
        "continue",
    )  # fmt: skip
    assert ON_GPU + ".\n" in log["cuda why 1"] and reads(live) < 5000
    assert stack(log["bt"]) == [("saxpy", 17)]
    assert log.values() == [str(last), "{1, 2, 3}", str(last)]
    assert "BAR.SYNC" in log["x/2i $pc - 16"] and "y[5]=39828 err=0" in log[-1]


def test_nor_is_the_first_wave_of_one_that_has_begun(live):
    target, last = saxpy(live)
    log = live.batch(
        target, "tbreak saxpy", "run", "set cuda debug-file trace", "set debug cuda on",
        f"break saxpy.cu:17 if i == {last}", "continue", "print i", "continue",
    )  # fmt: skip
    assert log.values() == [str(last)] and reads(live) < 5000
    assert "y[5]=39828 err=0" in log[-1]


def test_nor_that_of_one_made_before_gdb_had_the_kernel(fake):
    target, last = saxpy(fake)
    log = fake.batch(
        target, "tbreak saxpy.cu:30", f"break saxpy.cu:17 if i == {last}", "run",
        "set cuda debug-file trace", "set debug cuda on",
        "with schedule-multiple off -- advance 32", "continue", "print i", "continue",
    )  # fmt: skip
    assert log.values() == [str(last)] and reads(fake) < 5000
    assert "y[5]=39828 err=0" in log[-1]


def test_threads_inside_a_detour_are_shown_in_their_own_code(live):
    target, last = saxpy(live)
    index = "i != blockIdx.x * 256 + threadIdx.x"
    log = live.batch(
        target, f"break saxpy.cu:17 if i == {last // 2}", "run", "cuda report",
        f"cuda find block {last // 512} -- {index}", "delete", "continue",
    )  # fmt: skip
    assert "??" not in log["cuda report"].partition("Host thread")[0]
    assert "No thread" in log[3] or "0 of" in log[3]
    assert "y[5]=39828 err=0" in log[-1]


def test_stepping_changing_and_deleting(live):
    target, last = saxpy(live, 4)
    log = live.batch(
        target, f"break saxpy.cu:17 if i == {last}", "run", "next", "cuda why 1",
        f"condition 1 i == {last - 100}", "continue", "print i", "cuda why 1",
        "tbreak weigh", "continue", "bt", "delete", "continue",
    )  # fmt: skip
    assert source_line(log["next"]) == 18 and ON_GPU not in log[3]
    assert log.values() == [str(last - 100)] and ON_GPU in log[7]
    assert stack(log["bt"]) == [("weigh", 8), ("saxpy", 21)]
    assert "y[5]=39828 err=0" in log[-1]


def test_in_a_device_function_with_a_read_left_to_the_host(live):
    target, last = saxpy(live)
    condition = f"blockIdx.x == {last // 256} && threadIdx.x == 9 && p.bias == 7"
    log = live.batch(target, f"break weigh if {condition}", "run", "bt", "cuda why 1", "continue")
    assert stack(log["bt"]) == [("weigh", 8), ("saxpy", 21)]
    assert ON_GPU + ", and on the host" in log["cuda why 1"] and "y[5]=39828 err=0" in log[-1]


def test_with_a_part_that_only_the_host_can_test(live):
    target, last = saxpy(live)
    condition = f"i == {last} && tile[threadIdx.x] > 0"
    log = live.batch(target, f"break saxpy.cu:17 if {condition}", "run", "print i", "cuda why 1")
    assert ON_GPU + " in part" in log["cuda why 1"] and log.values() == [str(last)]


def test_a_condition_reads_global_memory(live):
    target, last = saxpy(live, 2)
    log = live.batch(
        target, "set cuda debug-file trace", "set debug cuda on",
        f"break saxpy.cu:17 if x[i] == {last}.0f", "run", "cuda why 1", "print i", "continue",
        "print i", "continue",
    )  # fmt: skip
    assert ON_GPU in log["cuda why 1"] and reads(live) < 5000
    assert log.values() == [str(last)] * 2 and "y[5]=39828 err=0" in log[-1]


@pytest.mark.parametrize("read", ["x[i * 1099511627776]", "*(int *) ((char *) x + i)"])
def test_its_bad_read_does_not_fault_the_program(live, read):
    """In every other thread, that address is unmapped or misaligned."""
    log = live.batch(
        program("saxpy"), "set cuda detours on", f"break saxpy.cu:17 if i == 0 && {read} == 0",
        "run", "cuda why 1", "continue",
    )  # fmt: skip
    assert ON_GPU + ", and" in log["cuda why 1"] and "y[5]=39828 err=0" in log[-1]


def test_nor_does_one_of_memory_that_has_been_freed(live):
    log = live.batch(
        program("freed"), "set cuda detours on", "break freed.cu:5 if n == 1 && from[i] == 7",
        "run", "print i", "cuda why 1", "continue",
    )  # fmt: skip
    assert log.values() == ["40"] and ON_GPU + ", and" in log["cuda why 1"] and "err=0" in log[-1]


def test_a_dump_shows_the_threads_inside_a_detour_in_their_own_code(gpu):
    condition = "turn == 300 && blockIdx.x == 20 && threadIdx.x == 5 || sum * 3 + turn == -1"
    looks = ["info cuda threads", "cuda each block 21 -- turn", "cuda each block 22 -- sum"]
    live = gpu.batch(
        program("turning"), f"break turning.cu:5 if {condition}", "run", *looks, "cuda gcore dump"
    )
    dumped = gpu.batch(None, "cuda core dump", "cuda block 20 thread 5", *looks, "cuda report")
    assert [dumped[it] for it in looks] == [live[it] for it in looks]
    assert "??" not in dumped["cuda report"] and "turning.cu:5" in dumped["cuda report"]


@pytest.mark.parametrize(
    ("setting", "condition", "reason"),
    [("off", "i == 5", '"set cuda detours" is off'), ("auto", "i == 5", "too few threads"),
     ("on", "tile[threadIdx.x] == 5", "it needs memory")],
)  # fmt: skip
def test_why_a_condition_is_tested_on_the_host(live, setting, condition, reason):
    log = live.batch(
        program("saxpy"), f"set cuda detours {setting}", f"break saxpy.cu:17 if {condition}", "run",
        "cuda why 1", "print i",
    )  # fmt: skip
    assert f"tested on the host, since {reason}" in log["cuda why 1"] and log.values() == ["5"]


def test_a_condition_that_never_held_claims_no_count(live):
    log = live.batch(saxpy(live)[0], "break saxpy.cu:17 if i == -1", "run")
    assert "was false in any thread that reached it, as tested on the GPU" in log


def test_detaching_takes_a_detour_out(live):
    target, last = saxpy(live, 3)
    log = live.batch(
        target, f"break saxpy.cu:17 if i == {last}", "run", "cuda why 1", "detach", "shell sleep 3"
    )
    assert ON_GPU in log["cuda why 1"] and "y[5]=39828 err=0" in log


def test_among_an_optimised_kernels_first_instructions(live):
    """Its load of the stack pointer is under way there, and nothing waits for that."""
    log = live.batch(
        program("corrupt", ("-g", *LINES, "-DSCALE=32")), "set cuda detours on",
        "cuda break corrupt.cu:11 if blockIdx.x == 99 && threadIdx.x == 3", "run", "cuda why 1",
        "print threadIdx.x", "continue",
    )  # fmt: skip
    assert ON_GPU in log["cuda why 1"] and log.values() == ["3"] and "1 nan" in log[-1]


def test_the_terms_before_one_that_only_gdb_can_evaluate_are_a_filter(live):
    target, last = saxpy(live)
    log = live.batch(
        target, "set $asked = 0", f"break saxpy.cu:17 if i >= {last} && ($asked += 1) == 2", "run",
        "cuda why 1", "print i", "continue", "print $asked",
    )  # fmt: skip
    assert ON_GPU + " in part" in log["cuda why 1"] and log.values() == [str(last + 1), "3"]


def test_a_program_never_runs_on_with_a_warp_that_is_still_lent(start_fake):
    log = start_fake(fail="singleStepWarp:3").batch(
        program("saxpy"), "set cuda detours on", "break saxpy.cu:17 if i == 5", "run", "continue"
    )
    assert "going on ends the program" in log["run"] and "SIGKILL" in log[-1] and "err=" not in log


def test_a_breakpoint_that_leaves_an_exit_costs_no_detour_for_good(live):
    target, last = saxpy(live, 3, ("-g", *LINES))
    log = live.batch(
        target, f"cuda break saxpy.cu:17 if blockIdx.x == {last // 256} && threadIdx.x == 9", "run",
        "set cuda debug-file trace", "set debug cuda on", *find("EXIT"),
        "tbreak *$found", "continue", "continue", "continue", "cuda why 1", "continue",
    )  # fmt: skip
    assert "Temporary breakpoint" in log[7] and "fired 3 times" in log["cuda why 1"]
    assert (live.folder / "trace").read_text().count("driver> resumeDevice") < 12
    assert ON_GPU in log["cuda why 1"] and "y[5]=39828 err=0" in log[-1]


def test_a_thread_that_has_stopped_at_a_store_is_not_lent_there_to_stop_again(live):
    log = live.batch(
        [program("own_frame", ("-g", *LINES)), "late"], "set cuda detours on",
        "cuda break-launch all", "run", "cuda break-launch none", *find("STG"),
        "break *$found if blockIdx.x == 0 && threadIdx.x == 7", "continue", "continue",
    )  # fmt: skip
    assert "thread (7,0,0)" in log[-2] and "exited normally" in log[-1]


def test_no_warp_is_lent_at_a_store_that_directly_follows_a_breakpoint(live):
    log = live.batch(
        program("corrupt", ("-g", *LINES, "-DSCALE=256")), "set cuda detours on", "tbreak bin",
        "run", *find("STG"), "break *($found - 16) if blockIdx.x == 9 && threadIdx.x == 3",
        "continue", "cuda why 2", "continue",
    )  # fmt: skip
    assert "no warp could be brought" in log["cuda why 2"]
    assert "block (9,0,0), thread (3,0,0)" in log[6] and "1 nan" in log[-1]
