"""The engine's process: it dies, gdb dies, and neither takes anything else with it."""

import contextlib
import itertools
import os
import random
import re
import signal
import subprocess
import time

import pytest

from harness import BROKEN, BUILD, KILL_ENGINE, TIMEOUT, cudaext, end_at, program
from leftovers import assert_nothing_left, engines_of, wait_until

#: gdb resumes threads one by one, and loses its way if the first ends the program meanwhile.
#: After that, it takes the first to be running still.
GO_ON_SCRIPT = """
for _ in range(3):
    try:
        if gdb.selected_inferior().pid:
            gdb.execute("continue")
    except gdb.error as error:
        if not any(it in str(error) for it in ("Couldn't get registers", "thread is running")):
            raise
        gdb.execute("kill")
"""
#: Its main thread ends it at once from line 10, and there are many others for gdb to resume.
CROWD = """#include <pthread.h>
#include <unistd.h>
__global__ void work() {}
void *idle(void *) { for (;;) pause(); }
int main() {
  work<<<1, 1>>>();
  cudaDeviceSynchronize();
  pthread_t thread;
  for (int i = 0; i < 100; ++i) pthread_create(&thread, 0, idle, 0);
  asm("syscall" :: "a"(231), "D"(0));  // exit_group
}
"""
MAIN_THREAD = (
    "python [it.switch() for i in gdb.inferiors() for it in i.threads() if it.global_num == 1]"
)
#: The real driver can crash the program when its client dies: docs/support.md.
DRIVER_CRASH = re.compile(r"received signal SIGSEGV.*\n(.*\n)?.* from \S*/libcudadebugger\.so")
BUSY_SCRIPT = """
break job.cu:5
run done
while $_isvoid($_exitcode)
  if $_inferior == 2
    next
    info cuda threads
  end
  continue
end
"""


def start(debugger, *options):
    log = open(debugger.folder / "log", "w")  # noqa: SIM115
    line = debugger.command_line("-batch", *options)
    with log:
        return subprocess.Popen(
            line, env=debugger.env, cwd=debugger.folder, stdin=subprocess.DEVNULL, stdout=log,
            stderr=log,
        )  # fmt: skip


def said(debugger):
    return (debugger.folder / "log").read_text(errors="replace")


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def running_job(debugger):
    with debugger.job() as job:
        yield job
        (debugger.folder / "done").touch()
        assert job.communicate(timeout=10)[0] == "right\n"


def moments(debugger, batch):
    """Of 200 on the fake and 10 on a GPU, half for each victim: the engine's age, in seconds."""
    rng = random.Random(batch)
    return [
        rng.uniform(0, 0.25 if debugger.fake else 1.5) for _ in range(25 if debugger.fake else 5)
    ]


def batches(test):
    more = (pytest.param("fake", n, marks=pytest.mark.once) for n in (1, 2, 3))
    cases = [("fake", 0), *more, pytest.param("gpu", 0, marks=pytest.mark.gpu)]
    return pytest.mark.parametrize(("kind", "batch"), cases)(test)


@batches
def test_the_engine_is_killed_at_random_moments(request, kind, batch):
    debugger = request.getfixturevalue(kind)
    (debugger.folder / "go_on.py").write_text(GO_ON_SCRIPT)
    again = ["delete", "tbreak finish", "run done", "print 6 * 7"]
    # Only a program with no GPU breakpoint is freed.
    scripts = itertools.cycle([BUSY_SCRIPT, "run done\n"])
    for moment in moments(debugger, batch):
        (debugger.folder / "script").write_text(next(scripts))
        (done := debugger.folder / "done").unlink(missing_ok=True)
        # An error ends the script, and then the program is to go on.
        commands = ["source script", "inferior 1", "source go_on.py", *again]
        gdb = start(debugger, *(word for it in commands for word in ("-ex", it)), program("job"))
        try:
            assert wait_until(lambda: engines_of(gdb.pid), TIMEOUT)  # noqa: B023
            time.sleep(moment)
            kill(engines_of(gdb.pid))
            done.touch()
            assert gdb.wait(30) == 0
        finally:
            gdb.kill()
            print(said(debugger)[-3000:])
        text = said(debugger)
        assert "cudaext's engine has died" in text and not BROKEN.search(text)
        went_on = "right\n" in text and "for ever" not in text
        assert went_on or "going on ends the program" in text or DRIVER_CRASH.search(text)
        assert "wrong\n" not in text
        assert "[CUDA kernel finish" in text and text.endswith("= 42\n")
        assert_nothing_left(debugger)


def test_the_cause_is_told_of_a_loss_in_the_midst_of_a_stop(fake):
    (fake.folder / "late.py").write_text(
        "import time\nfrom cudaext_gdb.core import loss\nsettle = loss.settle\n"
        f"def late(*them):\n    loss.settle = settle\n    gdb.execute({KILL_ENGINE!r})\n"
        "    while not them[1].engine.status().lost:\n        time.sleep(0.01)\n"
        "    settle(*them)\nloss.settle = late\n"
    )
    log = fake.batch(
        program("saxpy"), "source late.py", "break saxpy.cu:17", "run", "continue", "run 1"
    )
    assert re.search(r"engine has died of signal 9.*\n.*going on ends the program", log["run"])
    assert "terminated with signal SIGKILL" in log["continue"]
    assert "[CUDA kernel saxpy" in log["run 1"]


