"""Seeded kernels with one broken barrier each. The root may be vague, but never wrong."""

import collections
import time

import pytest

from harness import DEBUG, LINES, TIMEOUT, program, reported
from random_barriers import random_barriers


def settled(debugger, binary, n, bug):
    """The kernel's report, once the warps before the broken link have left and the rest wait."""
    deadline, last = time.monotonic() + TIMEOUT / 2, None
    with debugger.job(binary, n, greeting="LAUNCHED") as process:
        while True:
            assert time.monotonic() < deadline, last
            done, report = reported(debugger, "attach", process.pid)
            assert done.returncode == 0
            for kernel in report["kernels"]:
                counts = collections.Counter()
                for group in kernel["groups"]:
                    counts[group["state"]] += group["threads"]
                still = counts["running"] == 32 * (bug.kind == "late") or counts == last
                if still and counts.total() == bug.threads:
                    return kernel
                last = counts


@pytest.mark.once
@pytest.mark.parametrize("flags", [LINES, DEBUG], ids=["optimised", "debug"])
def test_the_root_is_the_broken_link(live, flags):
    source, bugs = random_barriers(25, seed=len(flags[0]))
    (live.folder / "random.cu").write_text(source)
    binary = program(live.folder / "random.cu", flags)
    verdicts = collections.Counter()
    for n, bug in enumerate(bugs):
        barriers = settled(live, binary, n, bug)["barriers"]
        roots = [it for it in barriers if it["cause"] != "barriers"]
        right = [bug.facts.items() <= it.items() for it in roots]
        assert any(right) or not roots, (n, bug, roots)
        for is_right, root in zip(right, roots, strict=True):
            assert is_right or root["cause"] != "nobody", (n, bug, root)
        verdict = "alone" if right == [True] else "first" if right[:1] == [True] else "among"
        verdicts[verdict if roots else "absent"] += 1
    print(f"verdicts: {dict(verdicts)}")
    assert verdicts["alone"] >= len(bugs) // 2
