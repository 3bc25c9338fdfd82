"""Programs that die, drivers that fail and users who interrupt: gdb goes on, and tidies up."""

import os
import random
import re
import shutil
import signal
import stat
import time
from pathlib import Path

import pexpect
import pytest

from harness import BROKEN, END_PROGRAM, PROGRAMS, end_at, program, stack
from leftovers import assert_nothing_left

TICK = "[CUDA kernel tick"
#: How each mishap ends, and how many times `tick` runs.
MISHAPS = {
    "kill": ("terminated with signal SIGKILL", 1),
    # If the signal is passed on, gdb can trip over the other threads as they die.
    "abort": ("received signal SIGABRT", 1),
    "exec": ("exited with code 03", 3),
    "fork": ("exited with code 03", 2),
    "reset": ("exited with code 03", 2),
}
KILL_HOST = "python import os; os.kill(min(gdb.inferiors(), key=lambda it: it.num).pid, 9)"
#: Prints the kilobytes that malloc has handed out, from heaps and by mapping.
SHOW_HEAP = (
    "python import ctypes as c; f = c.CDLL(None).mallinfo2; "
    "f.restype = type('M', (c.Structure,), {'_fields_': [('n', c.c_size_t * 10)]}); "
    "m = f().n; print((m[4] + m[7]) >> 10)"
)
#: Stops malloc from keeping freed blocks, small or large, which would count as growth.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mmap_threshold=131072"}


def assert_ends_cleanly(gdb, debugger, broken=BROKEN):
    gdb.child.expect(pexpect.EOF)
    assert not broken.search(gdb.child.before)
    gdb.child.close()
    assert gdb.child.signalstatus is None
    assert_nothing_left(debugger)


def assert_quits_cleanly(gdb, debugger):
    gdb.child.sendline("quit")
    assert_ends_cleanly(gdb, debugger)


def settle(gdb):
    """Wait for gdb to take a command, past however many prompts a Ctrl-C has brought."""
    gdb.prompt()
    gdb.catch_up()


@pytest.mark.parametrize("gpu_is", ["idle", "running"])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_loses_no_stop_and_the_next_run_works(fake, mishap, gpu_is):
    ending, ticks = MISHAPS[mishap]
    target = [program("mishaps"), mishap, *["linger"] * (gpu_is == "running")]
    resumes = ["continue"] * ticks
    log = fake.batch(target, "break tick", "run", *resumes, "run")
    assert "".join(log[n] for n in range(1, len(resumes) + 2)).count(TICK) == ticks
    assert ending in log[-2]
    assert TICK in log[-1]
    assert "cudaext:" not in log
    assert_nothing_left(fake)


def test_one_gdb_outlives_every_mishap(live):
    log = live.batch(
        program("mishaps"),
        "break tick",
        "run kill linger",
        "continue",
        "run abort linger",
        "continue",
        "kill",
        "run exec linger",
        *["continue"] * 3,
        "run fork",
        *["continue"] * 2,
        "run reset",
        *["continue"] * 2,
    )
    assert log.text.count(TICK) == sum(ticks for _, ticks in MISHAPS.values())
    endings = re.findall(r"terminated with signal \w+|exited with code \d+", log.text)
    assert "received signal SIGABRT" in log
    assert endings == [ending for ending, _ in MISHAPS.values() if "SIGABRT" not in ending]
    assert_nothing_left(live)


def test_the_program_is_killed_while_the_gpu_is_stopped(live):
    log = live.batch(
        program("saxpy"),
        "break saxpy",
        "run",
        KILL_HOST,
        "bt",
        "info cuda threads",
        "continue",
        "run",
        "print n",
        "delete",
        "continue",
    )
    assert re.search("SIGKILL|No such process", log["continue"])  # Either is what gdb says alone.
    assert "[CUDA kernel saxpy" in log[6]
    assert log.values() == ["1024"]
    assert "y[5]=39828 err=0" in log[-1]
    assert_nothing_left(live)


