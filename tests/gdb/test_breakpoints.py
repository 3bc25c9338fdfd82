"""Breakpoints on GPU code fire, or `cuda why` says why not."""

import re
import shutil
import subprocess

import pytest

from harness import DEBUG, DRIVER, LINES, PLAIN, PROGRAMS, program, source_line, stack
from host_only import host_program
from huge import huge_kernel

PENDING = "set breakpoint pending on"


def threads_stopped(text):
    return [
        tuple(map(int, found))
        for found in re.findall(r"block \((\d+),0,0\), thread \((\d+),", text)
    ]


def driver_api(kind="-cubin"):
    host = program("driver_api", ("-g", *DRIVER))
    return [host, program("twice", ("-G", kind))]


@pytest.mark.parametrize("loading", ["LAZY", "EAGER"])
def test_break_stops_on_the_gpu_in_each_run_and_never_in_the_stub(live, loading):
    log = live.batch(
        [program("saxpy"), "1"],
        f"set environment CUDA_MODULE_LOADING {loading}",
        "break saxpy",
        "run",
        "display n",
        "run",
        "bt",
        "disable 1",
        "run",
        "enable 1",
        "run",
        "delete",
        "continue",
    )
    assert log.text.count("[CUDA kernel saxpy") == log.text.count("hit Breakpoint 1") == 3
    assert stack(log["bt"]) == [("saxpy", 13)]
    assert "n = 256" in log[4]
    assert "y[5]=39828 err=0" in log[7]
    assert "y[5]=39828 err=0" in log[-1]


def test_conditions_stop_once_for_each_thread_that_meets_them(live):
    log = live.batch(
        program("saxpy"),
        "break saxpy.cu:17 if blockIdx.x == 1 && threadIdx.x < 3",
        "run",
        "continue",
        "stepi",
        "print i",
        "condition 1 i == 777",
        "continue",
        "cuda host",
        "condition 1 blockIdx.x == 3 && threadIdx.x == 255",
        "continue",
        "continue",
    )
    assert threads_stopped(log.text) == [(1, 0), (1, 1), (3, 9), (3, 255)]
    assert log.values() == ["257"]
    assert "exited normally" in log[-1]


def test_a_condition_that_only_gdb_can_test_sees_every_thread(live):
    log = live.batch(
        [program("saxpy"), "1"],
        'cuda break saxpy.cu:17 if $_streq("a", "a") && i % 100 == 70',
        "run",
        "continue",
        "continue",
    )
    assert sorted(threads_stopped(log.text)) == [(0, 70), (0, 170)]
    assert "exited normally" in log[-1]


@pytest.mark.parametrize("first", ["silent", "bt"])
def test_commands_that_continue_run_at_every_hit_at_a_terminal(live, first):
    (live.folder / "script").write_text(
        "".join(
            f'{where}\ncommands\n{first}\nprintf "n=%d at {line}\\n", n\ncontinue\nend\n'
            for where, line in [
                ("tbreak saxpy.cu:31", 31),
                ("tbreak saxpy.cu:15", 15),
                ("break saxpy.cu:22 if threadIdx.x == 0", 22),
                ("break saxpy.cu:34", 34),
            ]
        )
    )
    log = live.typed([program("saxpy"), "1", "3"], "source script", "run", "run 1 1")
    assert re.findall(r"n=256 at (\d+)", log[1]) == ["31", "15", "22", "22", "22", "34"]
    assert re.findall(r"n=256 at (\d+)", log[2]) == ["22", "34"]
    assert log.text.count("y[5]=39828 err=0") == 2


def test_commands_addresses_offsets_and_dprintf(live):
    script = live.folder / "script"
    script.write_text(
        "break saxpy.cu:15 if threadIdx.x == 4\n"
        'commands\nsilent\nprintf "i=%d\\n", i\ncontinue\nend\n'
    )
    log = live.batch(
        [program("saxpy"), "1"],
        f"source {script}",
        "cuda break saxpy+0x80",
        "cuda break saxpy+3",
        "run",
        "info symbol $pc",
        "delete 2",
        "set $there = (long) $pc + 0x100",
        "cuda host",
        'eval "tbreak *%#lx", $there',
        "continue",
        "print $pc == $there",
        'dprintf saxpy.cu:22,"end %d\\n", i',
        "continue",
    )
    assert "multiples of 16" in log[2]
    assert "+ 128 in section" in log["info symbol $pc"]
    assert log.values() == ["true"]
    assert log.text.count("i=4\n") == 1
    assert sorted(map(int, re.findall(r"^end (\d+)", log.text, re.MULTILINE))) == list(range(256))
    assert "y[5]=39828 err=0" in log


