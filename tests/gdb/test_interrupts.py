"""Ctrl-C, and a driver that is slow but well."""

import os
import random
import re
import signal
import time

import pytest

from harness import program
from leftovers import assert_nothing_left, engines_of

COUNTING = "commands\nsilent\nset $hits = $hits + 1\ncontinue\nend\n"


def interrupt(gdb):
    """Return how long the prompt takes to come, and what came with it."""
    start = time.monotonic()
    gdb.child.sendintr()
    text = gdb.prompt()
    seconds = time.monotonic() - start
    gdb.catch_up()
    return seconds, text


@pytest.mark.parametrize("entry", ["suspendDevice", "getDeviceInfo", "readCallDepth"])
def test_commands_that_continue_outlast_slow_calls(start_fake, drive, entry):
    debugger = start_fake(slow=f"{entry}:70")
    (debugger.folder / "script").write_text(
        f"set $hits = 0\nbreak saxpy.cu:17 if threadIdx.x == 0\n{COUNTING}"
        f"break saxpy.cu:34\n{COUNTING}"
    )
    log = drive(debugger, [program("saxpy"), "1", "3"], "source script", "run", "p $hits")
    assert log.values() == ["4"]


@pytest.mark.parametrize(
    ("entry", "command"),
    [
        ("resumeDevice", "continue"),
        ("resumeWarpsUntilPC", "next"),
        ("readSharedMemory", "print tile[0]"),
        ("readGlobalMemory", "print $gpu(x, 1)"),
    ],
)
def test_ctrl_c_during_a_slow_call_is_quick_and_costs_nothing(start_fake, entry, command):
    debugger = start_fake(slow=f"{entry}:2500")
    debugger.env["FAKE_CUDA_SLOW_IF"] = str(flag := debugger.folder / "slow")
    with debugger.terminal(program("saxpy"), "1", "2") as gdb:
        gdb("break saxpy.cu:15 if threadIdx.x == 7")
        gdb("run")
        flag.touch()
        gdb.child.sendline(command)
        time.sleep(0.5)
        assert not flag.exists()
        assert interrupt(gdb)[0] < 1
        assert "Fake H100" in gdb("info cuda devices")
        assert "thread (7,0,0)" in gdb("continue")
        assert "= 1\n" in gdb("print launches")
        gdb("delete 1")
        assert "y[5]=39828 err=0" in gdb("continue")


@pytest.mark.parametrize("entry", ["initialize", "suspendDevice", "acknowledgeSyncEvents", None])
def test_ctrl_c_answers_within_a_second_whatever_has_stalled(start_fake, entry):
    debugger = start_fake(stall=f"{entry}:1")
    with debugger.terminal(program("job"), "never") as gdb:
        gdb("set confirm off")
        gdb.child.sendline("run")
        time.sleep(3)
        if entry is None:
            os.kill(engines_of(gdb.child.pid)[0], signal.SIGSTOP)
        assert interrupt(gdb)[0] < 1
        assert " main " in gdb("bt -1")
        start = time.monotonic()
        gdb.child.sendline("quit")
        gdb.child.read()
        assert time.monotonic() - start < 3
    assert_nothing_left(debugger)


def test_no_hit_is_lost_and_no_ctrl_c_is_swallowed(live):
    launches, moments = 300 if live.fake else 60, random.Random(0)
    (live.folder / "script").write_text(f"set $hits = 0\nbreak saxpy.cu:17 if i == 0\n{COUNTING}")
    with live.terminal(program("saxpy"), "1", launches) as gdb:
        gdb("source script")
        gdb("tbreak saxpy.cu:31")
        gdb("tbreak saxpy.cu:34")
        gdb("run")
        hits, cut_short = [], 0
        for _ in range(25 if live.fake else 8):
            gdb.child.sendline("continue")
            gdb.child.expect_exact("Continuing")
            time.sleep(moments.uniform(0.01, 0.08))
            # Ctrl-C in the midst of a breakpoint's commands ends them, on the host too.
            cut_short += "Quit" in interrupt(gdb)[1]
            hits.append(int(gdb("output $hits").split()[-1]))
        assert hits[-1] < launches
        assert "saxpy.cu:34" in gdb("continue")
        assert launches - cut_short <= int(gdb("output $hits").split()[-1]) <= launches
        assert re.search(rf"already hit {launches} times", gdb("info breakpoints 1"))