def test_a_program_that_crashes_as_it_is_freed_does_not_go_on(fake):
    (fake.folder / "crash.py").write_text(
        "import os\ndef crash(_):\n    gdb.events.inferior_call.disconnect(crash)\n"
        "    os.kill(gdb.selected_inferior().pid, 11)\ngdb.events.inferior_call.connect(crash)\n"
    )
    log = fake.batch(
        program("saxpy"), "tbreak saxpy.cu:30", "run", "source crash.py", KILL_ENGINE,
        "shell sleep 0.1", "continue", "continue", "tbreak saxpy", "run",
    )  # fmt: skip
    assert re.search("had a SIGSEGV.*going on ends the program", log.text)
    assert "terminated with signal" in log and "y[5]" not in log
    assert "[CUDA kernel saxpy" in log[-1]


def test_a_program_that_ends_as_it_is_freed_is_gone(fake):
    end = end_at("cudbgApiAttach", internal=True)
    log = fake.batch(
        program("saxpy"), "tbreak saxpy.cu:30", "run", end, KILL_ENGINE,
        "shell sleep 0.1", "continue", "next", "tbreak saxpy", "run",
    )  # fmt: skip
    assert re.search("The program has ended meanwhile|terminated with signal", log["continue"])
    assert "The program is not being run" in log["next"]
    assert "[CUDA kernel saxpy" in log[-1]


def test_a_program_that_is_in_its_last_call_is_not_freed(live):
    log = live.batch(
        program("saxpy"), "tbreak saxpy.cu:31", "run", "tbreak _exit", "continue",
        "python calls = []; gdb.events.inferior_call.connect(calls.append)", KILL_ENGINE,
        "shell sleep 0.1", "stepi", "python print(calls)", "continue",
    )  # fmt: skip
    assert "engine has died" in log["stepi"] and log[-2] == "[]\n"
    assert_nothing_left(live)


@pytest.mark.parametrize(
    "then", [[KILL_ENGINE, "source go_on.py"], ["continue", MAIN_THREAD]], ids=["killed", "left"]
)
def test_a_program_that_exits_as_gdb_resumes_it_can_be_run_again(fake, then):
    (fake.folder / "go_on.py").write_text(GO_ON_SCRIPT)
    (source := fake.folder / "crowd.cu").write_text(CROWD)
    log = fake.batch(program(source), "tbreak crowd.cu:10", "run", *then, "tbreak work", "run")
    assert "[CUDA kernel work" in log[-1]


@batches
def test_gdb_is_killed_at_random_moments(request, kind, batch):
    debugger = request.getfixturevalue(kind)
    (debugger.folder / "script").write_text(BUSY_SCRIPT)
    for moment in moments(debugger, batch):
        with start(debugger, "-x", "script", program("job")) as gdb:
            wait_until(lambda: engines_of(gdb.pid), TIMEOUT)
            time.sleep(moment)
            gdb.kill()
        assert_nothing_left(debugger)


def test_gdb_is_killed_just_as_it_has_made_its_folder(fake):
    (fake.folder / "die.py").write_text(
        "import os\nmkdir = os.mkdir\ndef die(*given):\n    mkdir(*given)\n"
        "    if 'cudaext-' in given[0]:\n        os.kill(os.getpid(), 9)\nos.mkdir = die\n"
    )
    with start(fake, "-iex", "source die.py", "-ex", "run", program("saxpy")) as gdb:
        assert gdb.wait(TIMEOUT) == -signal.SIGKILL
    assert_nothing_left(fake)


@pytest.mark.parametrize(
    "commands",
    [["continue"], ["shell sleep 30"], ["cuda break tick", "continue", "shell sleep 30"]],
    ids=["running", "stopped", "at a GPU breakpoint"],
)
@pytest.mark.parametrize("engage", ["always", "on-demand"])
def test_an_attached_job_outlives_its_debugger(live, commands, engage):
    if engage == "on-demand" and commands != ["continue"]:
        pytest.skip("nothing differs")
    waiting = "python import time; print('here', flush=True); time.sleep(30)"
    commands = [waiting if "sleep" in it else it for it in commands]
    with running_job(live) as job:
        first = [f"set cuda engage {engage}", f"attach {job.pid}", "echo attached\\n"]
        with start(live, *(word for it in first + commands for word in ("-ex", it))) as gdb:
            word = "here" if waiting in commands else "attached"
            assert wait_until(lambda: word in said(live), TIMEOUT)
            time.sleep(0.3)
            gdb.kill()
        time.sleep(0.3)
    assert_nothing_left(live)