def test_breakpoints_outlive_unloads_and_contexts(live):
    log = live.batch(
        driver_api(),
        PENDING,
        "break twice.cu:4 if threadIdx.x == 5",
        "run",
        *["print old", "continue"] * 3,
    )
    assert log.values() == ["5"] * 3
    assert log.text.count("a[5]=10") == 3


def test_a_driver_that_is_unloaded_and_loaded_again(live):
    host = host_program(live.folder, "driver_probe")
    library = program("effects", (*DEBUG, "-shared", "-Xcompiler", "-fPIC"))
    log = live.batch([host, library], PENDING, "break brighten", "run", "delete", "continue")
    assert "[CUDA kernel brighten" in log["run"]
    assert "removing breakpoint" not in log
    assert "last=40" in log[-1]


@pytest.mark.gpu
def test_ptx_that_the_driver_compiles(gpu):
    log = gpu.batch(
        driver_api("-ptx"),
        PENDING,
        "break twice",
        "cuda break-launch all",
        "run",
        "cuda ptx",
        "continue",
        "continue",
        "continue",
    )
    assert log.text.count("[CUDA kernel twice") == 3
    assert re.search(r"=> +\d+ .*%tid.x", log["cuda ptx"])
    assert log.text.count("a[5]=10") == 3


@pytest.mark.parametrize("devices", [1, 2])
def test_one_module_in_two_contexts(start_fake, devices):
    log = start_fake(devices=devices).batch(
        [*driver_api(), str(devices)],
        "cuda break twice",
        "run",
        "info cuda contexts",
        "continue",
        "continue",
    )
    assert re.findall(r"\[CUDA kernel twice.*device (\d)", log.text) == [str(devices - 1), "0"]
    assert log.text.count("a[5]=10") == 2


def test_a_moved_library_among_a_hundred_with_auto_solib_add_off(live, drive):
    made, moved = live.folder / "build tree", live.folder / "déplacé"
    made.mkdir()
    (made / "effects.cu").write_bytes(
        (PROGRAMS / "effects.cu").read_bytes().replace(b"\n", b"\r\n") + b"//" + bytes(made)
    )
    shutil.copy(
        program(made / "effects.cu", (*DEBUG, "-shared", "-Xcompiler", "-fPIC")),
        made / "libeffects.so",
    )
    subprocess.run(
        ["cc", "-g", "-shared", "-xc", "-", "-o", made / "libother.so"],
        input=b"int other;",
        check=True,
    )
    made.rename(moved)
    others = [shutil.copy(moved / "libother.so", moved / f"libother{n}.so") for n in range(100)]
    log = drive(
        live,
        [program("plugin_host", ("-g",)), *others[:50], moved / "libeffects.so", *others[50:]],
        "set auto-solib-add off",
        "set confirm off",
        "directory",
        f"directory {moved}",
        PENDING,
        "break brighten",
        "break effects.cu:5",
        "run",
        "continue",
        "bt",
        "print clamped",
        "cuda host",
        "info sharedlibrary",
        "set auto-solib-add on",
        "sharedlibrary effects",
        "continue",
        "backtrace",
        "delete",
        "continue",
    )
    assert stack(log["bt"]) == [("clamp_to<float>", 5), ("brighten<float>", 10)]
    assert "T value = threadIdx.x * 2;" in log["run"]
    assert log.values() == ["0"]
    assert len(re.findall(r" No +.*libother", log["info sharedlibrary"])) == 50
    assert stack(log["backtrace"]) == [("brighten<int>", 9)]
    assert "last=40" in log[-1]


def test_stepping_on_the_host_of_a_program_with_busy_threads(live):
    # With a stack protector, which is Ubuntu's default, gdb's `step` stops on a function's brace.
    log = live.batch(
        program("event_loop", (*DEBUG, "-Xcompiler", "-fno-stack-protector")),
        "set print thread-events off",
        "tbreak event_loop.cu:21",
        "run",
        "next",
        "next",
        "step",
        "step",
        "bt",
        "cuda launch-site",
        "break paint",
        "continue",
        "print frame",
        "continue",
    )
    assert [source_line(log[n]) for n in (2, 3, 4, 5)] == [21, 22, 23, 15]
    assert "stub" not in log[6]
    assert "[CUDA kernel paint" in log[6]
    assert stack(log["bt"]) == [("paint", 8)]
    assert re.search(r"#0 +render.*event_loop.cu:15\n#1 +main.*:23", log["cuda launch-site"])
    assert log.values() == ["2"]
    assert "last=2" in log[-1]


