"""Stopping, stepping and looking at a kernel with gdb's own commands."""

import re
import time

import pytest

from harness import LINES, PLAIN, program, source_line, stack

EXITED = "exited normally]"


def test_the_main_job(live):
    log = live.batch(
        program("saxpy"),
        "cuda break-launch all",
        "cuda break-launch",
        "run",
        "print p",
        *["next"] * 4,
        "print tile[threadIdx.x + 207]",
        "stepi",
        "next",
        "next",
        "next",
        "cuda block 3 thread 200",
        "print p.bias",
        "print threadIdx.x + blockIdx.x * blockDim.x",
        "cuda block 9",
        "cuda block 0 thread 0",
        "until",
        "next",
        "step",
        "bt",
        "next",
        "info locals",
        "finish",
        "cuda host",
        "continue",
    )
    assert "Break on kernel launch: all." in log["cuda break-launch"]
    assert "saxpy<<<(4,1,1),(256,1,1)>>>" in log["run"]
    assert "block (0,0,0), thread (0,0,0)" in log["run"]
    assert [source_line(log[n]) for n in (2, 4, 5, 6, 7, 10, 11, 12)] == [
        13,
        14,
        15,
        16,
        17,
        18,
        19,
        18,
    ]
    assert log.values()[:2] == ["{scale = 2, bias = 7}", "207"]
    assert stack(log["bt"]) == [("weigh", 8), ("saxpy", 21)]
    assert "scaled = 39805" in log["info locals"]
    assert "Value returned is $5 = 39812" in log["finish"]
    assert log.values()[2:] == ["7", "968"]
    assert "Block (9,0,0) is not resident" in log["cuda block 9"]
    assert "y[5]=39828 err=0" in log["continue"]
    assert EXITED in log["continue"]


def test_the_main_job_at_a_terminal(live):
    with live.terminal(program("saxpy")) as gdb:
        gdb("set confirm off")
        gdb("cuda break-launch all")
        assert source_line(gdb("run")) == 13
        assert [source_line(gdb(line)) for line in ("next", "", "step", "")] == [14, 15, 16, 17]
        assert "= 9" in gdb("print tile[threadIdx.x + 9]")
        assert "thread (200,0,0)" in gdb("cuda block 3 thread 200")
        assert source_line(gdb("run")) == 13
        gdb("tbreak weigh")
        assert source_line(gdb("continue")) == 8
        assert "Value returned" in gdb("finish")
        assert "y[5]=39828 err=0" in gdb("continue")


def in_the_background(gdb, command, outcome):
    gdb(command + " &")
    gdb.child.expect_exact(outcome)
    gdb.catch_up()


def test_a_background_step_on_a_launch_ends_in_the_kernel(live):
    with live.terminal(program("saxpy"), "1") as gdb:
        gdb("tbreak saxpy.cu:31")
        gdb("run")
        in_the_background(gdb, "step", "[CUDA kernel saxpy")
        assert source_line(gdb("next")) == 14
        assert "y[5]=39828 err=0" in gdb("continue")


def test_a_background_run_stops_at_a_fault_that_is_found_at_exit(live):
    with live.terminal(program("late_fault", LINES)) as gdb:
        in_the_background(gdb, "run", "Illegal address in kernel scatter")
        assert stack(gdb("bt"))[0] == ("put", 5)


@pytest.mark.parametrize("flags", [("-g", "-G"), PLAIN], ids=["debug", "plain"])
def test_each_graph_replay_stops_once(live, drive, flags):
    log = drive(live, program("graph", flags), "cuda break-launch all", "run", *["continue"] * 4)
    assert re.findall(r"\[CUDA kernel (\w+)", log.text) == ["first", "second"] * 2
    assert "v[0]=12" in log[-1]


def test_launches_of_many_waves_stop_once_each_and_can_be_chosen(live):
    blocks = "160" if live.fake else "4096"
    log = live.batch(
        [program("saxpy", LINES), blocks, "3", "crash"],
        "cuda break-launch ^sax",
        "set cuda kernel-events on",
        "run",
        "continue",
        "cuda break-launch system",
        "cuda break-launch (",
        "cuda break-launch application",
        "continue",
        "continue",
    )
    assert re.findall(r"\[CUDA kernel (\w+)", log.text) == ["saxpy"] * 3 + ["crash"]
    assert len(re.findall(r"\[CUDA launch: saxpy", log.text)) == 3
    assert "not all, application" in log["cuda break-launch ("]
    assert f"param_0={int(blocks) * 256}" in log["run"]


def test_values_of_every_kind(live):
    expected = {
        "id": "11",
        "odd": "true",
        "narrow": "-14",
        "letter": "108 'l'",
        "wide": "1099511627787",
        "half": "1.5",
        "brain": "-2.5",
        "shape": "geo::Shape::kLine",
        "tone": "geo::kLight",
        "mine": "{x = 1, y = 2}",
        "given": "{x = 3, y = 4}",
        "alias + 0": "11",
        "dynamic[id]": "33",
        "fixed": "{10, 11, 12, 13}",
        "dot": "11",
        "fact": "24",
        "big": "1.5",
        "mixed": "{count = 11, ratio = 1.5, total = 2.25}",
        "managed_count": "77",
        "*heap_managed": "5",
        "geo::origin": "17",
        "weights": "{0.5, 0.25}",
        "threadIdx": "{x = 3, y = 1, z = 0}",
        "blockIdx": "{x = 0, y = 1, z = 0}",
        "blockDim": "{x = 8, y = 8, z = 1}",
        "gridDim": "{x = 1, y = 2, z = 1}",
        "&alias == &id": "true",
    }
    log = live.batch(
        program("values"),
        "break values.cu:72 if threadIdx.x == 3 && threadIdx.y == 1 && blockIdx.y == 1",
        "run",
        *(f"print {name}" for name in expected),
        "next",
        "next",
        "next",
    )
    assert dict(zip(expected, log.values(), strict=True)) == expected
    assert [source_line(log[n]) for n in (-3, -2)] == [73, 76]


