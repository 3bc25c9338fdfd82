"""gdb drops the selected frame as it looks into another inferior. The user must not see that."""

import re

import pytest

from harness import PLUGIN, dump, program

#: The last command of each goes up to the frame that has `n`.
ON_GPU = ["cuda break weigh", "run", "up"]
ON_HOST = ["tbreak main", "run", "break cudaMemcpy", "continue", "up"]
ON_DEMAND = ["set cuda engage on-demand", *ON_HOST]
LOOKUPS = [
    "list 3", "list weigh", "break printf", "tbreak weigh", "hbreak 34", "rbreak ^weig",
    'dprintf 34,"x"', "clear printf", "trace 21", "info line 21", "info scope weigh",
    "info macros 21", "info breakpoints", "save breakpoints saved", "cuda break crash",
    "cuda watch y 8", "watch -l y[3]", "condition 1 1",
]  # fmt: skip
LEVEL = "python print(gdb.selected_frame().level())"


@pytest.mark.parametrize("start", [ON_GPU, ON_HOST, ON_DEMAND], ids=["GPU", "host", "on demand"])
def test_a_lookup_keeps_the_frame(live, start):
    commands = [word for it in LOOKUPS for word in (it, "print n")]
    assert live.batch(program("saxpy"), *start, *commands).values() == ["1024"] * len(LOOKUPS)


def test_also_before_the_program_has_used_cuda(fake):
    log = fake.batch(program("scopes"), "tbreak half", "run", "up", "break *$pc", "print job.size")
    assert "line 37" in log["break *$pc"] and log.values() == ["7"]


def test_and_as_the_plugin_is_sourced(fake, monkeypatch):
    usual = fake.command_line
    monkeypatch.setattr(
        fake,
        "command_line",
        lambda *it: [w.replace(f"source {PLUGIN}", "echo") for w in usual(*it)],
    )
    log = fake.batch(program("saxpy"), *ON_HOST, f"so {PLUGIN}", "print n", "cuda break crash")
    assert log.values() == ["1024"] and "pending on the GPU" in log[-1]


@pytest.mark.parametrize(
    "choice", ["frame 1", "frame level 1", "frame function saxpy", "select-frame 1", "up-silently"]
)
def test_however_the_frame_was_chosen(fake, choice):
    log = fake.batch(program("saxpy"), *ON_GPU[:-1], choice, "list weigh", "print n")
    assert log.values() == ["1024"]


def test_in_a_dump(offline):
    log = offline.batch(
        program("call_fault"), f"cuda core {dump('call_fault')}", "up", "list main", LEVEL
    )
    assert log[-1] == "1\n"


def test_after_a_call_and_at_a_later_stop(fake):
    log = fake.batch(
        program("saxpy"), *ON_HOST, "print (int)getpid() > 0", "list weigh", LEVEL, "continue",
        "list weigh", LEVEL, "up", "list weigh", LEVEL, "down", "list weigh", LEVEL,
    )  # fmt: skip
    assert log.all(LEVEL) == ["1\n", "0\n", "1\n", "0\n"]


def test_at_a_prompt_also_after_a_failure_or_a_choice_made_in_python(fake):
    log = fake.typed(
        program("saxpy"), *ON_GPU[:-1], "python gdb.selected_frame().older().select()",
        "list nonesuch", "print n", "advance nonesuch", "print n", "down", "list nonesuch", LEVEL,
    )  # fmt: skip
    assert log.values() == ["1024", "1024"] and log[-1].split() == ["0"]


def test_enter_still_goes_on_with_a_listing(fake):
    log = fake.typed(program("saxpy"), *ON_GPU, "list 1,2", "", "print n")
    assert log[-2].startswith("3\t") and log.values() == ["1024"]


def test_the_hooks_are_empty_again_after_a_resume(fake):
    show = "show user info hook-breakpoints"
    log = fake.batch(program("saxpy"), *ON_HOST, show, "print (int)getpid() > 0", "continue", show)
    assert [bool(re.search("cudaext-hook", it)) for it in log.all(show)] == [True, False]
