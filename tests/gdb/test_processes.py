"""Many CUDA processes, and several dumps, in one gdb."""

import re
import sys

import pytest

from harness import KILL_ENGINE, PROGRAMS, ROOT, dump, program, stack
from leftovers import assert_nothing_left

JOB = f"source {ROOT / 'docs/examples/whole_job.py'}"
WHOSE = "python print('pid', gdb.selected_inferior().pid)"


def rows(table):
    return re.findall(r"^([* ]) +(\S+) +(\d+) +(\S+) +\S+ +(\w+)", table, re.MULTILINE)


def test_a_breakpoint_fires_in_each_forked_worker(live):
    log = live.batch(
        program("workers"), JOB, "break workers.cu:7 if threadIdx.x == 2", "job", "p value",
        "job", "p value", "info cuda processes", "job",
    )  # fmt: skip
    assert sorted(log.values()) == ["102", "202"]
    assert sorted(row[0] for row in rows(log["info cuda processes"])) == [" ", "*"]
    assert "rank 1: 103" in log and "rank 2: 203" in log
    assert "cudaext:" not in log and "Cannot insert" not in log
    assert_nothing_left(live)


def test_job_goes_past_workers_that_end_together(fake):
    for gap in range(0, 1500, 100):
        log = fake.batch([program("together"), gap], JOB, "job")
        ends = dict(re.findall(r"\[Inferior (\d+) \(process \d+\) (.*)\]", log["job"]))
        assert "codes: 3" in log and "cudaext:" not in log and len(ends) == 3
        assert ends.pop("1") in ("exited normally", "has ended")
        told = [int(it.split()[-1]) for it in ends.values() if it != "has ended"]
        assert len(set(told)) == len(told) and set(told) <= {1, 2}
        assert_nothing_left(fake)


def test_following_the_child(live):
    commands = ["set follow-fork-mode child", "break work", "run", "p rank", "continue"]
    log = live.batch(program("workers"), *commands)
    assert log.values() == ["1"]
    assert "rank 1: 103" in log
    assert "Cannot insert" not in log and "cudaext:" not in log


def test_add_inferior_at_a_gpu_stop(live):
    log = live.batch(
        program("saxpy"), "set breakpoint pending on", "tbreak saxpy", "run",
        f"add-inferior -exec {program('call_fault')}", "p n", "inferior 3",
        "with schedule-multiple off -- run", "bt", "info cuda processes", "kill",
        "inferior 2", "cuda block 3 thread 200", "p n", "continue",
    )  # fmt: skip
    assert log.values() == ["1024", "1024"]
    assert [name for name, _ in stack(log["bt"])] == ["load", "total", "reduce"]
    assert [row[:3] for row in rows(log["info cuda processes"])] == [
        (" ", "1", "2"),
        ("*", "3", "4"),
    ]
    assert "y[5]=39828 err=0" in log[-1]


@pytest.mark.parametrize(
    "trouble", [[], [KILL_ENGINE, "continue"]], ids=["well", "one engine dies"]
)
def test_two_attached_processes(live, trouble):
    with live.job() as one, live.job() as two:
        log = live.batch(
            None, f"attach {one.pid}", "add-inferior", "inferior 3", f"attach {two.pid}",
            *trouble, "cuda break tick", *["continue", WHOSE] * 24, "detach inferiors 1 3",
        )  # fmt: skip
        (live.folder / "done").touch()
        assert one.communicate(timeout=10)[0] == two.communicate(timeout=10)[0] == "right\n"
    stopped = {int(pid) for pid in re.findall(r"^pid (\d+)", log.text, re.MULTILINE)}
    assert stopped == ({one.pid} if trouble else {one.pid, two.pid})
    assert log.text.count("[CUDA kernel tick") == 24
    assert_nothing_left(live)


def test_two_dumps_at_once(offline):
    log = offline.batch(
        None, f"cuda core {dump('hang')}", f"cuda core {dump('saxpy')}", "add-inferior",
        "inferior 3", f"cuda core {dump('call_fault')}", "up", "p who", "info cuda processes",
        "inferior 2", "cuda block 3 thread 200", "p i", "inferior 4", "info cuda kernels",
    )  # fmt: skip
    assert log.values() == ["73", "968"]
    assert [row[2] for row in rows(log["info cuda processes"])] == ["2", "4"]
    assert "reduce" in log[-1] and "saxpy" not in log[-1]


def test_a_dump_stays_open_beside_a_run(fake):
    log = fake.batch(
        program("saxpy"), f"cuda core {dump('call_fault')}", "inferior 1", "tbreak saxpy", "run",
        "next", "p n", "continue", "inferior 2", "info cuda kernels",
    )  # fmt: skip
    assert log.values() == ["1024"]
    assert "y[5]=39828 err=0" in log["continue"]
    assert "reduce" in log[-1]


def test_the_gpu_inferior_can_be_removed(fake):
    again = ["tbreak saxpy", "run", "p n", "continue"]
    log = fake.batch(program("saxpy"), "run", "remove-inferiors 2", "cuda why", *again)
    assert log.values() == ["1024"]
    assert "cudaext:" not in log


def test_a_device_with_no_context_is_resumed_too(start_fake):
    debugger = start_fake(devices=2)
    commands = ["set cuda debug-file trace", "set debug cuda on", "tbreak saxpy", "run", "continue"]
    assert "y[5]=39828 err=0" in debugger.batch(program("saxpy"), *commands)
    assert "resumeDevice 0x1" in (debugger.folder / "trace").read_text()


@pytest.mark.parametrize("job", ["forked.py", "torchrun"])
def test_a_kernel_breakpoint_stops_in_each_process_of_a_pytorch_job(gpu, job):
    pytest.importorskip("torch")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    line = [PROGRAMS / job] if job == "forked.py" else [*torchrun, PROGRAMS / "ranks.py"]
    log = gpu.batch(
        [sys.executable, *line], JOB, "set auto-solib-add off", "set print thread-events off",
        "cuda break elementwise_kernel_with_index", "job", WHOSE, "job", WHOSE,
        "info cuda processes", timeout=120,
    )  # fmt: skip
    assert len(re.findall(r"\[CUDA kernel .*elementwise_kernel_with_index", log.text)) == 2
    assert len(set(re.findall(r"^pid (\d+)", log.text, re.MULTILINE))) == 2
    # torchrun initialises CUDA too.
    assert [row[-1] for row in rows(log["info cuda processes"])][-2:] == ["live", "live"]
