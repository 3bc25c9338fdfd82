"""Loading the plugin, and staying out of the way where it has nothing to do or cannot work."""

import ast
import ctypes.util
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, GDB, PLUGIN, ROOT, TIMEOUT, has_gpu, program, source_line, stack, tool
from host_only import host_program

LIST_NAMES = """
import json
from cudaext import _native
print(json.dumps({
    name: list(vars(value)) if isinstance(value, type) else []
    for name, value in vars(_native).items()
}))
"""


def plain_gdb(debugger, *commands, options=(), **env):
    """Everything that a gdb without the plugin prints."""
    line = [
        GDB,
        "-nx",
        "-q",
        "-batch",
        *options,
        *(word for it in commands for word in ("-ex", it)),
    ]
    done = subprocess.run(
        line,
        env=debugger.env | env,
        cwd=debugger.folder,
        timeout=TIMEOUT,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert "Traceback" not in done.stdout
    return done.stdout


def warnings(log):
    return re.findall(r"^cudaext: (.*)", log.text, re.MULTILINE)


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_sourced_from_a_python_script(offline):
    (offline.folder / "init.py").write_text(f"gdb.execute({f'source {PLUGIN}'!r})")
    assert "debugger is started" in plain_gdb(offline, "source init.py", "show cuda engage")


def test_sourced_twice_it_stops_once(fake):
    log = fake.batch(
        program("saxpy"),
        f"source {PLUGIN}",
        "cuda break-launch all",
        "run",
        f"source {PLUGIN}",
        "continue",
    )
    assert log[0] == log[3] == ""
    assert log.text.count("[CUDA kernel") == 1
    assert "y[5]=39828 err=0" in log[-1]


def test_sourced_from_a_gdbinit_through_a_link_in_any_directory(offline):
    (offline.folder / "my plugins é").mkdir()
    (offline.folder / "my plugins é/cudaext.py").symlink_to(PLUGIN)
    (offline.folder / "gdbinit").write_text("source my plugins é/cudaext.py\n")
    names = "python print(sorted(name for name in globals() if 'cuda' in name))"
    said = plain_gdb(
        offline,
        "cd /",
        "cuda break-launch all",
        "cuda break-launch",
        names,
        options=["-ix", "gdbinit"],
    )
    assert "Break on kernel launch: all." in said.splitlines()[-2]
    assert said.splitlines()[-1] == "[]"


@pytest.mark.parametrize(
    ("file", "problem"),
    [("other", "is not built"), ("_native.cpython-27-x86_64-linux-gnu.so", "built for cpython-27")],
)
def test_an_unusable_module_gets_the_command_that_builds_one(offline, file, problem):
    (offline.folder / file).touch()
    said = plain_gdb(
        offline, f"source {PLUGIN}", "print 6 * 7", CUDAEXT_MODULE_DIR=str(offline.folder)
    )
    assert said.count("cudaext is not loaded") == 1
    assert problem in said
    assert re.search(r"Python 3\.\d+.*\n +GDB=\S+ \S*scripts/setup", said)
    assert said.endswith("$1 = 42\n")


def test_the_type_stub_declares_what_the_module_has(offline):
    def members(body):
        for node in body:
            if isinstance(node, ast.AnnAssign):
                yield node.target.id, []
            elif isinstance(node, ast.FunctionDef):
                yield node.name, []
            elif isinstance(node, ast.ClassDef):
                yield node.name, list(dict(members(node.body)))

    (offline.folder / "names.py").write_text(LIST_NAMES)
    built = json.loads(offline.batch(None, "source names.py")[0])
    declared = dict(members(ast.parse((ROOT / "python/cudaext/_native.pyi").read_text()).body))
    assert public(declared) == public(built)
    for name in public(built):
        assert public(declared[name]) == public(built[name]), name


def test_a_program_without_cuda_sees_the_same_gdb(offline):
    commands = [
        f"file {host_program(offline.folder)}",
        "break twice",
        "run",
        "bt",
        "watch total",
        "next",
        "finish",
        "print twice(4)",
        "info breakpoints",
        "info inferiors",
        "info threads",
        "show schedule-multiple",
        "continue",
        "continue",
        "run",
        "kill",
        "tbreak main",
    ]
    sessions = [plain_gdb(offline, *commands, options=options) for options in ([], ["-ix", PLUGIN])]
    without, with_plugin = (re.sub(r"(process|LWP) \d+ *", "PID", said) for said in sessions)
    assert "Value returned is $1 = 42" in without
    assert with_plugin == without
    assert not list((offline.folder / "tmp").iterdir())


def test_with_no_driver_the_host_is_debugged_and_the_exit_says_why(offline):
    if has_gpu():
        pytest.skip("this machine has a driver")
    toolkit = Path(tool("nvcc")).resolve().parents[1]
    offline.env["LD_LIBRARY_PATH"] = f"{toolkit}/lib64:{toolkit}/lib"
    log = offline.batch(
        program("saxpy"), "break saxpy", "break saxpy.cu:34", "run", "print e", "continue"
    )
    assert source_line(log["run"]) == 34
    assert log.values() == ["cudaErrorInsufficientDriver"]
    assert re.search(r"1 \(saxpy\).*CUDA", log["continue"])


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ({"version": "12.3"}, "too old", "Upgrade"),
        ({"init_result": 0x18}, "drives a display", "CUDA_VISIBLE_DEVICES"),
    ],
    ids=["old", "display"],
)
def test_an_unusable_driver_gets_one_message_and_the_host_is_debugged(
    start_fake, settings, cause, remedy
):
    log = start_fake(**settings).batch(
        program("saxpy"), "break saxpy.cu:34", "run", "print n", "info cuda kernels", "continue"
    )
    [message] = warnings(log)
    assert cause in message
    assert remedy in message
    assert log.values() == ["1024"]
    assert cause in log["info cuda kernels"]
    assert "y[5]=39828 err=0" in log["continue"]


