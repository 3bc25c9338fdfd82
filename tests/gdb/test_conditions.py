"""Compiled conditions pick the same threads as gdb's own evaluation."""

import random
import re

import pytest

from harness import dump, program

#: A convenience variable cannot be compiled, so this leaves the condition to gdb.
BY_GDB = "$yes && ({})"


def conditions(seed, count, integers, reals):
    rng = random.Random(seed)

    def number(depth, leaves):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaves)
        left, right = number(depth - 1, leaves), number(depth - 1, leaves)
        forms = ["{} + {}", "{} - {}", "{} * {}", "({} - {}) / 3", "-({} + {})", "(float)({}) + {}"]
        return rng.choice(forms[: 5 if leaves is integers else 6]).format(left, right)

    def condition(depth):
        if depth and rng.random() < 0.6:
            form = rng.choice(["{} && {}", "{} || {}", "!({}) && ({})"])
            return form.format(condition(depth - 1), condition(depth - 1))
        if rng.random() < 0.15:
            return f"{rng.choice(['$isnan', '$isinf', '!'])}({number(1, reals)})"
        leaves = rng.choice([integers, reals, integers + reals])
        comparison = rng.choice(["<", ">", "<=", ">=", "==", "!="])
        return f"{number(2, leaves)} {comparison} {number(1, leaves)}"

    return [condition(1) for _ in range(count)]


def found(text):
    assert text.startswith("True in") and "Not known" not in text
    return text.partition("#0")[0]


def test_find_agrees_with_gdb_on_a_dump(offline):
    integers = ["i % 7", "threadIdx.x % 5", "p.bias", "(i & 3)", "2", "-1", "(i >> 8)", "3u"]
    reals = [
        "x[i] / 200",
        "local[i % 3]",
        "table[i & 3]",
        "p.scale",
        "0.1f",
        "2.5",
        "(int)x[i] % 4",
    ]
    texts = conditions(1, 40, integers, reals)
    # Only gdb's own evaluation visits threads one by one.
    counter = (
        "python import cudaext_gdb.features.each_and_find.survey as s; v = s.visit; "
        "s.visit = lambda *a: (print('visit'), v(*a))"
    )
    finds = [
        f"cuda find sm 126 warp 6 -- {t}" for text in texts for t in (text, BY_GDB.format(text))
    ]
    log = offline.batch(None, f"cuda core {dump('saxpy')}", "set $yes = 1", counter, *finds)
    answers = set()
    for fast, slow in zip(finds[::2], finds[1::2], strict=True):
        assert log[fast].count("visit") < 8 < log[slow].count("visit"), fast
        answer = found(log[fast].replace("visit\n", ""))
        assert answer == found(log[slow].replace("visit\n", "")), fast
        answers.add(answer)
    assert len(answers) > 8


def test_find_and_breakpoints_agree_with_gdb(live):
    integers, reals = ["i % 7", "u", "2", "-1", "i / 9"], ["f", "d", "x[i]", "0.1f", "0.1", "1.5"]
    texts = conditions(2, 12, integers, reals)
    finds = [f"cuda find {t}" for text in texts for t in (text, BY_GDB.format(text))]
    # Keeps gdb from compiling the whole condition, and the number of stops small.
    stop = f"i % 3 == 0 && f != 7 && ({texts[0]} || {texts[1]}) || $isnan(d) || f == 0.2f"
    (live.folder / "stops.gdb").write_text(
        'commands\nsilent\nprintf "stop %d\\n", i\ncontinue\nend\nrun\n'
    )
    log = live.batch(
        program("arrays"), "set $yes = 1", "break arrays.cu:15", "run", *finds,
        f"cuda find {stop}", "delete", "continue",
        f"cuda break arrays.cu:15 if {stop}", "source stops.gdb", "delete",
        f"cuda break arrays.cu:15 if {BY_GDB.format(stop)}", "source stops.gdb",
    )  # fmt: skip
    for fast, slow in zip(finds[::2], finds[1::2], strict=True):
        assert found(log[fast]) == found(log[slow]), fast
    fast, slow = (sorted(map(int, re.findall(r"^stop (\d+)", log[n], re.M))) for n in (-4, -1))
    assert fast == slow and {22, 23, 58} <= set(fast)
    assert f"True in {len(fast)} of 64" in log[f"cuda find {stop}"]


def test_a_float_condition_spares_gdb_the_other_lanes(live):
    counter = (
        "python from cudaext_gdb.core import scalars; real, calls = scalars.real, []; "
        "scalars.real = lambda v: (calls.append(1), real(v))[1]"
    )
    log = live.batch(
        program("arrays"), counter, "cuda break arrays.cu:15 if $isinf(d)", "run", "p i",
        "python print(len(calls))",
    )  # fmt: skip
    assert log.values() == ["54"]
    assert int(log[-1]) <= 2


@pytest.mark.parametrize("look", ["cuda each i", "cuda report", "cuda thread 9"])
def test_looking_around_at_a_hit_loses_none_of_its_warps_others(live, look):
    hit = [look, "continue", "print i"]
    log = live.batch(program("saxpy"), "cuda break saxpy.cu:17 if i < 3", "run", *hit, *hit)
    assert log.values() == ["1", "2"]


def test_a_module_that_loads_between_two_hits_in_one_warp_loses_neither(live):
    commands = ["cuda break writers.cu:11 if i == 41 || i == 43", "run", "print i", "continue"]
    assert live.batch(program("writers"), *commands, "print i").values() == ["41", "43"]
