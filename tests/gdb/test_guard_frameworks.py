"""`cudaext guard` around PyTorch, Triton and CuPy, and at faults that the driver notices late."""

import collections
import importlib.util
import os
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_guard import guard, lines

from cudaext.batch.guard import deadlocks
from harness import LINES, PROGRAMS, Debugger, program
from random_indexing import random_indexing

START = """\
import os, time, torch
table, picks = torch.ones(50, device="cuda"), torch.tensor([3, 4, 5], device="cuda")\
"""


@pytest.fixture
def torch(gpu):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    return gpu


def script(debugger, text):
    """`text` starts at line 3."""
    (debugger.folder / "job.py").write_text(START + textwrap.dedent(text))
    return "job.py"


def first_report(document):
    return document["groups"][0]["report"] if "groups" in document else document


def each_alone(debugger, work, count):
    """Call `work` with a number and a folder of its own, several at a time."""

    def one(n):
        (folder := debugger.folder / str(n)).mkdir()
        return work(Debugger(folder, {**debugger.env, "TMPDIR": str(folder / "tmp")}), n)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(one, range(count)))


def test_forked_workers(torch):
    report = first_report(guard(torch, "--", sys.executable, PROGRAMS / "forked.py")[1])
    assert lines(report["fault"]["launch_site"], "forked.py")[0] == 12
    assert report["fault"]["name"] == "Assertion failed"


def test_a_triton_kernel(torch):
    fault = guard(torch, "--", sys.executable, PROGRAMS / "jit_triton.py", "fault")[1]["fault"]
    assert (fault["block"], fault["thread"]) == ([1, 0, 0], [72, 0, 0])
    assert lines(fault["frames"], "jit_triton.py")[0] == 11
    assert lines(fault["launch_site"], "jit_triton.py") == [25]


def test_a_cupy_kernel(gpu):
    pytest.importorskip("cupy")
    (gpu.folder / "job.py").write_text(
        "import cupy\n"
        "fetch = cupy.ElementwiseKernel('raw T a, int64 at', 'T b', 'b = *(&a[0] + at)', 'fetch')\n"
        "a, at = cupy.ones(64), cupy.arange(64)\n"
        "b = fetch(a, at)\n"
        "c = fetch(a, at << 34)\n"
        "print(c.get())\n"
    )
    assert lines(guard(gpu, "--", sys.executable, "job.py")[1]["fault"]["launch_site"]) == [5]


def test_backward_and_the_time_to_the_report(torch):
    job = script(
        torch,
        """
        table.requires_grad_().gather(0, picks).sum().backward()
        loss = table.gather(0, picks).sum()
        picks.data[1] = 61
        print(time.time(), flush=True)
        loss.backward()
        torch.cuda.synchronize()
        """,
    )
    done, report = guard(torch, "--", sys.executable, job)
    print(f"from the fault to the report: {time.time() - float(done.stdout.split()[0]):.1f} s")
    (site,) = report["launches"]["sites"]
    assert (site["kind"], lines(site["frames"])) == ("backward", [7])


def test_a_replayed_graph(torch):
    job = script(
        torch,
        """
        others, graph = picks.clone(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            first = table.gather(0, others)
            second = table.gather(0, picks)
        graph.replay()
        picks[1] = 61
        torch.cuda.synchronize()
        graph.replay()
        torch.cuda.synchronize()
        """,
    )
    (site,) = guard(torch, "--", sys.executable, job)[1]["launches"]["sites"]
    assert (lines(site["frames"]), *map(lines, site["replays"])) == ([6], [10])


def test_a_compiled_function(torch):
    job = script(
        torch,
        """
        pick = torch.compile(lambda at: table[at] * 2)
        good = pick(picks)
        bad = pick(picks + 57)
        torch.cuda.synchronize()
        """,
    )
    torch.env["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    done, document = guard(torch, "--", sys.executable, job)
    assert lines(first_report(document)["fault"]["launch_site"])[-1] == 5
    assert f" at {torch.folder}/job.py:" in done.stderr.split("launched from")[1].splitlines()[0]


def test_two_ranks_of_torchrun(torch):
    job = script(
        torch,
        """
        torch.distributed.init_process_group("gloo")
        table.gather(0, picks).sum().item()
        torch.distributed.barrier()
        table.gather(0, picks + 57 * int(os.environ["RANK"])).sum().item()
        time.sleep(30)
        """,
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node"]
    faulted, *others = guard(torch, "--", *torchrun, 2, job)[1]["groups"]
    assert [it["rank"] for it in faulted["members"]] == [1]
    assert lines(faulted["report"]["fault"]["launch_site"]) == [6]
    (waiting,) = (it["report"] for it in others if it["members"][0]["rank"] == 0)
    assert lines(waiting["host_threads"][0]["python"]) == [7]


@pytest.mark.parametrize(("shift", "code"), [(0, 0), (57, 3)], ids=["clean", "fault"])
def test_under_pytorchs_profiler(torch, shift, code):
    job = script(
        torch,
        f"""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            table.gather(0, picks + {shift}).sum().item()
        print(*(event.key for event in profile.key_averages()))
        """,
    )
    done, report = guard(torch, "--", sys.executable, job, code=code)
    if code:
        assert [4] in [lines(it["frames"]) for it in report["launches"]["sites"]]
    else:
        assert "gather" in done.stdout


@pytest.mark.once
def test_a_long_wait_under_the_profiler_is_no_deadlock(torch):
    waits = [
        "torch.cuda.synchronize()",
        "picks[0].item()",
        "table.copy_(torch.ones(50))",
        "for _ in range(5000): table.add_(1)",  # The queue fills.
        "del spare; torch.cuda.empty_cache()",
        "table.erfinv()",  # A module is loaded.
    ]

    def seconds(debugger, n):
        text = f"""
            spare = table.add_(1).repeat(1 << 18)
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
                began = time.monotonic()
                torch.cuda._sleep(26 * 10**9)
                {waits[n]}
                torch.cuda.synchronize()
            print(time.monotonic() - began)
            """
        done, _ = guard(debugger, "--", sys.executable, script(debugger, text), code=0)
        return float(done.stdout)

    assert min(each_alone(torch, seconds, len(waits))) > deadlocks.SECONDS + 1


@pytest.mark.once
@pytest.mark.parametrize("command", ["late_fault", "late_store 1 77"])
def test_a_late_store_is_caught_every_time(gpu, command):
    name, *arguments = command.split()
    binary = program(name, LINES)
    faults = each_alone(gpu, lambda it, _: guard(it, "--", binary, *arguments)[1]["fault"], 50)
    assert {(it["kernel"], it["frames"][0]["line"]) for it in faults} == {("scatter", 5)}


@pytest.mark.once
def test_seeded_programs_never_get_a_wrong_line(torch):
    def judge(debugger, seed):
        text, guilty = random_indexing(seed)
        (debugger.folder / "job.py").write_text(text)
        report = guard(debugger, "--", sys.executable, "job.py")[1]
        if named := lines(report["fault"]["launch_site"]):
            return "right" if named == [guilty] else f"wrong in {seed}"
        listed = [lines(it["frames"]) for it in report["launches"]["sites"]]
        return "listed" if [guilty] in listed else f"left out in {seed}"

    verdicts = collections.Counter(each_alone(torch, judge, 100))
    print(f"verdicts: {dict(verdicts)}")
    assert set(verdicts) <= {"right", "listed"} and verdicts["right"] >= 95