def test_a_kernel_of_two_thousand_functions_with_a_huge_name(live):
    count = 200 if live.fake else 2000
    source = live.folder / "huge.cu"
    source.write_text(huge_kernel(count))
    log = live.batch(
        program(source),
        "break huge",
        "run",
        f"break part{count - 1}",
        "continue",
        "next",
        "info locals",
        "print total",
        "bt",
        "continue",
    )
    assert "[CUDA kernel" in log["run"]
    assert f"before = {count - 1}" in log["info locals"]
    assert log.values()[0].endswith(f": {count - 1}")
    assert "huge" in log["bt"].splitlines()[1]
    assert f"total={count}" in log[-1]


def test_why_names_the_cause(live):
    log = live.batch(
        program("saxpy"),
        PENDING,
        "break saxpi",
        "break crash",
        "cuda break saxpy.cu:17 if i < 0",
        "cuda break saxpy.cu:5",
        "cuda break saxpy.cu:19 if nonsense",
        "break saxpy.cu:34",
        "cuda why 1",
        "run",
        "cuda why",
        "continue",
        "cuda why 1",
        "set cuda explain-at-exit off",
        "delete 6",
        "run",
    )
    assert "not been run" in log[7]
    for said in (log["cuda why"], log["continue"]):
        assert re.search(r"1 \(saxpi\).* Did you mean saxpy\?", said)
        assert re.search(r"2 \(crash\).* never launched", said)
        assert re.search(r"3 \(saxpy.cu:17\).* false in all 1024 threads", said)
        assert re.search(r"4 \(saxpy.cu:5\).* no GPU code", said)
        assert re.search(r"5 \(saxpy.cu:19\).* no meaning there", said)
    assert "Did you mean saxpy" in log[-4]
    assert "never fired" not in log[-1]


def test_why_knows_of_a_launch_made_before_gdb_had_the_kernel(fake):
    """With the real driver this `advance` does not return: docs/support.md."""
    source = fake.folder / "idle.cu"
    source.write_text(
        "__global__ void idle(int *p) {\n  if (p)\n    *p = 1;\n}\n"
        "int main() {\n  cudaFree(0);\n  int *none = 0;\n  idle<<<1, 32>>>(none);\n"
        "  return cudaDeviceSynchronize();\n}\n"
    )
    log = fake.batch(
        program(source), "tbreak idle.cu:7", "cuda break idle.cu:3", "run",
        "with schedule-multiple off -- advance 9", "continue",
    )  # fmt: skip
    assert "a kernel was launched, but no thread reached that place in idle" in log[-1]


def test_why_names_the_missing_flag(live):
    log = live.batch(program("saxpy", ("-g",)), "break saxpy.cu:17", "run")
    assert re.search(r"never fired.*without -G.*nvcc -g -G", log["run"])


def test_a_kernel_with_no_debug_information_takes_a_breakpoint(live):
    log = live.batch(program("saxpy", PLAIN), "tbreak saxpy", "run", "continue")
    assert "param_0=1024" in log["run"]
    assert "y[5]=39828 err=0" in log["continue"]


def test_failing_calls(live):
    log = live.batch(
        [program("mishaps"), "fail"],
        "run",
        "set cuda api-failures warn",
        "run",
        "set cuda api-failures stop",
        "run",
        "frame",
    )
    assert "failed" not in log[0]
    assert log[2].count("cudaSetDevice failed with cudaErrorInvalidDevice") == 1
    assert stack(log["frame"]) == [("main", 38)]


def test_why_tells_a_bad_condition_a_missing_instance_and_an_unmatched_launch(live):
    log = live.batch(
        program("kinds", (*DEBUG, "--extended-lambda")),
        "cuda break kinds.cu:15 if nosuch == 1",
        "cuda break kinds.cu:15 if threadIdx.x == 99",
        "cuda break lib::fill<double>",
        "cuda break-launch lsat",
        "run",
    )
    assert re.search(r"1 \(kinds.cu:15\).* has no meaning there", log["run"])
    assert re.search(r"2 \(kinds.cu:15\).* false in all 32 threads", log["run"])
    assert "no such instance. There is lib::fill<float> and lib::fill<int>." in log["run"]
    assert 'none matched "cuda break-launch lsat"' in log["run"]


