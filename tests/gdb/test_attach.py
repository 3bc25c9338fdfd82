"""Reaching the GPU of a process that is already running, and leaving it unharmed."""

import json
import re
import subprocess
import sys
import time

import pytest
from test_faults import check_hang

from harness import (
    DEBUG,
    DRIVER,
    GDB,
    PLUGIN,
    PROGRAMS,
    PYTHONS,
    TIMEOUT,
    cudaext,
    dump,
    program,
    reported,
    stack,
)
from leftovers import wait_until

#: job.cu, with its thread nearly always in the driver.
EAGER = (
    (PROGRAMS / "job.cu")
    .read_text()
    .replace("ticks < 6000", "ticks < 6000000")
    .replace("usleep(10000);", "")
    .replace('unlink("/nonexistent/scratch.cu");', "")
    .replace("cudaDeviceSynchronize();", "if (ticks % 8 == 0) cudaDeviceSynchronize();")
)


def start_hang(debugger, seconds):
    """Start hang.cu, and return once its host is waiting for the kernel."""
    process = debugger.start(program("hang"), seconds)
    # It gives no sign, and a busy card or the fake driver can take seconds.
    time.sleep(0 if debugger.fake else 1)
    look = [GDB, "-nx", "-batch", "-p", str(process.pid), "-ex", "bt"]
    deadline = time.monotonic() + TIMEOUT
    while b"cudaDeviceSynchronize" not in subprocess.run(look, capture_output=True).stdout:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)
    time.sleep(0.1)
    return process


def test_attach_report_and_leave_by_each_door(live):
    with start_hang(live, 40) as process:
        try:
            for leave in (["detach"], ["cuda block 2", "detach"], ["quit"]):
                live.batch(None, f"attach {process.pid}", "cuda report --json report.json", *leave)
                check_hang(json.loads((live.folder / "report.json").read_text()))
            log = live.batch(
                None,
                f"attach {process.pid}",
                "cuda block 2 thread 0",
                "break hang.cu:15",
                "set var *flag = 1",
                "continue",
                "bt",
                "detach",
            )
            assert stack(log["bt"]) == [("exchange", 15)]
            assert process.communicate(timeout=10)[0] == "cudaSuccess\n"
        finally:
            process.kill()


@pytest.mark.parametrize("stop", ["tbreak clock_nanosleep", "catch syscall 230"])
def test_a_host_breakpoint_does_not_end_the_calls_that_reach_the_gpu(live, stop):
    """230 is clock_nanosleep. A gdb without XML support knows no system call's name."""
    with live.job() as job:
        log = live.batch(
            None, "set cuda engage on-demand", f"attach {job.pid}", stop, "cuda break tick",
            "disable 2", "continue", "delete 1", "enable 2", "continue", "detach",
        )  # fmt: skip
    assert "cudaext:" not in log and re.search("(breakpoint|Catchpoint) 1", log["continue"])
    assert "[CUDA kernel tick" in log[-2]


