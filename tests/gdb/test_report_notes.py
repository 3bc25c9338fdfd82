"""The `cudaext` command hides gdb's output, so a warning about the GPU must reach the report."""

import pytest
from test_doctor import without_libdwarf

from harness import LINES, dump, program, reported


def test_a_clean_run_tells_that_its_results_may_be_wrong(start_fake):
    tally = program("tally", ("-g", *LINES))
    done, report = reported(start_fake(cold=1), "run", "--precise", tally, "last")
    assert "wrong=1" in done.stdout
    (note,) = report["notes"]
    assert "this run's results may be wrong" in note and note in done.stderr


@pytest.mark.parametrize("options", [{}, {"withheld": 1}], ids=["watched", "withheld"])
def test_a_clean_run_names_a_gpu_that_was_not_watched(start_fake, options):
    done, report = reported(start_fake(devices=2, **options), "run", program("saxpy"))
    assert (done.returncode, report["outcome"]) == (0, "clean")
    assert len(report["notes"]) == done.stderr.count("cannot be debugged") == len(options)


@pytest.mark.parametrize("command", ["run", "report"])
def test_a_report_with_no_lines_says_why(fake, command):
    subject = dump("call_fault") if command == "report" else program("call_fault")
    done, report = reported(fake, command, subject, launcher=without_libdwarf(fake))
    assert done.returncode == 3 and report["fault"]["frames"][0]["line"] is None
    (note,) = report["notes"]
    assert "install libdwarf" in note and note in done.stdout + done.stderr


def test_a_warning_is_not_carried_into_the_next_run(start_fake):
    tally = program("tally", ("-g", *LINES))
    log = start_fake(cold=1).batch(
        [tally, "last"], "set cuda precise-faults on", "break printf", "run", "cuda report",
        "set cuda precise-faults off", "run", "cuda report",
    )  # fmt: skip
    assert [it.count("results may be wrong") for it in log.all("cuda report")] == [1, 0]


def test_a_failure_is_the_error_and_no_note(fake):
    fake.env["FAKE_CUDA_FAIL"] = "acknowledgeSyncEvents:1+"
    done, report = reported(fake, "run", program("saxpy"))
    assert done.returncode == 5 and "acknowledgeSyncEvents" in report["error"]
    assert report["notes"] == []