def test_a_program_does_not_wait_for_an_engine_that_never_reached_it(start_fake):
    debugger = start_fake(stall="initialize:2")
    again = "python import os; del os.environ['FAKE_CUDA_STALL']"
    log = debugger.batch(
        program("saxpy"), "set cuda driver-timeout 1", "run", "continue", again, "tbreak saxpy",
        "run",
    )  # fmt: skip
    assert "in cuInit for ever, so going on ends the program" in log["run"]
    assert "terminated with signal SIGKILL" in log["continue"]
    assert "[CUDA kernel saxpy" in log[-1]


def test_an_attached_job_outlives_its_engine(live):
    with running_job(live) as job:
        live.batch(None, f"attach {job.pid}", KILL_ENGINE, "shell sleep 0.2", "detach")
    assert_nothing_left(live)


def test_a_program_never_goes_on_past_a_fault_when_the_engine_dies(live):
    log = live.batch(
        program("call_fault"), "run", KILL_ENGINE, "shell sleep 0.1", "continue", "run"
    )
    assert "terminated with signal" in log["continue"]
    assert "cudaSuccess" not in log
    assert "GPU fault" in log[-1]


def test_nor_when_gdb_detaches(live):
    log = live.batch(program("call_fault"), "run", "detach", "shell sleep 0.3")
    assert "has been killed. Its GPU had a fault" in log["detach"]
    assert "cudaSuccess" not in log
    assert_nothing_left(live)


def test_nor_when_the_command_has_attached_to_one_that_waits(gpu):
    gpu.env["CUDA_DEVICE_WAITS_ON_EXCEPTION"] = "1"
    with gpu.start(program("call_fault"), stderr=subprocess.STDOUT) as job:
        try:
            assert any("attach a debugger" in line for line in job.stdout)
            done = cudaext(gpu, "attach", job.pid)
            assert done.returncode == 3 and "The process is ended" in done.stdout
            assert "cudaSuccess" not in job.communicate(timeout=5)[0]
        finally:
            job.kill()


@pytest.mark.parametrize("frozen", [False, True], ids=["driver", "engine"])
@pytest.mark.parametrize(
    ("place", "ending"),
    [("saxpy.cu:31", "y[5]=39828 err=0"), ("saxpy", "terminated with signal SIGKILL")],
    ids=["on the host", "at a GPU breakpoint"],
)
def test_after_a_stall_the_next_run_works(start_fake, frozen, place, ending):
    debugger = start_fake(slow="resumeDevice:60000")
    debugger.env["FAKE_CUDA_SLOW_IF"] = "slow"
    stall = KILL_ENGINE.replace(", 9)", ", 19)") if frozen else "shell touch slow"
    log = debugger.batch(
        program("saxpy"), "set cuda driver-timeout 1", f"tbreak {place}", "run", stall, "continue",
        "continue", "tbreak weigh", "run",
    )  # fmt: skip
    assert re.search("GPU debugging has ended for this run: .*not answer", log["continue"])
    assert ending in log
    assert "[CUDA kernel saxpy" in log[-1]


def test_nvidias_libraries_are_never_in_gdb(live):
    maps = "python print(open('/proc/self/maps').read())"
    log = live.batch(program("saxpy"), "tbreak saxpy", "run", "cuda doctor", maps)
    assert re.search(r"ok +libcudadebugger +/", log["cuda doctor"])
    # gdb itself maps parts of the program's libraries, as data, to read their symbols.
    code = re.findall(r" r-xp .*", log[maps])
    assert any("libc.so" in it for it in code) and not any("libcuda" in it for it in code)


def test_the_driver_is_the_one_that_the_program_sees(fake):
    """The program has a mount namespace of its own, where alone its libraries are."""
    (inside := fake.folder / "inside").mkdir()
    if subprocess.run(["unshare", "-m", "mount", "-t", "tmpfs", "none", inside]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    script = 'mount -t tmpfs none "$1" && cp "$2"/lib* "$1" && LD_LIBRARY_PATH=$1 exec "$0" done'
    line = ["unshare", "-m", "sh", "-c", script, program("job"), inside, BUILD / "fake"]
    with fake.job(*line) as job:
        log = fake.batch(None, f"attach {job.pid}", "cuda break tick", "continue", "cuda doctor")
    assert "[CUDA kernel tick" in log
    assert f"{inside}/libcuda.so.1" in log["cuda doctor"]


def test_the_trace_has_packets_driver_calls_and_states(live):
    commands = [
        "set cuda debug-file 'my trace'",
        "set debug cuda on",
        "tbreak saxpy",
        "run",
        "next",
    ]
    live.batch(program("saxpy"), *commands, "set debug cuda off", "continue")
    text = (live.folder / "my trace").read_text()
    assert all(re.match(r"\d+\.\d{6} \d+ \S+ ", line) for line in text.splitlines())
    for words in ("versions gdb", "packet> vCont;r", "driver> setBreakpoint", "step when stopped"):
        assert words in text
    assert "finalize" not in text.partition("step when")[2]
    assert cudaext(live, "--debug", "run", "--", program("saxpy")).returncode == 0
    (file,) = live.folder.glob("cudaext-debug-*.log")
    assert "driver> initialize" in file.read_text()