def test_attach_before_cuda_starts(live):
    with subprocess.Popen(
        ["sh", "-c", 'read line; exec "$0"', program("saxpy")],
        env=live.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        go = f"shell echo > /proc/{process.pid}/fd/0"
        log = live.batch(
            None, f"attach {process.pid}", "cuda break-launch all", go, "continue", "detach"
        )
        assert "[CUDA kernel saxpy" in log["continue"]
        assert process.communicate(timeout=10)[0] == b"y[5]=39828 err=0\n"


@pytest.mark.gpu
def test_twenty_attaches_leave_the_program_unharmed(gpu):
    with start_hang(gpu, 70) as process:
        try:
            for _ in range(20):
                start = time.monotonic()
                done, report = reported(gpu, "attach", process.pid)
                assert done.returncode == 0
                print(f"attach, report and detach: {time.monotonic() - start:.2f} s")
                check_hang(report)
            gpu.batch(None, f"attach {process.pid}", "cuda block 2", "set var *flag = 1")
            assert process.communicate(timeout=10)[0] == "cudaSuccess\n"
        finally:
            process.kill()


def test_on_demand_engages_for_a_breakpoint_or_a_command(live):
    log = live.batch(
        program("saxpy"),
        "set cuda engage on-demand",
        "break saxpy.cu:31",
        "run",
        "info inferiors",
        "tbreak weigh",
        "continue",
        "continue",
        "run",
        "info cuda devices",
        "continue",
    )
    assert "\n  2 " not in log["info inferiors"]
    assert "[CUDA kernel saxpy" in log["continue"]
    assert "sm_" in log["info cuda devices"]
    assert log.text.count("y[5]=39828 err=0") == 2


SEND = {
    "process": "os.kill(gdb.selected_inferior().pid, {})",
    "thread": "ctypes.CDLL(None).tgkill(*gdb.selected_thread().ptid[:2], {})",
}


@pytest.mark.parametrize("receiver", SEND)
@pytest.mark.parametrize("name", ["SIGTERM", "SIGABRT"])
def test_a_pending_signal_waits_while_the_gpu_is_reached(live, receiver, name):
    log = live.batch(
        program("saxpy"),
        "set cuda engage on-demand",
        "handle SIGUSR2 nopass",
        "break saxpy.cu:31",
        "run",
        "info signals",
        "python import ctypes, os, signal; " + SEND[receiver].format(f"signal.{name}"),
        "info cuda devices",
        "info handle",
        "continue",
    )
    assert "sm_" in log["info cuda devices"] and name not in log["info cuda devices"]
    assert log["info handle"] == log["info signals"]
    assert f"received signal {name}" in log["continue"]


#: Signals the program as the first call in it begins.
SIGNAL_IN_CALL = """
import os, signal
def send(_):
    gdb.events.inferior_call.disconnect(send)
    os.kill(gdb.selected_inferior().pid, signal.SIGUSR1)
gdb.events.inferior_call.connect(send)
"""


def test_a_signal_that_comes_meanwhile_reaches_its_handler(live):
    (live.folder / "send.py").write_text(SIGNAL_IN_CALL)
    log = live.batch(
        program("signalled"), "set cuda engage on-demand", "tbreak launch", "run", "source send.py",
        "info cuda devices", "continue",
    )  # fmt: skip
    assert "sm_" in log["info cuda devices"]
    assert "signals=1" in log


def test_the_batch_command_tells_outcomes_apart(live):
    assert cudaext(live, "run", "--", program("saxpy")).stdout == "y[5]=39828 err=0\n"
    faulted = cudaext(live, "run", "--json", "fault.json", "--", program("call_fault"))
    assert faulted.returncode == 3
    assert json.loads((live.folder / "fault.json").read_text())["fault"]["thread"] == [9, 0, 0]
    assert cudaext(live, "run", "--", program("late_fault", ("-O3", "-lineinfo"))).returncode == 3
    assert (
        cudaext(
            live, "run", "--timeout", 8, "--json", "hang.json", "--", program("hang"), 20
        ).returncode
        == 4
    )
    check_hang(json.loads((live.folder / "hang.json").read_text()))


@pytest.mark.parametrize("python", PYTHONS)
def test_the_command_runs_on_each_python(live, python):
    def fault(*arguments):
        done = cudaext(live, *arguments, python=python)
        assert done.returncode == 3
        return done.stdout + done.stderr

    assert "thread (9,0,0)" in fault("run", "--json", "run.json", "--", program("call_fault"))
    assert "thread (9,0,0)" in fault("report", "run.json")
    assert "thread (9,0,0)" in fault("report", dump("call_fault"))
    assert "call_fault.cu:29" in fault("guard", "--", program("call_fault"))


@pytest.mark.gpu
def test_two_ranks_under_torchrun_give_one_report(gpu):
    pytest.importorskip("torch")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--no-python",
    ]
    cudaext(gpu, "run", "--", sys.executable, PROGRAMS / "torch_assert.py", launcher=torchrun)
    merged = cudaext(gpu, "report", "cudaext-rank0.json", "cudaext-rank1.json")
    assert (
        merged.stdout.lower().index("rank 1")
        < merged.stdout.index("Assertion failed")
        < merged.stdout.lower().index("rank 0")
    )


@pytest.mark.gpu
def test_gcore_writes_a_dump_that_opens(gpu):
    log = gpu.batch(
        program("saxpy"),
        "cuda break saxpy.cu:17 if i == 968",
        "run",
        "cuda gcore 100% mine",
        "continue",
        "cuda core 100% mine",
        "cuda block 3 thread 200",
        "print i",
    )
    assert "y[5]=39828 err=0" in log["continue"]
    assert log.values() == ["968"]


def test_a_failed_gcore_costs_neither_the_file_nor_the_run(fake):
    (fake.folder / "old").write_text("kept")
    commands = ["tbreak saxpy", "run", "cuda gcore old", "cuda gcore .", "next", "print i"]
    log = fake.batch(program("saxpy"), *commands)
    assert "could not write the dump" in log["cuda gcore old"]
    assert "is not a regular file" in log["cuda gcore ."]
    assert (fake.folder / "old").read_text() == "kept"
    assert log.values() == ["0"]


def test_a_driver_that_stalls_in_the_program_leaves_host_debugging(start_fake):
    debugger = start_fake(stall="cudbgApiAttach")
    with start_hang(debugger, 40) as process:
        try:
            log = debugger.batch(None, "set cuda driver-timeout 1", f"attach {process.pid}", "bt")
        finally:
            process.kill()
    assert "the driver did not answer" in log
    assert stack(log["bt"])[-1][0] == "main"
    assert "called from gdb" not in log["bt"]


