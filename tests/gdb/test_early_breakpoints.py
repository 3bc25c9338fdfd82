"""Breakpoints on GPU code that is not loaded yet: their conditions, and saving them."""

import re

import pytest
from test_breakpoints import driver_api

from harness import DEBUG, PROGRAMS, program
from mi_client import Client

CONDITION = "i == 968 && p.bias == 7"


@pytest.mark.parametrize("first", [[], ["tbreak main", "run"]], ids=["before run", "after start"])
def test_a_condition_names_the_kernels_variables(live, drive, first):
    go = "continue" if first else "run"
    commands = [*first, f"break saxpy.cu:17 if {CONDITION}", go, "p i", "cuda host", "p tile"]
    log = drive(live, program("saxpy"), *commands, "continue")
    assert log.values() == ["968"]
    assert 'No symbol "tile" in current context' in log["p tile"]
    assert "y[5]=39828 err=0" in log[-1]


def test_the_same_from_a_script_and_with_condition(fake):
    (fake.folder / "script").write_text(
        f"tbreak saxpy.cu:15 if i == 3\nbreak saxpy.cu:17\ncondition 2 {CONDITION}\n"
        "run\nprint i\ncontinue\nprint i\n"
    )
    assert fake.batch(program("saxpy"), "source script").values() == ["3", "968"]


def test_the_libraries_line_tables_are_not_read_for_a_later_break(fake):
    count = (
        "python from cudaext_gdb.gdbx import queries; asked, real = [], queries.source_files; "
        "queries.source_files = lambda it: asked.append(it) or real(it)"
    )
    log = fake.batch(
        program("saxpy"), count, "tbreak saxpy.cu:30", "run", f"break saxpy.cu:17 if {CONDITION}",
        "continue", "print i", "python print(len(asked))",
    )  # fmt: skip
    assert log.values() == ["968"] and log[-1] == "1\n"


def test_sources_that_have_moved_give_their_names_once_gdb_is_told_where(fake):
    (old := fake.folder / "old").mkdir()
    (old / "moved.cu").write_text((PROGRAMS / "saxpy.cu").read_text())
    binary = program(old / "moved.cu", (*DEBUG, f"-I{old}"))  # Not one that was built elsewhere.
    old.rename(fake.folder / "new")
    wanted = f"break moved.cu:17 if {CONDITION}"
    log = fake.batch(binary, wanted, "directory new", wanted, "run", "print i")
    assert 'No symbol "i"' in log[0] and log.values() == ["968"]


def test_break_works_in_a_folder_that_has_been_deleted(offline):
    gone = "shell mkdir gone", "cd gone", "shell rmdir ../gone"
    log = offline.batch(program("saxpy"), *gone, f"break saxpy.cu:17 if {CONDITION}")
    assert log[-1].startswith("Breakpoint 1 ")


def test_the_names_stay_for_a_displays_sake(fake):
    log = fake.batch(
        program("saxpy"), "tbreak main", "run", "display argc", "tbreak saxpy.cu:29", "continue",
        "info display", "p tile", "undisplay 1", "tbreak saxpy.cu:30", "continue", "print tile",
    )  # fmt: skip
    assert re.search(r"^1: +y +argc", log["info display"], re.MULTILINE)
    assert "unknown type" in log["p tile"] and 'No symbol "tile"' in log["print tile"]


def test_the_same_under_mi(live):
    with Client(live, live.command_line("-i=mi", program("saxpy"))) as mi:
        mi(f'-break-insert -c "{CONDITION}" saxpy.cu:17')
        assert mi.resume("-exec-run")["frame"]["line"] == "17"
        assert mi("-data-evaluate-expression i")["value"] == "968"


def test_a_mistake_in_host_code_is_still_refused(offline):
    mistakes = ["break saxpy.cu:34 if tile[0] == 1", "break saxpy.cu:17 if nonesuch == 1"]
    log = offline.batch(program("saxpy"), *mistakes, "info breakpoints")
    assert all("No symbol" in log[it] for it in mistakes)
    assert "No breakpoints" in log["info breakpoints"]


