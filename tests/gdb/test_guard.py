"""`cudaext guard` at a GPU fault or a stall."""

import os
import re
import sys
import time

import pytest
from test_faults import check_hang

from cudaext.batch import processes
from gathering import job, use_dump
from harness import DEBUG, PROGRAMS, PYTHONS, cudaext, program, reported

LOOK_ALIKES = """
    def step(bad):
        gather(n=100)
        gather(bad=bad)
        gather()
        wait()
    start()
    for number in range(20):
        step(number == 11)
    print("carried on")
    """


def guard(debugger, *arguments, code=3):
    done, report = reported(debugger, "guard", *arguments)
    assert done.returncode == code
    assert not list((debugger.folder / "tmp").glob("cudaext*"))
    return done, report


def lines(frames, file="job.py"):
    return [it["line"] for it in frames if it["file"].endswith(file)]


@pytest.mark.parametrize("python", PYTHONS)
def test_the_python_line_among_look_alikes(live, python):
    done, report = guard(live, "--", python, job(live, LOOK_ALIKES, "jöb 🙂.py"))
    assert "carried on" not in done.stdout
    lead = done.stderr.split("GPU fault: Illegal address in kernel gather")[1].splitlines()[1:3]
    assert lead == [f"  launched from step at {live.folder}/jöb 🙂.py:4", "      gather(bad=bad)"]
    assert report["launches"]["evidence"] == "parameters"
    assert lines(report["fault"]["launch_site"], "🙂.py") == [4, 9]
    assert report["fault"]["launch_site"][0]["function"] == "gather"


def test_launches_that_nothing_tells_apart_are_all_listed(fake):
    script = job(
        fake,
        """
        def work(stream):
            gather(bad=True, stream=stream)
            gather(bad=True, stream=stream)
        start()
        capture(work)()
        wait()
        """,
    )
    done, report = guard(fake, "--", sys.executable, script)
    assert "Several launches have its kernel, shape and parameters" in done.stderr
    assert [lines(it["frames"]) for it in report["launches"]["sites"]] == [[4, 6], [3, 6]]
    assert report["fault"]["launch_site"] == []


def test_a_launch_whose_parameters_differ_is_only_a_guess(fake):
    script = job(fake, "\nstart()\ngather(bad=True, n=127)\nwait()")
    done, report = guard(fake, "--", sys.executable, script)
    assert "No recorded launch is known to be its own" in done.stderr
    assert report["fault"]["launch_site"] == []


def test_a_fault_in_a_replayed_graph(live):
    script = job(
        live,
        """
        def work(stream):
            gather(stream=stream)
            gather(bad=True, stream=stream)
        start()
        replay = capture(work)
        for _ in range(5000): gather(n=0)
        wait()
        replay()
        wait()
        """,
    )
    done, report = guard(live, "--", sys.executable, script)
    (site,) = report["launches"]["sites"]
    assert (site["kind"], lines(site["frames"]), *map(lines, site["replays"])) == (
        "capture",
        [4, 6],
        [9],
    )
    assert "captured in a graph from work at" in done.stderr and "and replayed from" in done.stderr


@pytest.mark.parametrize("python", PYTHONS)
def test_a_thread_that_works_for_backward_has_the_waiting_threads_line(live, python):
    script = job(
        live,
        """
        from gathers import _engine_run_backward as backward
        start()
        gather()
        backward()
        backward(bad=True)
        wait()
        """,
    )
    (site,) = guard(live, "--", python, script)[1]["launches"]["sites"]
    assert (site["kind"], lines(site["frames"])) == ("backward", [6])