def test_a_gdb_at_its_prompt_is_not_taken_to_wait_for_a_program_that_has_ended(fake):
    """With its breakpoints left in, it looks to the stub as if it were still stopping threads."""
    log = fake.batch(
        program("saxpy"), "set breakpoint always-inserted on", "tbreak saxpy.cu:17", "run",
        KILL_HOST, "shell sleep 3", "continue", "continue", "run",
    )  # fmt: skip
    assert re.search("SIGKILL|No such process", log["continue"])
    assert "y[5]=39828 err=0" in log


#: Leaves gdb with a thread whose end it has not heard of, as `continue` with a fatal signal can.
END_UNREPORTED = f"""{END_PROGRAM}
end_program()
with contextlib.suppress(gdb.error):
    gdb.execute("maint flush register-cache")
"""


@pytest.mark.parametrize("stop", ["tick", "mishaps.cu:31"], ids=["on the GPU", "on the host"])
def test_run_works_in_a_thread_that_has_ended_unreported(fake, stop):
    (fake.folder / "end.py").write_text(END_UNREPORTED)
    target = [program("mishaps"), "abort"]
    log = fake.batch(target, f"break {stop}", "run", "continue", "source end.py", "run")
    assert "received signal SIGABRT" in log["continue"]
    assert "No such process" in log["source end.py"]
    assert "Breakpoint 1" in log[-1]


@pytest.mark.parametrize(
    ("trouble", "call"),
    [("fail", n) for n in (1, 2, *random.Random(1).sample(range(3, 80), 8))]
    + [("stall", n) for n in (1, 9, *random.Random(2).sample(range(10, 80), 3))],
)
def test_the_driver_fails_or_stalls_at_any_call(start_fake, trouble, call):
    debugger = start_fake(**{trouble: f"*:{call}"})
    with debugger.terminal(program("saxpy"), "1") as gdb:
        gdb.child.timeout = 15
        for command in ("set confirm off", "set cuda driver-timeout 1", "tbreak saxpy"):
            gdb(command)
        said = ""
        for command in (
            "run",
            "next",
            "info locals",
            "next",
            "next",
            "next",
            "info cuda threads",
            "continue",
        ):
            said += gdb(command)
            if "CUDA driver" in said:
                break  # The program may be waiting for the driver that has failed.
        if trouble == "stall":
            assert "did not answer" in said
        else:
            assert "fake driver: failing" in said
        assert "CUDA driver" in said or "y[5]=39828 err=0" in said
        assert "= 42" in gdb("print 6 * 7")
        assert_quits_cleanly(gdb, debugger)


def test_the_program_ends_just_as_the_driver_fails(start_fake):
    """gdb learns of the host's end only as it stops it, and keeps that for the next resume."""
    debugger = start_fake(stall="readSharedMemory:1")
    commands = [end_at("saxpy", reads="tile[0]"), "set cuda driver-timeout 1", "run"]
    log = debugger.batch(program("saxpy"), *commands, "print 6 * 7", "continue")
    assert "The program has ended" in log["run"]
    assert log.values() == ["42"]
    assert "terminated with signal SIGKILL" in log["continue"]


@pytest.mark.parametrize("then", ["kill", "run"])
def test_the_program_is_killed_as_gdb_takes_it_off_a_host_breakpoint(live, then):
    end = end_at("saxpy.cu:34", stops=False)
    commands = ["tbreak saxpy.cu:31", "run", end, "continue", "delete", then]
    log = live.batch(program("saxpy"), *commands, "python print(6 * 7)")
    assert "y[5]" not in log["continue"] and log[-1] == "42\n"


@pytest.mark.parametrize("trouble", ["fail", "stall"])
def test_a_script_ends_if_the_driver_breaks_while_the_program_waits_for_it(start_fake, trouble):
    debugger = start_fake(**{trouble: "initialize:2"})
    # It must last, since a driver that has failed holds it no longer.
    log = debugger.batch([program("job"), "done"], "set cuda driver-timeout 1", "run", "bt")
    assert "GPU debugging has ended for this run" in log["run"]
    assert stack(log["bt"])[-1][0] == "main"


