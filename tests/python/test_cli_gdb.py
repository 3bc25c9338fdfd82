"""`cudaext run` and `attach` on programs without CUDA, with a real gdb and with broken ones."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cudaext
from cudaext import processes
from cudaext.report import RANK_VARIABLES, load

CUDAEXT = [sys.executable, "-m", "cudaext"]
PATIENCE = 60

SOURCE = r"""
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile int caught;
static void count(int number) { ++caught; }
static void *idle(void *unused) { for (;;) pause(); }
static void crash(void) { *(volatile int *)0 = 1; }

static void serve(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_t thread;
  pthread_create(&thread, 0, idle, 0);
  printf("%d\n", getpid());
  fflush(stdout);
  for (int c; (c = getchar()) != EOF; fflush(stdout)) putchar(c);
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "crash")) crash();
  if (!strcmp(argv[1], "raise")) raise(atoi(argv[2]));
  if (!strcmp(argv[1], "catch")) {
    for (int i = 2; i < argc; ++i) { signal(atoi(argv[i]), count); raise(atoi(argv[i])); }
    printf("%d\n", caught);
  }
  if (!strcmp(argv[1], "deaf")) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, 0);
    serve();
  }
  if (!strcmp(argv[1], "serve")) serve();
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "program"
    path.with_suffix(".c").write_text(SOURCE)
    subprocess.run(["cc", "-g", "-pthread", "-o", path, path.with_suffix(".c")], check=True)
    return str(path)


@pytest.fixture(autouse=True)
def workplace(tmp_path, tmp_path_factory, monkeypatch):
    """Run in an empty directory, and check that no temporary file is left."""
    temporary = tmp_path_factory.mktemp("t")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("PYTHONPATH", str(Path(cudaext.__file__).parent.parent), prepend=":")
    for name in RANK_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    yield
    assert not list(temporary.iterdir())


@pytest.fixture
def start():
    started = []

    def start(*command, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, **{**pipes, **options}))
        return started[-1]

    yield start
    for child in started:
        with child:
            child.kill()


def command(*arguments, **options):
    return subprocess.run(
        [*CUDAEXT, *map(str, arguments)], capture_output=True, timeout=PATIENCE, **options
    )


def script(name, body):
    path = Path(name).absolute()
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def read_line(child):
    assert select.select([child.stdout], [], [], PATIENCE)[0]
    return child.stdout.readline()


def answers(child):
    child.stdin.write(b"ping\n")
    child.stdin.flush()
    return read_line(child) == b"ping\n"


def gone(pid):
    process = processes.find(int(pid))
    return process is None or not process.alive()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def functions(report):
    return [frame["function"] for group in report["host_threads"] for frame in group["frames"]]


def test_streams_pass_through_and_gdb_stays_out_of_them():
    done = command("run", "--", "sh", "-c", "cat; printf err >&2", input=b"in\0\xff")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"in\0\xff", b"err")
    assert not os.listdir()


def test_arguments_are_not_expanded():
    arguments = ["", "a b", "$HOME", "*", "`id`", "'\"\\", "x\ny", ">f", "--", "--json", "\udcff"]
    done = command("run", "--", "printf", "%s\\0", *arguments)
    assert done.stdout.split(b"\0")[:-1] == [os.fsencode(argument) for argument in arguments]


def test_program_may_have_any_name():
    path = shutil.copy(shutil.which("true"), "./a `b` $c 'd\n#e")
    assert command("run", "--", path).returncode == 0


def test_script_runs_under_its_interpreter():
    done = command("run", script("job", 'exec echo "$1"'), "--timeout")
    assert (done.returncode, done.stdout) == (0, b"--timeout\n")


def test_environment_is_unchanged():
    environment = {**os.environ, "SHELL": "/no/shell", "odd name%%": "a\nb"}
    done = command("run", "--", "env", "-0", env=environment)
    seen = dict(os.fsdecode(entry).split("=", 1) for entry in done.stdout.split(b"\0")[:-1])
    added = {name for name in seen.keys() - environment.keys() if name.startswith("CUDA_")}
    assert {name: seen[name] for name in seen.keys() - added} == environment


def test_descriptors_are_those_of_a_plain_run():
    with open("extra", "w") as extra:
        listing = ["ls", "/proc/self/fd"]
        plain = subprocess.run(listing, capture_output=True, pass_fds=[extra.fileno()])
        assert command("run", *listing, pass_fds=[extra.fileno()]).stdout == plain.stdout


def test_program_can_read_the_terminal(start):
    outside, inside = pty.openpty()
    child = start("setsid", "-c", *CUDAEXT, "run", "head", "-n1", stdin=inside)
    os.write(outside, b"typed\n")
    assert read_line(child) == b"typed\n"
    assert child.wait(PATIENCE) == 0
    os.close(outside)
    os.close(inside)


def test_exit_code_is_a_program_failure():
    done = command("run", "--json", "r.json", "--", "sh", "-c", "exit 3")
    report = load("r.json")
    assert (done.returncode, report["outcome"], report["exit_code"]) == (1, "program-failure", 3)
    assert b"exited with code 3" in done.stderr


def test_crash_is_reported_with_its_stack(program):
    done = command("run", "--json", "r.json", "--", program, "crash")
    report = load("r.json")
    assert (done.returncode, report["signal"]) == (1, "SIGSEGV")
    assert functions(report)[:2] == ["crash", "main"]
    assert b"crash at" in done.stderr


@pytest.mark.parametrize("name", ["SIGINT", "SIGTRAP", "SIGTERM", "SIGUSR1", "SIGPIPE", "SIGKILL"])
def test_unhandled_signal_kills_the_program(program, name):
    done = command("run", "--json", "r.json", "--", program, "raise", int(signal.Signals[name]))
    assert (done.returncode, load("r.json")["signal"]) == (1, name)


