"""Stops at the launch of a kernel that is loaded, so that no load holds the host back.

On the fake, the engine is made slower than the host.
"""

import re
import sys

import pytest
from test_mi import client
from test_recording import SCRIPT
from test_session import in_the_background

from gathering import job
from harness import program


@pytest.mark.parametrize("slow", ["setKernelLaunchNotificationMode", "suspendDevice"])
def test_every_launch_from_a_python_line(start_fake, slow):
    fake = start_fake(slow=f"{slow}:200")
    commands = "cuda break-launch at job.py:5", "run", "continue", "continue"
    log = fake.batch([sys.executable, job(fake, SCRIPT)], *commands)
    assert re.findall(r"\[CUDA kernel gather.*grid (\d)", log.text) == ["2", "5"]


@pytest.mark.parametrize("mi_async", ["on", "off"])
def test_a_front_ends_step(live, mi_async):
    live.env["FAKE_CUDA_SLOW"] = "suspendDevice:100"
    with client(live, program("relaunch")) as mi:
        mi(f"-gdb-set mi-async {mi_async}")
        mi("-exec-arguments 1 >output")
        mi("-break-insert -t relaunch.cu:13")
        mi.resume("-exec-run")
        frame = mi.resume("-exec-step")["frame"]
        assert (frame["func"], frame["line"], frame["args"][1]["value"]) == ("add", "5", "2")
        assert mi.resume("-exec-continue")["reason"] == "exited-normally"


def test_a_background_step(live):
    live.env["FAKE_CUDA_SLOW"] = "suspendDevice:100"
    with live.terminal(program("relaunch"), "1") as gdb:
        gdb("tbreak relaunch.cu:13")
        gdb("run")
        in_the_background(gdb, "step", "[CUDA kernel add")
        assert "v[0]=7" in gdb("continue")


def test_the_first_replay_after_a_launch_of_many_waves(live):
    live.env["FAKE_CUDA_SLOW"] = "suspendDevice:200"
    target = [program("relaunch"), "160" if live.fake else "4096"]
    log = live.batch(target, "cuda break-launch application", "run", *["continue"] * 3)
    assert re.findall(r"add \(v=\w+, n=(\d)\)", log.text) == ["1", "2", "4"]
    assert "v[0]=7" in log[-1]