@pytest.mark.gpu
def test_on_demand_reaches_a_fault_that_the_driver_waits_at(gpu):
    gpu.env["CUDA_DEVICE_WAITS_ON_EXCEPTION"] = "1"
    with gpu.terminal(program("call_fault")) as gdb:
        gdb("set cuda engage on-demand")
        gdb.child.sendline("run")
        gdb.child.expect_exact("You can now attach a debugger")
        gdb.child.sendintr()
        assert "The GPU has a fault" in gdb.prompt()
        assert "block (1,0,0) thread (9,0,0)" in gdb("continue")


def start_late(debugger):
    return debugger.job(program("late_context", (*DEBUG, *DRIVER)), greeting="waiting")


def test_attach_between_cuinit_and_the_first_context(live):
    with start_late(live) as job:
        commands = ["cuda break fill", "continue", "p threadIdx.x", "detach"]
        assert live.batch(None, f"attach {job.pid}", *commands).values() == ["0"]
        assert job.communicate(timeout=10)[0] == "done 0\n"


def test_detach_before_the_first_context(live):
    with start_late(live) as job:
        log = live.batch(None, f"attach {job.pid}", "info cuda devices", "detach")
        assert "sm_" in log["info cuda devices"] and "cudaext:" not in log
        assert job.communicate(timeout=10)[0] == "done 0\n"


def test_attach_to_a_thread_that_has_the_drivers_lock(start_fake):
    debugger = start_fake(lock="lock")
    with debugger.start(program("job"), "done") as job:
        try:
            assert wait_until((debugger.folder / "lock").exists)
            log = debugger.batch(
                None, "set cuda engage on-demand", f"attach {job.pid}", "shell rm lock",
                "cuda break tick", "continue", "detach", "shell touch done",
            )  # fmt: skip
            assert "[CUDA kernel tick" in log["continue"] and "cudaext:" not in log
            assert job.communicate(timeout=10)[0] == "ready\nright\n"
        finally:
            job.kill()


def test_but_one_at_a_breakpoint_stays_there(start_fake):
    log = start_fake(lock="lock").batch(
        program("saxpy"), "set cuda engage on-demand", "set cuda driver-timeout 1",
        "set breakpoint pending on", "tbreak access if $_streq((char *)$rdi, \"lock\")", "run",
        "shell rm lock", "info cuda devices", "bt",
    )  # fmt: skip
    assert "did not attach" in log["info cuda devices"]
    assert "access" in log["bt"].splitlines()[0] and "y[5]" not in log


def test_attach_to_a_job_that_does_nothing_but_launch(live):
    (source := live.folder / "eager.cu").write_text(EAGER)
    with live.job(program(source), "done") as job:
        for _ in range(3):
            log = live.batch(None, f"attach {job.pid}", "info cuda devices", "detach")
            assert "sm_" in log["info cuda devices"] and "cudaext:" not in log
        (live.folder / "done").touch()
        assert job.communicate(timeout=10)[0] == "right\n"


def test_the_plugin_is_sourced_after_attaching(live):
    with start_hang(live, 20) as job:
        try:
            line = [GDB, "-nx", "-batch", "-p", str(job.pid), "-ex", f"source {PLUGIN}"]
            line += ["-ex", "cuda block 2", "-ex", "set var *flag = 1"]
            done = subprocess.run(
                line, env=live.env, text=True, capture_output=True, timeout=TIMEOUT
            )
            print(done.stdout, done.stderr)
            assert "[CUDA kernel exchange" in done.stdout
            assert job.communicate(timeout=10)[0] == "cudaSuccess\n"
        finally:
            job.kill()


def test_attach_through_the_descriptor_of_a_later_driver(start_fake):
    debugger = start_fake(version="13.1", stall="cudbgApiAttach")
    with start_hang(debugger, 20) as job:
        try:
            log = debugger.batch(None, f"attach {job.pid}", "cuda block 2", "set var *flag = 1")
            assert "[CUDA kernel exchange" in log
            assert job.communicate(timeout=10)[0] == "cudaSuccess\n"
        finally:
            job.kill()


def test_attaching_twice_in_one_gdb_leaves_no_breakpoint_behind(live):
    with start_hang(live, 20) as job:
        try:
            twice = [f"attach {job.pid}", "detach", f"attach {job.pid}"]
            live.batch(program("hang"), *twice, "cuda block 2", "set var *flag = 1")
            assert job.communicate(timeout=10)[0] == "cudaSuccess\n"
        finally:
            job.kill()
