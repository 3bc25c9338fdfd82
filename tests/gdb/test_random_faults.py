"""Seeded kernels with one guilty thread each. A verdict may be vague, but never wrong."""

import collections
import re

import pytest

from harness import DEBUG, LINES, program
from random_faults import VARIED, random_faults

builds = pytest.mark.parametrize("flags", [LINES, DEBUG], ids=["optimised", "debug"])


def judge(debugger, flags, source, guilty, before=lambda _: []):
    (debugger.folder / "random.cu").write_text(source)
    commands = [it for n in range(len(guilty)) for it in (*before(n), f"run {n}")]
    log = debugger.batch(program(debugger.folder / "random.cu", flags), *commands, timeout=300)
    verdicts = collections.Counter()
    for n, thread in enumerate(guilty):
        fault = rf"GPU fault: (?:Illegal address|Assertion failed) in kernel k{n}, (.*)"
        verdict = re.search(fault, log[f"run {n}"])[1]
        if "already exited" in verdict:
            verdicts["exited"] += 1
            continue
        how, named = re.fullmatch(r"block \(0,0,0\) (.*)thread \((\d+),0,0\)", verdict).groups()
        verdicts[how or "certain"] += 1
        assert int(named) // 32 == thread // 32 if "warp" in how else int(named) == thread, n
    print(f"verdicts: {dict(verdicts)}")
    assert verdicts["certain"] >= len(guilty) // 5
    return verdicts


@builds
def test_loads_and_stores(gpu, flags):
    judge(gpu, flags, *random_faults(40))


@pytest.mark.once
@builds
def test_with_precise_faults_each_is_certain(live, flags):
    verdicts = judge(live, flags, *random_faults(40), lambda _: ["set cuda precise-faults on"])
    assert verdicts == {"certain": 40}


@builds
def test_atomics_vectors_recursion_and_asserts(gpu, flags):
    judge(gpu, flags, *random_faults(12, VARIED, seed=len(flags[0])))


@pytest.mark.once
@builds
def test_the_same_while_the_driver_fails_reads(fake, flags):
    def flaky(n):
        return [f"python import os; os.environ['FAKE_CUDA_FLAKY'] = '{n}'"]

    judge(fake, flags, *random_faults(100, VARIED, seed=len(flags[0])), flaky)