def test_handled_signals_are_passed_on(program):
    names = ["SIGUSR1", "SIGPIPE", "SIGSEGV", "SIGINT", "SIGTERM", "SIGTRAP", "SIGRTMIN"]
    done = command("run", "--", program, "catch", *(int(signal.Signals[name]) for name in names))
    assert (done.returncode, done.stdout, done.stderr) == (0, b"7\n", b"")


def test_timeout_reports_on_a_program_that_blocks_every_signal(program, start):
    child = start(*CUDAEXT, "run", "--timeout", "4", "--json", "r.json", program, "deaf")
    pid = int(read_line(child))
    assert child.wait(PATIENCE) == 4
    report = load("r.json")
    assert (report["outcome"], report["pid"]) == ("timeout", pid)
    assert "serve" in functions(report)
    assert gone(pid)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_launchers_signal_leaves_a_snapshot_for_the_rank(program, start, monkeypatch, send, number):
    monkeypatch.setenv("RANK", "7")
    child = start(*CUDAEXT, "run", "--", program, "serve", start_new_session=True)
    pid = int(read_line(child))
    send(child.pid, number)
    assert child.wait(PATIENCE) == 128 + number
    report = load("cudaext-rank7.json")
    assert (report["outcome"], report["signal"], report["rank"]) == ("snapshot", number.name, 7)
    assert "serve" in functions(report)
    assert gone(pid)


def test_programs_children_end_with_it(start):
    child = start(*CUDAEXT, "run", "sh", "-c", "setsid sleep 600 & echo $!; wait")
    pid = read_line(child)
    child.terminate()
    child.wait(PATIENCE)
    assert gone(pid)


def test_program_does_not_outlive_a_killed_command(program, start, tmp_path):
    child = start(*CUDAEXT, "run", program, "deaf", env={**os.environ, "TMPDIR": str(tmp_path)})
    pid = read_line(child)
    child.kill()
    wait_until(lambda: gone(pid))


def test_attach_reports_and_leaves_the_process_running(program, start):
    children = [start(program, "serve", env={**os.environ, "RANK": rank}) for rank in "01"]
    pids = [int(read_line(child)) for child in children]
    done = command("attach", "--json", "%r-%p.json", *pids)
    assert done.returncode == 0, done.stdout
    assert b"2 reports" in done.stdout
    assert "serve" in functions(load(f"1-{pids[1]}.json"))
    assert all(map(answers, children))


def test_attach_that_gives_up_leaves_the_process_running(program, start):
    child = start(program, "serve")
    pid = int(read_line(child))
    gdb = script("gdb", f"trap '' TERM; kill -STOP {pid}; sleep 600")
    assert command("attach", "--gdb", gdb, "--timeout", 1, "--grace", 0.2, pid).returncode == 4
    assert answers(child)


def test_attach_survives_the_death_of_an_attached_gdb(program, start):
    child = start(program, "serve")
    pid = int(read_line(child))
    die = "python import os; os.kill(os.getpid(), 9)"
    gdb = script("gdb", f"exec \"${{GDB:-gdb}}\" -nx -batch -p {pid} -ex '{die}'")
    assert command("attach", "--gdb", gdb, pid).returncode == 5
    assert answers(child)


@pytest.mark.parametrize("limit", [["--timeout", 0.5, "--grace", 0.5], ["--grace", 0.3]])
def test_hanging_gdb_is_killed_with_its_children(limit):
    gdb = script("gdb", "trap '' TERM INT; sleep 600 & echo $$ $! >pids; wait")
    done = command("run", "--gdb", gdb, *limit, "--", "true")
    assert done.returncode == 5
    assert b"gdb did not" in done.stderr
    assert all(map(gone, Path("pids").read_text().split()))


def test_gdb_that_freezes_does_not_outlast_the_program(program, start):
    child = start(*CUDAEXT, "run", "--grace", "2", "--", program, "serve")
    target = processes.find(int(read_line(child)))
    gdb = processes.find(target.status().parent)
    gdb.send(signal.SIGSTOP)
    child.terminate()
    assert child.wait(PATIENCE) == 5
    assert not gdb.alive()
    assert not target.alive()


def test_crashing_gdb_is_a_debugger_failure_with_its_last_output():
    gdb = script("gdb", "echo 'internal-error: oops'; kill -KILL $$")
    done = command("run", "--gdb", gdb, "--json", "r.json", "--", "true")
    assert (done.returncode, done.stdout) == (5, b"")
    assert b"internal-error: oops" in done.stderr
    assert json.loads(Path("r.json").read_text())["outcome"] == "debugger-failure"


def test_missing_gdb_is_a_debugger_failure(monkeypatch):
    monkeypatch.setenv("GDB", "./absent")
    done = command("run", "--", "true")
    assert done.returncode == 5
    assert b'Cannot start "./absent"' in done.stderr


def test_dump_that_hangs_gdb_times_out():
    Path("dump").write_bytes(b"\x7fELF")
    gdb = script("gdb", "sleep 600")
    assert command("report", "--gdb", gdb, "--timeout", 0.3, "dump").returncode == 4


def test_cut_dump_is_refused_by_name():
    Path("cut.core").write_bytes(b"\x7fELF")
    done = command("report", "cut.core")
    assert done.returncode == 2
    assert done.stderr.count(b"cut.core") == 1


def test_gdbinit_line_loads_the_plugin():
    Path("init").write_bytes(command("gdbinit").stdout)
    check = "python import cudaext_gdb.batch"
    gdb = [os.environ.get("GDB", "gdb"), "-nx", "-batch", "-x", "init", "-ex", check]
    subprocess.run(gdb, check=True, timeout=PATIENCE)
