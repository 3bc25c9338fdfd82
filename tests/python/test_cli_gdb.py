"""`cudaext run` and `attach` on programs without CUDA, with a real gdb and with broken ones."""

import gzip
import json
import lzma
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
from cudaext.batch import processes
from cudaext.report import RANK_VARIABLES, load
from harness import dump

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

static pthread_barrier_t together;
static void *crash_together(void *unused) { pthread_barrier_wait(&together); crash(); }

static void stampede(void) {
  pthread_t thread;
  pthread_barrier_init(&together, 0, 20);
  for (int i = 0; i < 19; ++i) pthread_create(&thread, 0, crash_together, 0);
  crash_together(0);
}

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
  if (!strcmp(argv[1], "stampede")) stampede();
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


@pytest.mark.parametrize("alone", [[], ["--alone"]], ids=["whole job", "alone"])
def test_environment_is_unchanged_but_for_the_recorders(alone):
    environment = {**os.environ, "SHELL": "/no/shell", "odd name%%": "a\nb"}
    done = command("run", *alone, "--", "env", "-0", env=environment)
    seen = dict(os.fsdecode(entry).split("=", 1) for entry in done.stdout.split(b"\0")[:-1])
    ours = ("CUDA_",) if alone else ("CUDA_", "CUDAEXT_", "LD_PRELOAD", "ASAN_OPTIONS")
    added = {name for name in seen.keys() - environment.keys() if name.startswith(ours)}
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
    Path("dump").write_bytes(gzip.decompress(dump("hang").read_bytes()))
    gdb = script("gdb", "sleep 600")
    assert command("report", "--gdb", gdb, "--timeout", 0.3, "dump").returncode == 4


def test_cut_dump_is_refused_by_name():
    Path("cut.core").write_bytes(b"\x7fELF")
    done = command("report", "cut.core")
    assert done.returncode == 2
    assert done.stderr.count(b"cut.core") == 1


def test_gdbinit_line_loads_the_plugin():
    Path("init").write_bytes(command("gdbinit").stdout)
    check = "python import cudaext_gdb.frontends.batch"
    gdb = [os.environ.get("GDB", "gdb"), "-nx", "-batch", "-x", "init", "-ex", check]
    subprocess.run(gdb, check=True, timeout=PATIENCE)


def test_threads_that_crash_together_keep_their_report(program):
    for _ in range(6):
        assert command("run", "--json", "r.json", "--", program, "stampede").returncode == 1
        assert load("r.json")["signal"] == "SIGSEGV"
        assert "crash" in functions(load("r.json"))


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "job.log"])
def test_json_on_standard_output_is_added_to_the_log(name):
    Path("job.log").write_text("earlier\n")
    with open("job.log", "a") as log:
        subprocess.run([*CUDAEXT, "run", "--json", name, "echo", "mine"], stdout=log, check=True)
    earlier, mine, report = Path("job.log").read_text().splitlines()
    assert (earlier, mine, json.loads(report)["outcome"]) == ("earlier", "mine", "clean")


def test_a_job_that_cleans_tmpdir_keeps_its_report(program):
    done = command("run", "--", "sh", "-c", 'rm -rf "$TMPDIR"/*; exec "$0" crash', program)
    assert (done.returncode, b"crash at" in done.stderr) == (1, True)


def test_a_tmpdir_that_cannot_be_used_is_passed_over(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/proc")  # It has no room.
    assert command("report", dump("call_fault")).returncode == 3


def test_a_full_stderr_does_not_change_the_exit_code():
    with open("/dev/full", "w") as full:
        line = [*CUDAEXT, "run", "--timeout", "1", "--", "sleep", "60"]
        assert subprocess.run(line, stderr=full, timeout=PATIENCE).returncode == 4
        line = [*CUDAEXT, "report", dump("call_fault")]
        assert subprocess.run(line, stdout=full, stderr=full, timeout=PATIENCE).returncode == 3


@pytest.mark.parametrize("name", ["SIGQUIT", "SIGXCPU", "SIGALRM"])
def test_any_ending_signal_leaves_a_report_and_nothing_else(program, start, name):
    child = start(*CUDAEXT, "run", "--json", "r.json", "--", program, "serve")
    pid = read_line(child)
    child.send_signal(signal.Signals[name])
    assert child.wait(PATIENCE) == 128 + signal.Signals[name]
    assert (load("r.json")["signal"], "serve" in functions(load("r.json"))) == (name, True)
    assert gone(pid)


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_dump_comes_through_standard_input(name):
    packed = lzma.compress(gzip.decompress(dump("call_fault").read_bytes()), preset=0)
    done = command("report", name, input=packed)
    assert (done.returncode, b"thread (9,0,0)" in done.stdout) == (3, True)


def test_open_mpi_may_kill_the_other_ranks_as_soon_as_one_fails(program, start, tmp_path):
    def rank(number, mode):
        job = {"PMIX_NAMESPACE": "j@1", "OMPI_COMM_WORLD_SIZE": "2", "TMPDIR": str(tmp_path)}
        env = {**os.environ, **job, "OMPI_COMM_WORLD_RANK": str(number)}
        return start(*CUDAEXT, "run", "--", program, mode, env=env)

    healthy = rank(0, "serve")
    read_line(healthy)
    assert rank(1, "crash").wait(PATIENCE) == 1
    assert answers(healthy)
    healthy.kill()
    assert "serve" in functions(load("cudaext-rank0.json"))
    assert not list(Path().glob(".cudaext-*"))