def test_also_where_there_is_no_debug_information(offline):
    log = offline.batch(program("saxpy"), "break _start if tile", "info breakpoints")
    assert 'No symbol "tile"' in log[0] and "No breakpoints" in log[1]


@pytest.mark.parametrize("place", ["main", "_start"])
@pytest.mark.parametrize("text", ['$_streq((char *)$rdi, "a \\" tile")', "$rdi == 'k'"])
def test_but_a_literal_is_no_name(offline, place, text):
    log = offline.batch(program("saxpy"), f"break {place} if {text}", "info breakpoints")
    assert f"stop only if {text}" in log["info breakpoints"]


@pytest.mark.parametrize(
    "text",
    [
        "config::rounds == 3", ":: config :: rounds", "Job::started", "Box<int>::made == 5",
        "kind == (config::Kind)1", "kind == config::kLarge", "job . size == 7", "größe == 5",
        "job.next -> size", "sizeof(struct Job) > 4",
    ],
)  # fmt: skip
def test_nor_is_a_member_of_anything(fake, text):
    wanted = f"break scopes.cu:35 if mode == Mode::slow && {text}"
    assert fake.batch(program("scopes"), wanted, "run", "print turn").values() == ["2"]


def test_a_condition_may_suit_only_one_of_the_hosts_functions(offline):
    log = offline.batch(program("scopes"), "break half if mine == 1", "info breakpoints")
    assert "stop only if mine == 1" in log[1]


def test_the_check_leaves_a_breakpoint_and_the_settings_as_they_were(offline):
    log = offline.batch(
        program("scopes"), "tbreak scopes.cu:35 if turn == 1", "info breakpoints", "print 1"
    )
    assert len(log[0].splitlines()) == 1 and log[2] == "$1 = 1\n"
    assert re.search(r"del +y .*:35\n\tstop only if turn == 1\n$", log[1])


def hits(log):
    return re.findall(r"hit (?:Temporary b|B)reakpoint (\d+).*\n(\d+)\t", log.text)


@pytest.mark.parametrize("saved", ["before run", "at a stop"])
def test_saved_breakpoints_come_back_the_same(live, saved):
    (live.folder / "first").write_text(
        "cuda break saxpy+0x40\n"
        "break saxpy.cu:15 if i == 3\ncommands\necho mine\\n\nend\n"
        f"cuda break saxpy.cu:17 if {CONDITION}\n"
        "break weigh\ndisable 4\n"
        "break saxpy.cu:34\n"
    )
    rest = ["continue", "delete 1", "continue", "p i", "continue", "p i", "continue"]
    save = ["save breakpoints saved", "run"]
    first = live.batch(
        [program("saxpy")], "source first", *(save if saved == "before run" else save[::-1]),
        *rest[1:],
    )  # fmt: skip
    second = live.batch(program("saxpy"), "source saved", "run", *rest[1:], "info breakpoints")
    assert hits(first) == hits(second)
    assert [number for number, _ in hits(second)] == ["1", "2", "3", "5"]
    assert first.values() == second.values() == ["3", "968"]
    assert "mine" in second and "cuda_breakpoint" not in second


@pytest.mark.parametrize("disabled", [False, True])
def test_a_pending_breakpoint_is_given_its_condition_afterwards(fake, disabled):
    log = fake.batch(
        driver_api(), "set breakpoint pending on", "break twice", "condition 1 threadIdx.x == 5",
        "tbreak main", "run", "info breakpoints", *["disable 1"] * disabled, "continue",
    )  # fmt: skip
    assert "keep y" in log["info breakpoints"]
    assert ("exited normally" if disabled else "thread (5,0,0)") in log[-1]


def test_a_saved_breakpoint_on_code_that_only_the_gpu_has(live):
    target = driver_api()
    live.batch(target, "cuda break twice if threadIdx.x == 5", "save breakpoints saved")
    log = live.batch(target, "source saved", "run", "p threadIdx.x", "show breakpoint pending")
    assert log.values() == ["5"]
    assert "is auto" in log[-1]