def test_frames_results_and_assignment(live):
    here = "if threadIdx.x == 0 && threadIdx.y == 0 && blockIdx.y == 0"
    log = live.batch(
        program("values"),
        "cuda break-launch all",
        "run",
        f"tbreak geo::Vec::dot {here}",
        "continue",
        "print *this",
        "print y",
        "finish",
        "tbreak factorial if n == 1 && !threadIdx.x && !threadIdx.y && !blockIdx.y",
        "continue",
        "backtrace",
        "frame 2",
        "print n",
        "finish",
        f"tbreak add_one {here}",
        "continue",
        "bt",
        f"tbreak scale {here}",
        "continue",
        "where",
        "finish",
        f"tbreak make_mixed {here}",
        "continue",
        "finish",
        f"tbreak values.cu:68 {here}",
        "continue",
        "info stack",
        "up",
        "set var fact = 100",
        "set var mine.x = 9",
        "set var half = 2.5",
        "set var dynamic[0] = 1000",
        "print fact",
        "continue",
    )
    assert log.values() == ["{x = 1, y = 2}", "2", "3", "100"]
    assert stack(log["backtrace"]) == [
        ("factorial", 35),
        *[("factorial", 37)] * 3,
        ("values<float>", 63),
    ]
    assert stack(log["bt"]) == [("add_one", 41), ("values<float>", 64)]
    assert stack(log["where"])[0] == ("geo::scale<double, 3>", 19)
    assert [line for _, line in stack(log["info stack"])] == [68, 71]
    assert re.findall(r"Value returned is \$\d+ = (.*)", log.text) == [
        "11",
        "6",
        "1.5",
        "{count = 0, ratio = 1.5, total = 2.25}",
    ]
    assert f"out[0]={349.5 + 76 + 1 + 1000:g}" in log[-1]


def test_user_code_inside_thrust(live):
    log = live.batch(
        program("thrust_sum", ("-g", "-G", "--extended-lambda")),
        "cuda break thrust_sum.cu:10 if x == 5",
        "run",
        "print *this",
        "next",
        "print y",
        "bt",
        "continue",
    )
    assert log.values() == ["{slope = 3, offset = 4}", "19"]
    assert stack(log["bt"])[0] == ("Affine::operator()", 11)
    assert "transform_kernel" in log["bt"].splitlines()[-1]
    assert "out[5]=19" in log[-1]


def test_stepping_off_the_end_of_a_kernel_returns_to_the_host(live):
    log = live.batch(
        program("saxpy"),
        "cuda break saxpy.cu:22 if i == 0",
        "run",
        "next",
        "next",
        "print $_inferior",
        "continue",
    )
    assert source_line(log[2]) == 23
    assert "The GPU thread has exited" in log[3]
    assert log.values() == ["1"]
    assert "y[5]=39828 err=0" in log[-1]


def test_stepping_through_a_barrier_that_is_slow_to_open(live):
    log = live.batch(
        [program("hang"), "3"],
        "tbreak hang.cu:12 if blockIdx.x == 2 && threadIdx.x == 0",
        "run",
        "next",
        "next",
        "cuda block",
        "continue",
    )
    assert [source_line(log[n]) for n in (2, 3)] == [14, 15]
    assert "block (2,0,0), thread (0,0,0)" in log["cuda block"]
    assert "cudaSuccess" in log[-1]


def test_next_over_printf(live):
    log = live.batch([program("mishaps"), "print"], "break chatty", "run", "next", "continue")
    assert source_line(log["next"]) == 19
    assert "done" in log[-1]


def test_optimised_code_has_line_breakpoints_and_inlined_frames(live):
    log = live.batch(
        program("inline_fault", LINES),
        "set breakpoint pending on",
        "tbreak inline_fault.cu:13",
        "tbreak inline_fault.cu:4",
        "run",
        "next",
        "continue",
        "bt",
    )
    assert [source_line(log[n]) for n in ("run", "next")] == [13, 14]
    assert stack(log["bt"]) == [("get", 4), ("get_row", 7), ("gather_one", 10), ("gather", 14)]


def test_ctrl_c_stops_a_running_kernel(live):
    with live.terminal(program("hang"), "8") as gdb:
        gdb("cuda break-launch all")
        gdb("run")
        for _ in range(2):
            gdb.child.sendline("continue")
            gdb.child.expect("Continuing")
            time.sleep(0.5)  # Nothing is printed when the kernel starts to spin.
            gdb.child.sendintr()
            assert "[CUDA kernel exchange" in gdb.prompt()
        assert stack(gdb("bt")) == [("exchange", 14)]
        gdb("set var *flag = 1")
        assert "cudaSuccess" in gdb("continue")


def test_the_gpu_is_there_at_the_first_stop_though_gdb_is_slow(fake):
    (fake.folder / "slow.py").write_text(
        "import time\nfrom cudaext_gdb.core import gpu_inferior\nannounce = gpu_inferior.announce\n"
        "def slow(*them):\n    announce(*them)\n    gdb.post_event(lambda: time.sleep(0.2))\n"
        "gpu_inferior.announce = slow\n"
    )
    runs = ["run", "info cuda devices"] * 4
    log = fake.batch(program("saxpy"), "source slow.py", "break saxpy.cu:30", *runs)
    assert "no thread yet" not in log and log.text.count("sm_90") == 4