def test_a_launcher_cannot_kill_the_other_ranks_before_their_snapshots(live):
    script = job(
        live,
        """
        import multiprocessing.connection
        def work(rank):
            os.environ["RANK"] = str(rank)
            start()
            gather()
            wait()
            ready.wait()
            time.sleep(0.3 if rank == 1 else 60)
            gather(bad=True)
            wait()
        ready = multiprocessing.Barrier(3)
        workers = [multiprocessing.Process(target=work, args=[rank]) for rank in range(3)]
        for worker in workers: worker.start()
        multiprocessing.connection.wait([worker.sentinel for worker in workers])
        for worker in workers: worker.kill()
        """,
    )
    done, merged = guard(live, "--", "sh", "-c", '"$@"; true', "sh", sys.executable, script)
    faulted, *others = merged["groups"]
    assert [it["rank"] for it in faulted["members"]] == [1]
    assert lines(faulted["report"]["fault"]["launch_site"])[0] == 10
    waiting = next(it for it in others if it["members"][0]["rank"] == 0)
    assert [it["rank"] for it in waiting["members"]] == [0, 2]
    assert lines(waiting["report"]["host_threads"][0]["python"])[0] == 9
    assert re.search(r"rank 1: GPU fault, Illegal address in \w+ at .*, launched from", done.stderr)
    pids = [it["pid"] for group in merged["groups"] for it in group["members"]]
    assert not any(map(processes.find, pids))


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_a_native_program(live, level):
    use_dump(live)
    report = guard(live, "--", program("inline_fault", ("-g", level, "-lineinfo")))[1]
    (site,) = report["launches"]["sites"]
    assert (site["frames"][0]["function"][:4], site["frames"][0]["line"]) == ("main", 24)
    assert site["kernel"] == "gather" and report["fault"]["frames"][0]["line"] == 4


@pytest.mark.parametrize("ending", ["", "os._exit(0)", "cuda.cuDevicePrimaryCtxReset_v2(0)"])
@pytest.mark.parametrize("busy", ["0", "1000"], ids=["alone", "held up"])
def test_a_fault_that_comes_after_a_good_wait_is_not_lost_at_the_end(fake, ending, busy):
    fake.env["FAKE_CUDA_DUMP_LATE"] = busy
    text = f"\nstart()\ncall_back()\ngather(bad=True)\nprint(wait(), flush=True)\n{ending}"
    script = job(fake, text)
    done, report = guard(fake, "--", sys.executable, script)
    assert done.stdout == "0\n" and report["fault"]["kernel"] == "gather"


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("sys.exit(7)", 1)])
def test_a_hold_that_runs_out_is_told(fake, ending, code):
    fake.env["FAKE_CUDA_DUMP_LATE"] = "60000"
    script = job(fake, f"\nimport sys\nstart()\ngather(bad=True)\nwait()\n{ending}")
    done, report = guard(fake, "--", sys.executable, script, code=code)
    (note,) = report["notes"]
    assert f"in process {report['pid']}," in note and "may have been lost" in note
    assert done.stderr.count(note) == 1


def check_prompt_reset(debugger, text):
    """A reset of the device after `text` does not wait for the longest hold."""
    text += """
        began = time.monotonic()
        cuda.cuDevicePrimaryCtxReset_v2(0)
        print(time.monotonic() - began)
        """
    done = cudaext(debugger, "guard", "--", sys.executable, job(debugger, text))
    assert done.returncode == 0 and float(done.stdout) < 8 and "still busy" not in done.stderr


def test_a_healthy_process_is_held_only_briefly(live):
    text = """
        import ctypes, select, threading, time
        def handle_events():
            ctypes.CDLL(None).prctl(15, b"cuda-EvtHandlr")
            select.poll().poll()
        threading.Thread(target=handle_events, daemon=True).start()
        start()
        gather()
        call_back()
        wait()
        """
    check_prompt_reset(live, text)


def test_the_event_thread_does_not_wait_for_itself(fake):
    text = """
        import ctypes, time
        start()
        gather()
        ctypes.CDLL(None).prctl(15, b"cuda-EvtHandlr")
        """
    check_prompt_reset(fake, text)


def test_a_kept_dump_opens_later(live):
    guard(live, "--dump", "kept-%r.dump", "--", sys.executable, job(live, LOOK_ALIKES))
    assert "in kernel gather" in cudaext(live, "report", "kept-none.dump").stdout
    again = cudaext(live, "guard", "--dump", "kept-%r.dump", "--", "true")
    assert again.returncode == 2 and "would overwrite" in again.stderr


