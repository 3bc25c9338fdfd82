"""`cudaext run` on a job of many processes."""

import os
import signal
import sys
import time

import pytest

from gathering import job, use_dump
from harness import LINES, PROGRAMS, TIMEOUT, program, reported

START = """import ctypes, os, subprocess, sys, time
driver = ctypes.CDLL('libcuda.so.1')
def fork(*line):
    return os.fork() or os.execv(line[0], line)
"""
WORKER = "os.environ['RANK'] = '5'; fork(*sys.argv[1:]); os.wait(); time.sleep(0.1)"
SPAWNER = "subprocess.run(sys.argv[1:], env={**os.environ, 'RANK': '5'})"


def python(code, *arguments):
    return [sys.executable, "-c", START + code, *arguments]


def run(debugger, *line, options=()):
    return reported(debugger, "run", *options, *line)


@pytest.mark.parametrize("start", [WORKER, SPAWNER], ids=["fork", "subprocess"])
def test_a_workers_fault_is_the_jobs(live, start):
    use_dump(live)
    faulty = str(program("inline_fault", LINES))
    done, report = run(live, *python(start, faulty))
    assert done.returncode == 3 and not list((live.folder / "tmp").iterdir())
    assert (report["program"], report["rank"], report["fault"]["thread"]) == (faulty, 5, [13, 0, 0])
    assert f"{faulty}, pid {report['pid']}" in done.stderr


def test_a_fork_that_does_not_exec(live):
    text = "\nif not os.fork():\n start(); gather(bad=True); wait()\ntime.sleep(60)"
    done, report = run(live, sys.executable, job(live, text))
    assert done.returncode == 3 and "launched from <module> at " in done.stderr
    assert report["fault"]["kernel"] == "gather"


def test_the_programs_own_fault_is_gdbs_and_has_its_python_line(live):
    text = "\nstart()\ngather()\ngather(bad=True)\nwait()"
    done, report = run(live, sys.executable, job(live, text))
    assert (done.returncode, report["source"]) == (3, "live")
    assert "job.py:4\n      gather(bad=True)" in done.stderr


def test_a_fault_that_is_found_as_a_worker_exits(gpu):
    done, report = run(gpu, *python(WORKER, program("late_fault", LINES)))
    assert (done.returncode, report["fault"]["kernel"]) == (3, "scatter")


def test_workers_that_do_well(live):
    done, report = run(live, program("workers"))
    assert (done.stderr, done.returncode, report["outcome"]) == ("", 0, "clean")
    assert sorted(done.stdout.splitlines()) == ["rank 1: 103", "rank 2: 203"]


def test_a_timeout_reports_on_the_worker_that_has_a_kernel_running(live):
    done, report = run(
        live, "--timeout", 8 if live.fake else 4, *python(WORKER, program("hang"), 60)
    )
    assert (done.returncode, report["kernels"][0]["name"]) == (4, "exchange")


def test_a_worker_that_outlives_the_program_goes_on_with_its_gpu(live):
    code = """out = os.open('out', os.O_WRONLY | os.O_CREAT)
os.dup2(out, 1), os.dup2(out, 2)
open('pid', 'w').write(str(fork(*sys.argv[1:])))
while not os.path.getsize('out'): time.sleep(0.01)"""
    done, _ = run(live, *python(code, program("job"), "done"))
    try:
        assert (done.returncode, done.stderr) == (0, "")
        (live.folder / "done").touch()
        deadline = time.monotonic() + TIMEOUT
        while (live.folder / "out").read_text() != "ready\nright\n":
            assert time.monotonic() < deadline
            time.sleep(0.05)
    except BaseException:
        os.kill(int((live.folder / "pid").read_text()), signal.SIGKILL)
        raise


def test_alone_leaves_a_childs_fault_to_the_child(live):
    done, _ = run(live, *python(SPAWNER, program("inline_fault", LINES)), options=["--alone"])
    assert done.returncode == 0 and "IllegalAddress" in done.stdout


def test_a_child_that_cannot_be_watched_is_said_to_be(fake):
    (folder := fake.folder / "100%").mkdir()
    fake.env["TMPDIR"] = str(folder)
    child = "import ctypes, time; ctypes.CDLL('libcuda.so.1').cuInit(0); time.sleep(3)"
    done, report = run(fake, *python(SPAWNER, sys.executable, "-c", child))
    assert (done.returncode, done.stderr) == (0, f"cudaext: {report['notes'][0]}\n")
    assert "used CUDA unwatched: there is no usable folder" in done.stderr


def test_children_end_as_they_would_have(live):
    code = """import multiprocessing
ways = ['exit 7', *(f'kill -{name} $$' for name in ('SEGV', 'TERM', 'INT', 'KILL', 'TRAP'))]
pids = [fork('/bin/sh', '-c', way) for way in ways]
print(*(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids))
with multiprocessing.get_context('fork').Pool(3) as pool:
    print(*pool.map(abs, [-1, -2]))
    pool.close(), pool.join()
sys.exit(9)"""
    done, report = run(live, *python(code))
    assert done.stdout == "7 -11 -15 -2 -9 -5\n1 2\n"
    assert (done.returncode, report["exit_code"], report["signal"]) == (1, 9, None)


def test_pytorchs_forked_workers(gpu):
    pytest.importorskip("torch")
    done, report = run(gpu, sys.executable, PROGRAMS / "forked.py")
    assert (done.returncode, report["fault"]["name"]) == (3, "Assertion failed")
    assert "forked.py:12\n" in done.stderr
