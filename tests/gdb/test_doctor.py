"""`cuda doctor`."""

import re
import subprocess

import pytest

from harness import LINES, PLAIN, dump, has_gpu, program, stack


def verdicts(text):
    return {
        line[8:24].strip(): line[:8].strip()
        for line in re.findall(r"(?m)^(?:ok|warning|FAILED|skipped) .*", text)
    }


def test_a_good_set_up_passes_before_and_during_a_run(live):
    log = live.batch(program("saxpy"), "cuda doctor", "break saxpy.cu:17", "run", "cuda doctor")
    for report in (log[0], log[3]):
        found = verdicts(report)
        assert found.pop("ptrace") in ("ok", "warning")
        subjects = "gdb,Python,module,libdwarf,driver,libcudadebugger,debugger API,devices,program"
        assert found == dict.fromkeys(subjects.split(","), "ok")
    assert "CUDA kernel saxpy" in log["run"]
    assert log.status == 0


@pytest.mark.parametrize(
    ("settings", "subject", "remedy"),
    [
        ({"version": "12.3"}, "debugger API", "Upgrade to driver"),
        ({"fail": "initialize:1"}, "devices", "nvidia-smi"),
        ({"stall": "initialize:1"}, "devices", "did not answer"),
    ],
)
def test_a_bad_driver_fails_a_batch_run_with_a_remedy(start_fake, settings, subject, remedy):
    log = start_fake(**settings).batch(None, "set cuda driver-timeout 1", "cuda doctor")
    assert verdicts(log.text)[subject] == "FAILED"
    assert remedy in log
    assert log.status == 1


def without_libdwarf(fake):
    """Return what to put before a command line to hide the library from it."""
    library = re.search(r"ok +libdwarf +(.*)", fake.batch(None, "cuda doctor").text)[1]
    hide = ["unshare", "-m", "sh", "-c", 'mount --bind /dev/null "$0" && exec "$@"', library]
    if subprocess.run([*hide, "true"]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    return hide


def test_without_libdwarf_it_fails_and_a_run_names_the_cause_once(fake, monkeypatch):
    hide, usual = without_libdwarf(fake), fake.command_line
    monkeypatch.setattr(fake, "command_line", lambda *options: [*hide, *usual(*options)])
    log = fake.batch(program("writers"), "cuda break-launch all", "run", "continue", "cuda doctor")
    assert log.text.count("install libdwarf") == 1 and "rebuilding" not in log
    assert verdicts(log[-1])["libdwarf"] == "FAILED" and log.status == 1


def test_a_withheld_device_is_a_warning(start_fake):
    log = start_fake(devices=2, withheld=1).batch(None, "cuda doctor")
    assert re.search(r"^warning devices .*drives a display", log.text, re.MULTILINE)
    assert log.status == 0


@pytest.mark.skipif(has_gpu(), reason="this machine has a driver")
def test_no_driver_fails_and_leaves_an_open_dump_alone(offline):
    log = offline.batch(None, f"cuda core {dump('call_fault')}", "cuda doctor", "bt")
    assert "cannot work here" in log["cuda doctor"]
    assert "the dump has GPU code with full debug information" in log
    assert [name for name, _ in stack(log["bt"])] == ["load", "total", "reduce"]


@pytest.mark.parametrize(
    ("flags", "finding"), [(LINES, "line information only"), (PLAIN, "no debug")]
)
def test_a_build_without_debug_information_names_the_flag(fake, flags, finding):
    log = fake.batch(program("saxpy", flags), "cuda doctor")
    assert re.search(rf"^warning program .*{finding}.*\n.*-G", log.text, re.MULTILINE)
    assert log.status == 0