def test_a_dump_that_cannot_be_read_is_still_a_fault(fake):
    script = job(fake, LOOK_ALIKES)
    (fake.folder / "canned").write_bytes(b"\x7fELF, cut short")
    done, report = guard(fake, "--", sys.executable, script)
    assert report["outcome"] == "gpu-fault" and "could not be read" in done.stderr


def test_with_faults_passed_the_program_has_its_error(live):
    script = job(live, "\nstart()\ngather()\nwait()\ngather()\ngather(bad=True)\nprint(wait())")
    done, report = guard(live, "--faults", "pass", "--", sys.executable, script)
    assert done.stdout == "700\n" and "Launches since the last good synchronisation" in done.stderr
    assert [lines(it["frames"]) for it in report["launches"]["sites"]] == [[6], [5]]


def test_a_stall_is_reported_with_the_gpus_threads(live):
    done, report = guard(live, "--stall", 2, "--", program("hang"), 80, code=4)
    assert "has waited for the GPU for 2 s with no progress" in done.stderr
    check_hang(report)
    assert report["launches"]["sites"][0]["frames"][0]["function"].startswith("main")


def test_a_kernel_that_hangs_while_the_host_sleeps(live):
    source = (
        (PROGRAMS / "hang.cu")
        .read_text()
        .replace("cudaDeviceSynchronize()", "cudaError_t(sleep(60))")
    )
    (live.folder / "hang.cu").write_text(source)
    binary = program(live.folder / "hang.cu", (*DEBUG, "-include", "unistd.h"))
    report = guard(live, "--stall", 2, "--", binary, 60, code=4)[1]
    assert report["kernels"][0]["name"] == "exchange"


def test_long_work_on_the_host_is_no_stall(live):
    script = job(live, "\nstart()\ngather()\nwait()\ngather()\ntime.sleep(5)\nwait()")
    assert guard(live, "--stall", 3, "--", sys.executable, script, code=0)[0].stderr == ""


def test_launchers_go_on_if_guard_is_killed_during_its_report(fake):
    def rings():
        return (fake.folder / "rings").read_text().strip()

    slow = fake.folder / "slow-gdb"
    slow.write_text("#!/bin/sh\nkill -9 $GUARD\n")
    slow.chmod(0o755)
    line = [
        "--gdb",
        slow,
        "--",
        "sh",
        "-c",
        'echo $CUDAEXT_RECORD >rings; "$@"; touch ended',
        "sh",
        sys.executable,
        job(fake, LOOK_ALIKES),
    ]
    fake.env["LAUNCH"] = 'GUARD=$$ exec "$@" >/dev/null 2>&1'
    done = cudaext(fake, "guard", *line, launcher=["sh", "-c", 'eval "$LAUNCH"', "sh"])
    assert done.returncode == -9
    deadline = time.monotonic() + 30
    while not (fake.folder / "ended").exists() or os.path.exists(rings()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("waiting", ["threading.Event().wait()", "wait()"], ids=["lock", "call"])
def test_the_drivers_deadlock_under_a_profiler_ends_the_job(fake, waiting):
    """Its signs are made up: CUPTI, the event thread at a lock, and a program that waits."""
    text = f"""
        import ctypes, shutil, threading
        def handle_events():
            ctypes.CDLL(None).prctl(15, b"cuda-EvtHandlr")
            threading.Event().wait()
        ctypes.CDLL(shutil.copy(os.environ["GATHERS_HELPER"], "./libcupti.so"))
        threading.Thread(target=handle_events).start()
        start()
        spin({str(program("hang", (*DEBUG, "-cubin")))!r}, 60)
        {waiting}
        """
    done, report = guard(fake, "--", sys.executable, job(fake, text))
    assert "very likely faulted" in done.stderr
    assert [lines(it["frames"]) for it in report["launches"]["sites"]] == [[9]]