def test_a_missing_libcudadebugger_is_named(start_fake):
    if ctypes.util.find_library("cudadebugger"):
        pytest.skip("this machine has a libcudadebugger")
    debugger = start_fake(init_result=0x14)
    for name in ("libcuda.so.1", "libcudart.so.13"):
        shutil.copy(BUILD / "fake" / name, debugger.folder)
    debugger.env["LD_LIBRARY_PATH"] = str(debugger.folder)
    log = debugger.batch(program("saxpy"), "run")
    [message] = warnings(log)
    assert "libcudadebugger.so.1 is missing. Install" in message
    assert "y[5]=39828 err=0" in log


def test_a_device_that_drives_a_display_is_named_and_the_other_is_debugged(start_fake):
    log = start_fake(devices=2, withheld=1).batch(
        program("saxpy"), "break saxpy", "run", "print n", "delete", "continue"
    )
    [message] = warnings(log)
    assert re.search(r"GPU 1 drives a display.*CUDA_VISIBLE_DEVICES", message)
    assert "[CUDA kernel saxpy" in log["run"]
    assert log.values() == ["1024"]


def test_the_users_hooks_and_settings_survive_a_gpu_session(fake):
    hooks = ["hook-stop", "hook-run", "hookpost-next", "hookpost-attach", "target hook-remote"]
    chosen = [
        "confirm on",
        "print inferior-events on",
        "breakpoint pending off",
        "detach-on-fork off",
        "follow-fork-mode child",
    ]
    lines = [f"define {hook}\necho [{hook}]\\n\nend" for hook in hooks] + [
        f"set {it}" for it in chosen
    ]
    (fake.folder / "mine").write_text("\n".join(lines))
    shown = [f"show {it.rpartition(' ')[0]}" for it in chosen] + [
        f"show user {hook}" for hook in hooks
    ]
    shown += [
        "show schedule-multiple",
        "show suppress-cli-notifications",
        "show non-stop",
        "show scheduler-locking",
        "show auto-solib-add",
    ]
    session = [
        f"source {PLUGIN}",
        f"file {program('saxpy')}",
        "cuda break-launch all",
        "run",
        "next",
        "continue",
    ]
    before, during, after = plain_gdb(
        fake, "source mine", *shown, "echo ===", *session, "echo ===", *shown
    ).split("===")
    assert after == before
    assert re.findall(r"^\[(hook.*)\]$", during, re.MULTILINE) == [
        "hook-run",
        "hook-stop",
        "hook-stop",
        "hookpost-next",
        "hook-stop",
    ]
    assert "[CUDA kernel saxpy" in during


def test_an_unrelated_remote_target_works_before_a_gpu_session(fake):
    server = shutil.which("gdbserver") or pytest.skip("gdbserver is not installed")
    host = host_program(fake.folder)
    log = fake.batch(
        host,
        "set sysroot /",
        f"target remote | {server} - {host}",
        "tbreak twice",
        "continue",
        "bt",
        "finish",
        "continue",
        f"file {program('saxpy')}",
        "cuda break-launch all",
        "run",
        "continue",
    )
    assert [name for name, _ in stack(log["bt"])] == ["twice", "main"]
    assert "Value returned is $1 = 42" in log["finish"]
    assert "exited normally" in log[6]
    assert "[CUDA kernel saxpy" in log["run"]
    assert "y[5]=39828 err=0" in log[-1]