@pytest.mark.parametrize("entry", ["initialize", "resumeDevice"])
def test_ctrl_c_returns_the_prompt_while_the_driver_stalls(start_fake, entry):
    debugger = start_fake(stall=f"{entry}:1")
    with debugger.terminal(program("saxpy")) as gdb:
        for command in (
            "set confirm off",
            "set cuda driver-timeout 600",
            "break saxpy",
            "break saxpy.cu:34",
        ):
            gdb(command)
        gdb.child.timeout = 15
        gdb.child.sendline("run")
        if gdb.child.expect_exact(["(gdb) ", pexpect.TIMEOUT], timeout=2) == 0:
            gdb.child.sendline("continue")
            assert gdb.child.expect_exact(["(gdb) ", pexpect.TIMEOUT], timeout=1) == 1
        gdb.child.sendintr()
        settle(gdb)
        assert_quits_cleanly(gdb, debugger)


@pytest.mark.parametrize("seed", range(4))
def test_ctrl_c_and_quit_at_random_moments(fake, seed):
    moments = random.Random(seed)
    with fake.terminal(program("saxpy"), "2", "1000000") as gdb:
        gdb.child.timeout = 20
        gdb("set confirm off")
        gdb("cuda break saxpy.cu:17 if i < 0")
        for command, started in [("run", "Starting program"), *[("continue", "Continuing")] * 3]:
            gdb.child.sendline(command)
            gdb.child.expect_exact(started)
            time.sleep(moments.uniform(0.05, 0.5))
            gdb.child.sendintr()
            settle(gdb)
        assert_quits_cleanly(gdb, fake)


@pytest.mark.parametrize("seed", range(4))
def test_gdb_is_told_to_end_while_the_program_runs(fake, seed):
    with fake.terminal(program("saxpy"), "2", "1000000") as gdb:
        gdb.child.timeout = 20
        gdb.child.sendline("run")
        # Not sooner: docs/support.md says what a SIGTERM can do while the program is starting.
        gdb.child.expect(r"New Thread \d+\.2")
        time.sleep(random.Random(seed).uniform(0.5, 1.0))
        gdb.child.kill(signal.SIGTERM)
        # gdb ends any Python that is running, its own too, with a KeyboardInterrupt that it prints.
        assert_ends_cleanly(gdb, fake, broken=re.compile("internal-error|Fatal signal"))


def test_odd_characters_in_names_stay_text(fake):
    source = fake.folder / "odd.cu"
    text = (PROGRAMS / "saxpy.cu").read_text().replace("saxpy", "sax$py")
    source.write_text('#line 1 "it\'s $HOME #1; \\033[31m.cu"\n' + text)
    (fake.folder / "tmp/a 'b' $c #d").mkdir()
    fake.env["TMPDIR"] += "/a 'b' $c #d"
    binary = shutil.copy(program(source), fake.folder / "a 'b' $c #d")
    ours = ["info cuda kernels", "info cuda threads", "cuda report", "cuda why"]
    log = fake.batch(
        binary,
        "cuda break-launch all",
        "run",
        "print n",
        *ours,
        "continue",
    )
    assert "[CUDA kernel sax$py<<<" in log["run"]
    assert log.values() == ["1024"]
    assert "it's $HOME #1; " in log["cuda report"]
    for command in ours:
        assert "\033" not in log[command]
    assert "y[5]=39828 err=0" in log[-1]
    assert not list(Path(fake.env["TMPDIR"]).iterdir())


def test_only_the_user_can_reach_the_stub(fake):
    before = os.umask(0)
    try:
        terminal = fake.terminal(program("saxpy"))
    finally:
        os.umask(before)
    with terminal as gdb:
        gdb("set confirm off")
        gdb("break saxpy")
        gdb("run")
        assert stack(gdb("bt")) == [("saxpy", 13)]
        address = re.search(r"extended-remote (/\S+?)\)? ", gdb("info connections"))[1]
        socket = Path(address.replace("/self/", f"/{gdb.child.pid}/")).resolve()
        assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
        assert_quits_cleanly(gdb, fake)
    assert not socket.parent.exists()


