"""When GPU debugging ends early, a program goes on only if its GPU is left clear and running."""

import contextlib
import random
import re
import signal
import subprocess

import pytest

from harness import DEBUG, DRIVER, KILL_ENGINE, TIMEOUT, program
from leftovers import assert_nothing_left

LEFT = "one of the lost engine's breakpoints"
AT_TICK = ["cuda break tick", "continue"]
ARM_AT_A_CALL = (
    "python gdb.events.inferior_call.connect(lambda _: gdb.set_convenience_variable('armed', 1))"
)


@contextlib.contextmanager
def job_that_is_ended(debugger):
    with debugger.job() as job:
        yield job
        assert job.communicate(timeout=10)[0] == ""
        assert job.returncode == -signal.SIGKILL
    assert_nothing_left(debugger)


@pytest.mark.parametrize("leave", [["detach"], ["continue", "continue"]], ids=lambda it: it[0])
def test_a_job_is_ended_if_its_engine_dies_with_a_thread_at_a_breakpoint(live, leave):
    with job_that_is_ended(live) as job:
        commands = [*AT_TICK, KILL_ENGINE, "shell sleep 0.2; touch done"]
        assert LEFT in live.batch(None, f"attach {job.pid}", *commands, *leave)


def test_or_if_one_may_have_passed_a_breakpoint_and_ended(live):
    """No kernel is resident when the engine is lost, but the host runs before it is stopped."""
    log = live.batch(
        program("job"), "break tick", "run done", "tbreak usleep", "continue", KILL_ENGINE,
        "shell sleep 0.2", "continue", "continue", "shell touch done", "tbreak finish", "run done",
    )  # fmt: skip
    assert re.search(LEFT + ".*going on ends the program", log.text)
    assert "terminated with signal SIGKILL" in log
    assert "[CUDA kernel finish" in log[-1]


def test_a_breakpoint_that_has_been_taken_out_is_no_reason(live):
    log = live.batch(
        program("job"), "tbreak tick", "run done", "tbreak usleep", "continue", KILL_ENGINE,
        "shell sleep 0.2", "continue", "shell touch done", "continue",
    )  # fmt: skip
    assert "[CUDA kernel tick" in log and "engine has died" in log and LEFT not in log
    assert "right\n" in log[-1]


def test_nor_is_a_host_breakpoint_in_the_calls_that_free_it(live):
    log = live.batch(
        program("job"), "tbreak job.cu:17", "run done", "set $armed = 0", "break usleep if $armed",
        KILL_ENGINE, "shell sleep 0.2", ARM_AT_A_CALL, "continue", "info breakpoints", "delete",
        "shell touch done", "continue",
    )  # fmt: skip
    assert "engine has died" in log and "for ever" not in log and "right\n" in log[-1]
    assert re.search("keep y .*usleep", log["info breakpoints"])


def test_a_program_is_freed_before_it_has_a_context(live):
    log = live.batch(
        program("late_context", (*DEBUG, *DRIVER)), "tbreak late_context.cu:11", "run",
        "info cuda devices", KILL_ENGINE, "shell sleep 0.2", "continue", "continue",
    )  # fmt: skip
    assert "engine has died" in log and "for ever" not in log and "done 0\n" in log[-1]


def test_and_while_its_main_thread_has_the_drivers_lock(start_fake):
    unlock = "python import os; gdb.events.inferior_call.connect(lambda _: os.system('rm -f lock'))"
    log = start_fake(lock="lock").batch(
        program("job"), 'tbreak access if $_streq((char *)$rdi, "lock")', "run done", KILL_ENGINE,
        "shell sleep 0.2", unlock, "continue", "shell touch done", "continue",
    )  # fmt: skip
    assert "engine has died" in log and "for ever" not in log and "right\n" in log[-1]


def test_a_program_is_ended_if_the_driver_will_not_take_a_breakpoint_out(start_fake):
    debugger = start_fake(fail="unsetBreakpoint:1+")
    log = debugger.batch(
        program("saxpy"), "tbreak saxpy", "run", "continue", "continue", "tbreak saxpy", "run"
    )
    assert re.search(f"unsetBreakpoint.*\n.*{LEFT}.*going on ends the program", log[2])
    assert "terminated with signal SIGKILL" in log[3] and "err=" not in log
    assert "[CUDA kernel saxpy" in log[-1]


@pytest.mark.parametrize("trouble", ["fail", "stall"])
def test_so_is_one_that_gdb_detaches_from(start_fake, trouble):
    debugger = start_fake(**{trouble: "unsetBreakpoint:1+"})
    with job_that_is_ended(debugger) as job:
        commands = ["set cuda driver-timeout 2", f"attach {job.pid}", *AT_TICK, "detach"]
        said = debugger.batch(None, *commands)["detach"]
        assert "unsetBreakpoint" in said and re.search("has been killed.*" + LEFT, said)


@pytest.mark.parametrize("trouble", ["fail", "stall"])
def test_and_one_whose_gdb_dies(start_fake, trouble):
    debugger = start_fake(**{trouble: "unsetBreakpoint:1+"})
    with job_that_is_ended(debugger) as job:
        die = "python import os; os.kill(os.getpid(), 9)"
        commands = ["set cuda driver-timeout 2", f"attach {job.pid}", *AT_TICK, die]
        line = debugger.command_line("-batch", *(word for it in commands for word in ("-ex", it)))
        gdb = subprocess.run(line, env=debugger.env, cwd=debugger.folder, timeout=TIMEOUT)
        assert gdb.returncode == -signal.SIGKILL


def test_a_script_does_not_wait_for_a_gpu_that_cannot_be_resumed(start_fake):
    debugger = start_fake(fail="resumeDevice:1+")
    log = debugger.batch(program("saxpy"), "tbreak saxpy.cu:30", "run", "continue", "continue")
    assert re.search("cannot be freed.*resumeDevice.*going on ends the program", log[2])
    assert "terminated with signal SIGKILL" in log[3]


@pytest.mark.parametrize("call", random.Random(3).sample(range(1, 60), 8))
def test_nor_for_a_driver_that_fails_for_good_at_any_call(start_fake, call):
    debugger = start_fake(fail=f"*:{call}+")
    commands = ["set cuda driver-timeout 1", "tbreak saxpy", "run", "next", *["continue"] * 3]
    log = debugger.batch([program("saxpy"), "1"], *commands)
    ended = "going on ends the program" in log and "terminated with signal SIGKILL" in log
    assert "fake driver: failing" in log and (ended or "y[5]=39828 err=0" in log)
    assert_nothing_left(debugger)


@pytest.mark.parametrize(
    ("stop", "call"),
    [("tbreak saxpy", "resumeDevice"), ("break saxpy.cu:17 if i == 5", "setBreakpoint")],
    ids=["resumed", "rid of its detours"],
)
def test_after_a_single_failure_the_gpu_is(start_fake, stop, call):
    """By the trace, since the fake's `finalize` would free it anyway."""
    debugger = start_fake(fail="resumeDevice:1+", fail_if="fail")
    log = debugger.batch(
        program("saxpy"), "set cuda detours on", stop, "run", "set cuda debug-file trace",
        "set debug cuda on", "shell touch fail", "continue", "continue",
    )  # fmt: skip
    assert "refused resumeDevice" in log["continue"] and "y[5]=39828 err=0" in log
    assert f"driver> {call}" in (debugger.folder / "trace").read_text().partition(" error ")[2]
