"""The parts of the command line that need no gdb."""

import gzip
import json
import os
from pathlib import Path

import pytest

from cudaext.batch import destination
from cudaext.cli import main
from cudaext.report import load, new_report, save


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, **fields):
    save({**new_report("live"), **fields}, name)
    return name


@pytest.mark.parametrize(
    "arguments",
    [[], ["run", "--timeout", "0", "x"], ["run", "--timeout", "nan", "x"], ["attach", "0"]],
)
def test_bad_options_are_usage_errors(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--"], "name a program"),
        (["run", "--", "./absent"], "./absent: no such program"),
        (["run", "--", "./text"], "neither an ELF program nor a script"),
        (["run", "--json", "absent/r.json", "true"], "absent is not a writable directory"),
        (["attach", "99999999"], "process 99999999 is not running"),
        (["report", "absent"], "absent: cannot be read"),
    ],
)
def test_unusable_inputs_are_usage_errors(arguments, message, capsys):
    Path("text").write_text("hello")
    Path("text").chmod(0o755)
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        ("snapshot", 0),
        ("clean", 0),
        ("program-failure", 1),
        ("gpu-fault", 3),
        ("timeout", 4),
        ("debugger-failure", 5),
    ],
)
def test_report_exits_with_the_most_telling_outcome(outcome, code):
    assert main(["report", saved("a", outcome="clean"), saved("b", outcome=outcome)]) == code


def test_bad_input_does_not_hide_the_others(capsys):
    Path("empty").touch()
    assert main(["report", "empty", saved("a", rank=4)]) == 2
    output = capsys.readouterr()
    assert "empty: the file is empty" in output.err
    assert "rank 4" in output.out


def test_several_inputs_make_one_merged_file():
    main(["report", "--json", "all.json", saved("a", rank=1), saved("b", rank=0)])
    merged = json.loads(Path("all.json").read_text())
    assert merged["schema"] == "cudaext.merged"
    assert [member["input"] for member in merged["groups"][0]["members"]] == ["b", "a"]


def test_placeholders_are_filled_and_stay_in_the_directory():
    main(["report", "--json", "%h-%r-%p-%%r", saved("a", host="../n", rank=0, pid=None)])
    assert sorted(os.listdir()) == ["_._n-0-none-%r", "a"]


def test_one_report_does_not_overwrite_another():
    assert main(["report", "--json", "%r", saved("a", rank=0, pid=1), saved("b", rank=0)]) == 2
    assert load("0")["pid"] == 1


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_pattern_after_json_does_not_overwrite_the_first_report(ranks, capsys):
    names = [saved(f"rank{rank}.json", rank=rank) for rank in range(ranks)]
    assert main(["report", "--json", *names]) == 2
    assert "would overwrite the report in rank0.json" in capsys.readouterr().err
    assert load("rank0.json")["rank"] == 0


def test_an_earlier_output_is_overwritten():
    for _ in range(2):
        assert main(["report", "--json", "one", saved("a", rank=1)]) == 0
        assert main(["report", "--json", "all", "a", saved("b", rank=2)]) == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "--json", "a", "a"],
        ["report", "--json", "link", "a"],
        ["report", "--json", "%r", "7"],
        ["report", "--json", "dump.gz", "a"],
        ["run", "--json", "./script", "./script"],
        ["run", "--json", "script", "--", "sh", "script"],
        ["run", "--json", "dump.gz", "true"],
    ],
)
def test_no_input_or_dump_is_overwritten(arguments, capsys):
    os.symlink(saved("a", pid=1), "link")
    saved("7", rank=7)
    Path("dump.gz").write_bytes(gzip.compress(b"\x7fELF" + bytes(100)))
    Path("script").write_text("#!/bin/sh\n")
    Path("script").chmod(0o755)
    before = {path: path.stat().st_ino for path in Path().iterdir()}
    assert main(arguments) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert {path: path.stat().st_ino for path in Path().iterdir()} == before


@pytest.mark.parametrize("pattern", ["out%r/r.json", "absent/%p/r.json", "%h/r.json", "dangling"])
def test_a_missing_folder_is_found_before_the_job_starts(pattern, capsys):
    os.symlink("absent/r.json", "dangling")
    assert main(["run", "--json", pattern, "--", "touch", "started"]) == 2
    assert "not a writable directory" in capsys.readouterr().err
    assert not os.path.exists("started")


def test_each_task_of_an_array_job_has_its_own_report():
    assert destination.default({"SLURM_PROCID": "0"}) == "cudaext-rank%r.json"
    array = {"SLURM_PROCID": "0", "SLURM_ARRAY_TASK_ID": "12"}
    assert destination.default(array) == "cudaext-rank%r-task12.json"