def soak(gdb, count, cycle, foreign_kb, once_kb=0):
    """Run `cycle` `count` times. After the first tenth, gdb must not outgrow what it was then.

    `foreign_kb` is what gdb itself leaks in a cycle: docs/performance.md.
    `once_kb` is growth that is known to come only once.
    """

    def usage():
        proc = Path(f"/proc/{gdb.child.pid}")
        gdb("python import ctypes; ctypes.CDLL(None).malloc_trim(0)")  # Free pages are no growth.
        return {
            "heap kB": int(gdb(SHOW_HEAP).split()[-1]),
            "resident kB": int(re.search(r"VmRSS:\s+(\d+)", (proc / "status").read_text())[1]),
            # gdb closes and reopens programs and libraries as it pleases.
            "descriptors": sum(not it.is_file() and it.exists() for it in (proc / "fd").iterdir()),
            "threads": len(list((proc / "task").iterdir())),
        }

    warm = []
    for index in range(count):
        cycle(index)
        if index <= max(2, count // 10):
            warm.append(usage())
    heap = 128 + once_kb + foreign_kb * (count - len(warm))
    # Partly used pages of the heap come and go, and so does gdb's event pipe.
    slack = {"heap kB": heap, "resident kB": 6 << 10, "descriptors": 2, "threads": 0}
    now = usage()
    print(f"once warm: {warm[-1]}; at the end: {now}")
    assert not [name for name in now if now[name] > max(it[name] for it in warm) + slack[name]]


def test_soak_runs_in_one_gdb(live):
    live.env.update(EXACT_HEAP)
    with live.terminal(program("saxpy"), "1") as gdb:

        def cycle(_):
            assert "[CUDA kernel saxpy" in gdb("run")
            assert "y[5]=39828 err=0" in gdb("continue")

        gdb("cuda break-launch all")
        soak(gdb, 5 if live.fake else 100, cycle, foreign_kb=3)
        assert_quits_cleanly(gdb, live)


def test_soak_stops_and_continues(live):
    live.env.update(EXACT_HEAP)
    count = 1000  # With fewer, the slack would hide one more value leaked at each stop.
    with live.terminal(program("saxpy"), "1", count) as gdb:

        def cycle(index):
            assert "thread (0,0,0)" in gdb("continue" if index else "run")
            assert gdb("output launches").split()[-1] == str(index)

        gdb("cuda break saxpy.cu:17 if i == 0")
        # One of Python 3.10's tables doubles, once in 3,000 stops.
        doubles = "3.10." in gdb("python import sys; print(sys.version.split()[0])")
        soak(gdb, count, cycle, foreign_kb=1, once_kb=300 if doubles else 0)
        assert "y[5]=39828 err=0" in gdb("continue")
        assert_quits_cleanly(gdb, live)


def test_soak_stops_in_a_script_leak_nothing(live):
    """Here gdb handles each stop inside a command, and so leaks nothing of its own."""
    live.env.update(EXACT_HEAP)
    count = 300 if live.fake else 1000
    (live.folder / "soak.gdb").write_text(
        f"while launches + 1 < $last\ncontinue\nset $stops = $stops + 1\nend\n{SHOW_HEAP}\n"
    )
    log = live.batch(
        [program("saxpy"), "1", count],
        "cuda break saxpy.cu:17 if i == 0",
        "run",
        "set $stops = 1",
        SHOW_HEAP,
        f"set $last = {count // 10}",
        "source soak.gdb",
        f"set $last = {count}",
        "source soak.gdb",
        "print $stops",
        "continue",
        timeout=600,
    )
    warm, end = (int(log[index].split()[-1]) for index in (5, 7))
    print(f"heap kB once warm: {warm}; at the end: {end}")
    assert log.values() == [str(count)]
    assert "y[5]=39828 err=0" in log[-1]
    assert end - warm < 16  # Measuring again costs a few kilobytes, whatever the count.