def test_why_names_the_flag_that_a_condition_needs(live):
    log = live.batch(program("saxpy", LINES), "cuda break saxpy.cu:15 if i == 3", "run")
    assert "needs variables, and saxpy was built without -G" in log["run"]


def test_why_knows_that_a_kernel_is_running(live):
    log = live.batch(program("saxpy"), "tbreak saxpy", "run", "cuda break saxpy.cu:21", "cuda why")
    assert "saxpy is running" in log["cuda why"]


def test_why_does_not_blame_the_launch_for_a_wrong_folder(fake):
    log = fake.batch(program("saxpy"), "cuda break other/saxpy.cu:17", "run")
    assert "has line 17 of a saxpy.cu, but gdb does not find it. Check the folder" in log["run"]


def test_why_names_a_withheld_gpu(start_fake):
    log = start_fake(devices=2, withheld=0).batch(program("saxpy"), "break saxpy", "run")
    assert re.search("never fired: .* GPU 0, which the driver withholds", log["run"])


def test_a_false_condition_is_called_false_after_its_module_has_gone(live):
    log = live.batch(driver_api(), "cuda break twice.cu:4 if old < 0", "run")
    assert "was false in all 48 threads" in log["run"]


@pytest.mark.parametrize("detours", ["off", "on"])
def test_leaving_a_condition_on_a_barrier_loses_no_other_threads_hit(live, detours):
    log = live.batch(
        program("two_barriers", LINES), f"set cuda detours {detours}",
        "cuda break two_barriers.cu:13 if threadIdx.x % 64 < 2", "run", "x/i $pc",
        *["continue"] * 4,
    )  # fmt: skip
    assert "BAR.SYNC" in log["x/i $pc"] and "err=0" in log[-1]
    assert sorted(map(int, re.findall(r"thread \((\d+),0,0\)", log.text))) == [0, 1, 64, 65]


def stops_at_a_barrier(live, detours, *places):
    """The line and thread of each stop. Line 5 is the instruction before line 6's barrier."""
    (source := live.folder / "pair.cu").write_text(
        "__global__ void pair(int *out) {\n  __shared__ volatile int tile[128];\n"
        "  tile[threadIdx.x] = 1;\n  __syncthreads();\n  tile[threadIdx.x] = threadIdx.x;\n"
        "  __syncthreads();\n  out[threadIdx.x] = tile[5];\n}\nint main() {\n  int *out;\n"
        "  cudaMalloc(&out, 512);\n  pair<<<1, 128>>>(out);\n  return cudaDeviceSynchronize();\n}\n"
    )
    (live.folder / "on.gdb").write_text("run\nwhile $_isvoid($_exitcode)\ncontinue\nend\n")
    log = live.batch(
        program(source, LINES), f"set cuda detours {detours}",
        *(f"cuda break pair.cu:{it}" for it in places), "source on.gdb",
    )  # fmt: skip
    assert "exited normally" in log[-1]
    found = re.findall(r"^(\d+)\t.*\n.*thread \((\d+),0,0\)", log.text, re.MULTILINE)
    return sorted((int(line), int(thread)) for line, thread in found)


@pytest.mark.parametrize("detours", ["off", "on"])
def test_conditions_on_neighbouring_instructions_lose_no_hit(live, detours):
    places = "5 if threadIdx.x % 32 == 5", "6 if threadIdx.x % 32 == 6"
    wanted = [(line, warp * 32 + line) for line in (5, 6) for warp in range(4)]
    assert stops_at_a_barrier(live, detours, *places) == wanted


def test_leaving_a_plain_breakpoint_on_a_barrier_loses_no_hit_before_it(live):
    stops = stops_at_a_barrier(live, "off", "5 if threadIdx.x % 32 == 5", "6")
    assert [thread for line, thread in stops if line == 5] == [5, 37, 69, 101]


def test_stepi_from_a_condition_on_a_barrier_passes_it(live):
    log = live.batch(
        program("two_barriers", LINES), "cuda break two_barriers.cu:11 if threadIdx.x == 127",
        "run", "set $before = $pc", "stepi", "cuda each block 0 -- $pc - $before", "continue",
    )  # fmt: skip
    assert log[-2].startswith("16 ") and "128 threads" in log[-2] and "err=0" in log[-1]
