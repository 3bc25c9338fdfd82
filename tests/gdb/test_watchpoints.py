"""Watchpoints over the whole grid."""

import random
import re
import sys

import pytest
from test_detours import reads
from test_mi import client

from harness import DEBUG, LINES, PROGRAMS, dump, program, source_line, stack
from random_conditions import random_conditions

BUILDS = pytest.mark.parametrize("flags", [DEBUG, ("-g", *LINES)], ids=["debug", "optimised"])
START = ("break ready", "run")
TRACE = ("set cuda debug-file trace", "set debug cuda on")
EAGER = "set environment CUDA_MODULE_LOADING EAGER"


def line(mark, name="writers.cu"):
    lines = (PROGRAMS / name).read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if text.endswith(mark))


def write(text):
    """The old and new values, the kernel, the block and the thread."""
    old, new = re.search(r"Old value = (.*)\nNew value = (.*)", text).groups()
    where = re.search(r"CUDA kernel (\w+).* block \((\d+),0,0\), thread \((\d+),0,0\)", text)
    return old, new, where[1], int(where[2]), int(where[3])


def corrupt(live, flags):
    scale = 32 if live.fake else 1
    return program("corrupt", (*flags, f"-DSCALE={scale}")), scale


@BUILDS
@pytest.mark.parametrize("command", ["cuda watch totals+7 1", "watch -l totals[7]"])
def test_the_one_thread_that_writes_an_element(live, flags, command):
    binary, scale = corrupt(live, flags)
    log = live.batch(binary, *START, command, "continue", "x/i $pc", "continue", "continue")
    guilty = 900123 // scale
    assert write(log[3])[1:] == (str(guilty), "bin", guilty // 256, guilty % 256)
    assert source_line(log[3]) == line("out[keys[i]] = i;", "corrupt.cu")
    assert write(log[5]) == (str(guilty), "1", "normalise", 0, 7)
    assert re.search(r"\bSTG?\.E", log[4]) and "exited normally" in log[-1]


@BUILDS
def test_the_thread_that_stores_the_first_nan(live, flags):
    binary, scale = corrupt(live, flags)
    command = f"cuda watch totals {2**20 // scale} if $isnan($new)"
    log = live.batch(binary, *START, command, "continue", "cuda why 2", "print $old", "continue")
    guilty = 700001 // scale
    old, new, *where = write(log[3])
    assert (old, where) == (
        str(guilty),
        ["normalise", guilty // 256, guilty % 256],
    ) and "nan" in new
    assert f"totals[{guilty}]" in log[3] and log.values() == [old]
    assert "tested on the GPU" in log[4] and "on the host" not in log[4]
    assert re.search(r"1 -?nan", log[-1]) and "deleted" in log[-1]


@BUILDS
@pytest.mark.parametrize("detours", ["auto", "off"])
def test_plain_wide_atomic_and_partial_writes(live, flags, detours):
    log = live.batch(
        program("writers", flags), f"set cuda detours {detours}", *START, "cuda watch data+42 1",
        *["continue"] * 5,
    )  # fmt: skip
    assert [write(log[n]) for n in range(4, 8)] == [
        ("0", "43", "plain", 0, 42),
        ("43", "-12", "wide", 0, 10),
        ("-12", "988", "atomic", 1, 77),
        ("988", "220", "narrow", 0, 3),
    ]
    assert [source_line(log[n]) for n in (4, 7)] == [line("// plain"), line("// narrow")]
    assert "atomic operation" in log[6] and "-11 220 255 err=0" in log[-1]


def test_shared_memory_in_every_block(live):
    log = live.batch(
        program("writers"), "tbreak staged", "run", "cuda watch &tile[9] 1 if $new > 6500",
        "continue", "print threadIdx.x", "print tile[9]", "continue",
    )  # fmt: skip
    assert write(log[3])[1:] == ("7009", "staged", 7, 9) and log.values() == ["9", "7009"]
    assert "err=0" in log[-1]


def test_the_second_half_of_a_pair(live):
    command = "cuda watch halves (2 * count) if $isnan($new)"
    log = live.batch(program("writers", ("-g", *LINES)), *START, command, "continue", "continue")
    assert "halves[1111]" in log[3] and write(log[3])[2:] == ("pairs", 2, 43) and "err=0" in log[-1]


def test_a_vectorised_kernels_whole_blocks_are_not_judged_lane_by_lane(live):
    log = live.batch(
        program("vectorised", ("-g", *LINES)), *START, *TRACE,
        "cuda watch values count if $isnan($new)", "continue", "continue",
    )  # fmt: skip
    assert "values[10001]" in log[5] and write(log[5])[2:] == ("divide", 9, 68)
    assert reads(live) < 4000
    assert "err=0" in log[-1]


def check_narrow_store_is_caught_by_a_stub(live, words, *settings):
    log = live.batch(
        [program("vectorised", ("-g", *LINES)), "narrow"], *settings, *START,
        f"cuda watch ((short*)values)+{words}", *TRACE, "continue", "continue",
    )  # fmt: skip
    assert write(log[-2])[1:] == ("9000", "narrow", 35, 40) and "err=0" in log[-1]
    assert reads(live) < 6000


def test_a_kernel_whose_only_store_is_of_two_bytes(live):
    check_narrow_store_is_caught_by_a_stub(live, "9000 1 if $new == 9000 && blockDim.x == 256")


@pytest.mark.parametrize("detours", ["auto", "off"])
def test_coordinates_are_the_writers_whatever_the_host_has_given_those_names(live, detours):
    wanted = {"gridDim": "234", "blockDim": "865", "blockIdx": "123", "threadIdx": "754"}
    terms = [f"{it}.{axis} == {wanted[it][n]}" for it in wanted for n, axis in enumerate("xyz")]
    log = live.batch(
        program("axes"), f"set cuda detours {detours}",
        f"break axes.cu:{line('// launch', 'axes.cu')}", "run",
        "cuda watch cells count if " + " && ".join(terms), "continue", "continue",
    )  # fmt: skip
    assert "cells[5759]" in log[4] and "block (1,2,3), thread (7,5,4)" in log[4]
    assert "err=0" in log[-1]


def test_coordinates_are_tested_on_the_gpu_and_once_for_a_whole_vector(live):
    check_narrow_store_is_caught_by_a_stub(live, "0 count if blockIdx.x == 35 && threadIdx.x == 40")


def test_a_kernel_takes_its_room_back_from_one_that_has_ended(live):
    check_narrow_store_is_caught_by_a_stub(live, "9000 1 if $new == 9000", EAGER)


def test_the_stores_that_gave_up_their_room_are_still_seen(live):
    log = live.batch(
        [program("vectorised", ("-g", *LINES)), "narrow", "again"], EAGER, *START,
        "cuda watch values+4000 1000 if $new > 0 && gridDim.x == 1 && threadIdx.x == 5",
        *["continue"] * 9,
    )  # fmt: skip
    written = re.findall(r"GPU watchpoint 2: .*\[(\d+)\]", log.text)
    assert written == [str(5 + 128 * k) for k in range(8)] and "err=0" in log[-1]


@pytest.mark.parametrize("detours", ["auto", "off"])
def test_only_stores_that_must_be_to_the_threads_own_stack_are_passed_over(live, detours):
    log = live.batch(
        program("own_frame"), f"set cuda detours {detours}", *START, "cuda watch data+40 1",
        "continue", "cuda why 2", *["continue"] * 7,
    )  # fmt: skip
    assert re.findall(r"New value = (\d+)", log.text) == ["10", "11", "12", "13", "14", "15", "19"]
    watched = sum(map(int, re.findall(r"(\d+) stores? in kernels", log["cuda why 2"])))
    assert watched in (8, 9)  # Those and `redirect`'s, and `put`'s if it is loaded.
    assert "err=0" in log[-1]


def test_kernels_that_store_in_a_callee_first_or_only_are_not_judged_lane_by_lane(live):
    log = live.batch(
        [program("own_frame"), "calls"], *START, "cuda watch data+9000 1",
        *TRACE, *["continue"] * 3,
    )  # fmt: skip
    assert [write(log[n])[1:] for n in (5, 6)] == [
        ("1200", "late", 35, 40),
        ("7", "through", 35, 40),
    ]
    assert reads(live) < 6000
    assert "err=0" in log[-1]


def test_a_large_block_that_calls_and_synchronises_before_its_first_store(live):
    log = live.batch(
        [program("own_frame"), "gated", "blocks"], *START, "cuda watch data+9000 1",
        *TRACE, "continue", "continue",
    )  # fmt: skip
    assert write(log[5])[1:] == ("5", "gated", 8, 808) and "err=0" in log[-1]
    assert reads(live) < 6000


def test_a_kernel_whose_first_store_is_far_off_gets_its_detours_later(live):
    log = live.batch(
        [program("own_frame"), "patient", "one", "warp"], *START, "cuda watch data+3000 1",
        *TRACE, "continue", "continue",
    )  # fmt: skip
    assert write(log[5])[1:] == ("6", "patient", 0, 24) and "err=0" in log[-1]
    before, written, _ = (live.folder / "trace").read_text().partition("instructions are written")
    assert written and before.count("driver> resumeDevice") > 4


def test_a_stack_that_is_just_large_enough_has_no_detour_at_its_deepest(gpu):
    log = gpu.batch(
        [program("own_frame"), "its", "whole", "stack", "used"], *START,
        "cuda watch data+40 1", "continue", "cuda why 2", "continue",
    )  # fmt: skip
    assert write(log[3])[1:] == ("8", "full", 0, 8) and "err=0" in log[-1]
    assert "tested on the GPU" in log["cuda why 2"] and "no stack to spare" in log["cuda why 2"]


def test_a_device_variable_from_the_host(live):
    log = live.batch(
        program("writers"), "tbreak plain", "run", "cuda host", "cuda watch &flag 1", "continue"
    )
    assert write(log[-1]) == ("0", "9", "narrow", 0, 5)


def test_conditions_on_old_values_coordinates_and_the_writers_variables(live, drive):
    condition = "$old == 0 && threadIdx.x % 16 == 3 && i > 30"
    log = drive(
        live, program("writers"), *START, f"cuda watch data 64 if {condition}", "continue", "bt",
        "continue", "delete", "continue",
    )  # fmt: skip
    assert [write(log[n])[1] for n in (3, 5)] == ["36", "52"]
    assert stack(log["bt"]) == [("plain", line("// plain"))] and "err=0" in log[-1]


def test_gdbs_own_commands_act_on_it(live):
    log = live.batch(
        program("writers"), *START, "cuda watch data+42 1", "info breakpoints", "ignore 2 1",
        "continue", "disable 2", "tbreak narrow", "continue", "enable 2", "condition 2 $new == 220",
        "continue", "delete 2", "continue",
    )  # fmt: skip
    assert "cuda watch data+42 1" in log["info breakpoints"]
    assert write(log[5])[2] == "wide" and "Old value" not in log[8]
    assert write(log[11])[2] == "narrow" and "err=0" in log[-1] and "deleted" not in log[-1]
    assert "rror" not in log


def test_its_commands_can_continue(live):
    script = 'commands\nsilent\nprintf "saw %d\\n", $new\ncontinue\nend\n'
    (live.folder / "script").write_text(script)
    log = live.typed(
        program("writers"), *START, "cuda watch data+42 1", "source script", "continue"
    )
    assert re.findall(r"saw (.*)", log[-1]) == ["43", "-12", "988", "220"]
    assert "Old value" not in log and "err=0" in log[-1]


def test_stepping_meets_a_write_and_goes_on_from_it(live):
    log = live.batch(
        program("writers"), f"tbreak writers.cu:{line('// staged')}", "run",
        "cuda block 0 thread 9", "watch -l tile[9]", "next", "next", "next", "print tile[246]",
    )  # fmt: skip
    assert "replaces" in log[3] and write(log[4])[1:] == ("9", "staged", 0, 9)
    assert [source_line(log[n]) - line("// staged") for n in (4, 5, 6)] == [0, 1, 2]
    assert log.values() == ["246"]


def test_a_condition_that_never_holds_changes_nothing(live):
    target = [program("writers"), "160" if live.fake else "4096"]
    log = live.batch(
        target, *START, "cuda watch data count if $new == 123456789 && $old == 5", "continue"
    )
    assert "Old value" not in log and "-11 220 255 err=0" in log[-1]


@pytest.mark.once
@BUILDS
def test_seeded_kernels_give_the_same_writes_and_results_without_detours(live, flags):
    source, _ = random_conditions(0, 3, has_variables=False)
    (live.folder / "random.cu").write_text(source)
    binary, rng = program(live.folder / "random.cu", (*flags, "-w")), random.Random(1)
    watches = [f"$out+{rng.randrange(510)} 2 if $new != {rng.randrange(2)}" for _ in range(5)]
    (live.folder / "drive.py").write_text(f"""
for words in {watches!r}:
    gdb.execute("cuda watch " + words)
    made = gdb.breakpoints()[-1]
    while gdb.execute("continue") or gdb.selected_inferior().num != 1:
        print("wrote", words, *map(gdb.parse_and_eval, ["$old", "$new", "threadIdx.x"]))
    made.delete()
""")
    found = {}
    for mode in "off", "on":
        log = live.batch(
            [binary, *"01234"], f"set cuda detours {mode}", "start", "tbreak *cudaMalloc",
            "continue", "set $place = (int **) $rdi", "break ready", "continue",
            "set $out = *$place", "break exit", "source drive.py",
        )  # fmt: skip
        found[mode] = sorted(re.findall(r"^(?:wrote|result) .*", log[-1], re.MULTILINE))
    assert found["on"] == found["off"] and len(found["on"]) >= 25


def test_a_conditional_breakpoint_on_the_same_line_keeps_its_hits(live):
    log = live.batch(
        program("writers"), *START, "cuda watch data+42 1",
        f"cuda break writers.cu:{line('// plain')} if i == 41 || i == 43", "continue", "print i",
        "continue", "print i", "continue",
    )  # fmt: skip
    assert log.values() == ["41", "43"] and write(log[-1]) == ("0", "43", "plain", 0, 42)


def test_detaching_lets_the_program_finish(live):
    log = live.batch(
        program("writers"), *START, "cuda watch data+42 1", "continue", "detach", "shell sleep 2"
    )
    assert write(log[3])[2] == "plain" and "-11 220 255 err=0" in log


@pytest.mark.parametrize("mode", ["off", "on"])
def test_a_front_end_sees_a_breakpoint_hit(live, mode):
    with client(live, program("writers")) as mi:
        for command in (
            f"-gdb-set mi-async {mode}",
            "-exec-arguments >output",
            "-break-insert ready",
        ):
            mi(command)
        mi.resume("-exec-run")
        mi('-interpreter-exec console "cuda watch data 64 if $new == -12 && i == 9"')
        stop = mi.resume("-exec-continue")
        assert (stop["reason"], stop["frame"]["func"]) == ("breakpoint-hit", "wide")
        assert mi("-data-evaluate-expression $old")["value"] == "40"
        assert mi.resume("-exec-continue")["reason"] == "exited-normally"


def test_it_ends_with_its_run_and_cannot_be_restored(live):
    log = live.typed(
        program("writers"), *START, "cuda watch data+42 1", "commands\nprint $new\nend", "continue",
        "save breakpoints saved", "run", "info breakpoints", "continue",
    )  # fmt: skip
    assert log.values() == ["43"] and source_line(log[4]) == line("// plain")
    assert write(log[4])[2:] == ("plain", 0, 42)
    assert "cuda watch" not in log[7] and "err=0" in log[-1]
    assert "will not fire" in live.batch(program("writers"), "source saved")


def test_refusals(live):
    log = live.batch(
        program("writers"), "cuda watch data 1", *START, "cuda watch data", "cuda watch &count 1",
        "cuda watch (void*)data 1", "cuda watch data 0", f"tbreak writers.cu:{line('// plain')}",
        "continue", "cuda watch &i 1", "info breakpoints",
    )  # fmt: skip
    assert "No GPU is being debugged" in log[0] and "Usage" in log[3]
    assert "is not in device memory" in log[4] and "typed pointer" in log[5] and "0 elem" in log[6]
    assert "one thread's own" in log[-2] and "cuda watch" not in log[-1]


def test_a_dump_has_no_writes(offline):
    log = offline.batch(None, f"cuda core {dump('saxpy')}", "cuda watch (int*)1 1")
    assert "does not run" in log[-1]


def test_the_kernel_and_python_line_that_first_write_a_nan(gpu):
    pytest.importorskip("torch")
    log = gpu.batch(
        [sys.executable, PROGRAMS / "torch_nan.py"], "set auto-solib-add off",
        "set cuda record-launches on", "run", "source pointer.gdb",
        "cuda watch $out 1048576 if $isnan($new)", "continue", "cuda launch-site", "cuda why 1",
        "delete", "continue",
    )  # fmt: skip
    assert "$out[700001]" in log[5] and "DivFunctor" in log[5]
    assert f"torch_nan.py:{line('# The NaN.', 'torch_nan.py')}" in log["cuda launch-site"]
    assert "NaNs: 1" in log[-1]
