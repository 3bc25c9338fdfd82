"""cuda-gdb's spellings, and what every command owes its user: help and completion."""

import re

from harness import dump, program, stack


def test_a_cuda_gdb_script_runs(fake):
    log = fake.batch(
        program("saxpy"), "set cuda break_on_launch application", "set cuda api_failures ignore",
        "set cuda kernel_events application", "run", "cuda kernel 0 block 2,0,0 thread (5,0,0)",
        "cuda kernel block thread", "info cuda threads block current thread all",
    )  # fmt: skip
    assert "CUDA launch: saxpy" in log["run"]
    assert "block (2,0,0), thread (5,0,0)" in log[-2]
    assert re.search(r"\(2,0,0\) +\(0,0,0\) +\(2,0,0\) +\(255,0,0\) +256", log[-1])


def test_both_spellings_of_a_setting_agree(offline):
    pairs = [
        ("set cuda api_failures ignore", "show cuda api-failures", "warn"),
        ("set cuda api_failures stop_all", "show cuda api_failures", "stop_all"),
        ("set cuda api-failures hide", "show cuda api_failures", "hide"),
        ("set cuda kernel_events all", "show cuda kernel-events", "on"),
        ("set cuda kernel-events off", "show cuda kernel_events", "none"),
        ("set cuda break_on_launch system", "cuda break-launch", "system"),
        ("cuda break-launch sax.*", "show cuda break_on_launch", "sax.*"),
    ]
    log = offline.batch(None, *(command for pair in pairs for command in pair[:2]))
    for index, (_, _, value) in enumerate(pairs):
        assert log[2 * index + 1].endswith(f": {value}.\n")


def test_target_cudacore_opens_a_dump(offline):
    log = offline.batch(None, "target cudacore", f"target cudacore {dump('call_fault')}", "bt")
    assert "Usage: target cudacore FILE" in log[0]
    assert stack(log["bt"])[0] == ("load", 7)


def test_every_command_has_help_and_completes(offline):
    prefixes = ("cuda", "info cuda", "set cuda", "show cuda")
    listed = offline.batch(None, *(f"complete {prefix} " for prefix in prefixes))
    names = listed.text.splitlines()
    assert {"cuda doctor", "info cuda lanes", "set cuda api_failures"} <= set(names)
    log = offline.batch(
        program("saxpy"), "complete cuda break sax", "complete info cuda threads bl",
        *(f"help {name}" for name in names),
    )  # fmt: skip
    assert "cuda break saxpy" in log[0]
    assert "info cuda threads block" in log[1]
    for name in names:
        text = log[f"help {name}"]
        text = text.partition("\n")[2] if text.startswith(name + ",") else text  # Its aliases.
        assert text.splitlines()[0].endswith(".") and "not documented" not in text, name


def test_a_script_goes_on_past_a_setting_that_has_no_use_here(offline):
    (offline.folder / "script").write_text("set cuda value_extrapolation on\nprint 7\n")
    log = offline.batch(None, "source script", "show cuda notify", "set cuda nonsense on")
    assert '"value_extrapolation" has no effect here: a variable whose register' in log[0]
    assert log.values() == ["7"] and "has no effect" in log[1]
    assert 'There is no setting "set cuda nonsense on"' in log[2]


def test_launch_blocking_reaches_the_program(offline):
    log = offline.batch(
        ["/bin/sh", "-c", "echo [$CUDA_LAUNCH_BLOCKING]"], "set cuda launch_blocking on", "run",
        "set cuda launch_blocking off", "run",
    )  # fmt: skip
    assert "[1]" in log[1] and "[]" in log[3]


def test_released_abbreviations_of_settings_still_work(offline):
    log = offline.batch(
        None, "set cuda l on", "show cuda launch", "set cuda d 9", "show cuda driver-timeout"
    )
    assert "host stack" in log[1] and log[1].endswith(": on.\n") and log[3].endswith(": 9.\n")
