"""The launch recorder as a guest in other programs, its ring, and guard's own manners."""

import os
import random
import signal
import struct
import subprocess
import sys

import pytest

from cudaext.batch.guard.stalls import Stalls
from cudaext.launches import folder, matching, ring
from cudaext.report.render_launches import render_launches
from gathering import job
from harness import BUILD, GDB, ROOT, cudaext

LIBRARY = BUILD / "python" / folder.LIBRARY


def record(debugger, text, spoil=lambda path: None):
    script, path = job(debugger, text), debugger.folder / "a folder"
    path.mkdir()
    folder.prepare(str(path))
    debugger.env |= folder.variables(str(path), debugger.env)
    spoil(path)
    with debugger.start(sys.executable, script) as process:
        output = process.stdout.read()
    assert process.returncode == 0
    return output, folder.ring_path(str(path), process.pid)


def test_it_needs_libc_alone():
    dynamic = subprocess.run(["readelf", "-d", LIBRARY], capture_output=True, text=True).stdout
    assert [line.split()[-1] for line in dynamic.splitlines() if "NEEDED" in line] == [
        "[libc.so.6]"
    ]


def test_the_ring_keeps_the_last_launches_and_waits_do_not_push_them_out(fake):
    _, path = record(
        fake, "\nstart()\nfor n in range(4200): gather(n=-n)\nfor _ in range(5000): wait()"
    )
    *launches, wait = ring.load(path).recent
    assert wait.kind == ring.Kind.WAIT_FOR_CONTEXT and len(launches) == ring.ENTRIES - 1
    last = launches[-1]
    assert (last.kernel, last.grid, last.block) == ("_Z6gatherPKfPKxPfi", (2, 1, 1), (64, 1, 1))
    assert struct.unpack_from("<i", last.parameters, 24) == (-4199,)
    assert last.digest == ring.digest([last.parameters[:24], last.parameters[24:28]])


def test_code_that_is_freed_does_not_lend_its_lines_to_the_next(fake):
    _, path = record(
        fake, "\nstart()\nfor n in range(300): exec('pass' + '\\n' * (n % 50 + 1) + 'gather()')"
    )
    assert [it.stack[1].line for it in ring.load(path).recent] == [n % 50 + 2 for n in range(300)]


def test_another_function_in_the_place_of_backward_lends_no_stack(fake):
    text = """
        import types
        from gathers import _engine_run_backward as backward
        other = types.FunctionType(backward.__code__.replace(co_name="other"), backward.__globals__)
        start()
        gather()
        for function in backward, backward, other, backward: function()
        """
    entries = ring.load(record(fake, text)[1]).recent[1:]
    assert [it.borrowed for it in entries] == [True, True, False, True]


def test_entry_points_that_the_driver_hands_out_are_recorded_once(fake):
    text = """
        start()
        found = c_void_p()
        cuda.cuGetProcAddress_v2(b"cuLaunchKernel", byref(found), 13000, 2, None)
        ctypes.CFUNCTYPE(c_int, c_void_p, *[c_int] * 7, *[c_void_p] * 3)(found.value)(*arguments())
        ctypes.CDLL(None).cuLaunchKernel(*arguments())
        """
    assert [it.stream for it in ring.load(record(fake, text)[1]).recent] == [2, 1]


@pytest.mark.parametrize("damage", ["missing", "short", "unknown python"])
def test_the_program_goes_on_without_it(fake, damage, monkeypatch):
    def spoil(path):
        if damage == "unknown python":
            monkeypatch.setattr(folder, "LAYOUTS", ())
            return folder.prepare(str(path))
        return (
            (path / "settings").unlink()
            if damage == "missing"
            else os.truncate(path / "settings", 9)
        )

    output, path = record(fake, "\nstart()\nprint(gather(), wait())", spoil)
    assert output == "0 0\n"
    if recorded := ring.load(path):
        assert (
            "has no frames recorded" in matching.notes(recorded)[0]
            and recorded.recent[0].stack[0].address
        )
    assert bool(recorded) == (damage == "unknown python")


def test_a_program_without_cuda_finds_no_driver_and_its_own_next_symbol(offline):
    source = offline.folder / "own.c"
    source.write_text(
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n"
        'int getpgrp(void) { return !dlsym(RTLD_DEFAULT, "cuLaunchKernel") * 2 + '
        '(dlsym(RTLD_NEXT, "getpgrp") != (void *)getpgrp); }'
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", offline.folder / "own.so"], check=True)
    ask = "import os; print(os.getpgrp())"
    line = [
        "sh",
        "-c",
        'LD_PRELOAD=$LD_PRELOAD:$PWD/own.so exec "$@"',
        "sh",
        sys.executable,
        "-c",
        ask,
    ]
    assert cudaext(offline, "guard", "--", *line).stdout == "3\n"


def test_a_damaged_ring_is_read_or_refused(fake):
    text = """
        start()
        replay = capture(lambda stream: gather(stream=stream))
        for _ in range(9): gather(); replay(); wait()
        gather()
        """
    path = record(fake, text)[1]
    with open(path, "rb") as file:
        good = file.read()
    used = [at for at in range(0, len(good), 4) if good[at : at + 4] != bytes(4)]
    chance, read = random.Random(16), 0
    subject = matching.Subject("_Z6gatherPKfPKxPfi", ((2, 1, 1), (64, 1, 1)), [b"x"])
    for _ in range(150):
        data = bytearray(good)
        for at in chance.sample(used, 30) + [4 * chance.randrange(32)]:
            data[at : at + 4] = chance.choice(
                [b"\xff" * 4, chance.randbytes(4), chance.randbytes(1) + bytes(3)]
            )
        with open(path, "wb") as file:
            file.write(data)
        if recorded := ring.load(path):
            read += 1
            found = matching.describe(
                *matching.candidates(recorded, subject), matching.libraries_only
            )
            assert render_launches(found).replace("\n", "").isprintable()
    assert read > 100


def test_look_alike_launches_never_give_a_wrong_line():
    chance, named = random.Random(16), 0

    class Recorded:
        in_graphs = ()

    for _ in range(100):
        recorded, pending = Recorded(), []
        recorded.recent = []
        for serial in range(1, 300):
            line, stream, value = chance.randrange(20), chance.choice([1, 7]), chance.randbytes(2)
            waits = chance.random() < 0.05
            kind = ring.Kind.WAIT_FOR_STREAM if waits else ring.Kind.LAUNCH
            shape, site = ((1, 1, 1),) * 2, ring.Site("f", "a.py", line + 1)
            digest = serial - 1 if waits else ring.digest([value])
            entry = ring.Entry(
                serial, kind, False, 1, 1, stream, digest, "k", *shape, 0, b"", (site,), False
            )
            recorded.recent.append(entry)
            pending = (
                [it for it in pending if it[0].stream != stream]
                if waits
                else [*pending, (entry, value)]
            )
        guilty, value = chance.choice(pending)
        _, found, _ = matching.candidates(recorded, matching.Subject("k", shape, [value]))
        assert guilty in found
        named += len(found) == 1
    assert named >= 95


@pytest.mark.parametrize(
    ("samples", "stalls"),
    [
        ([(5, 1, 0)] * 6, True),
        ([(5, 0, n) for n in range(6)], True),
        ([(5, 0, 0)] * 5 + [(5, 1, 0)], False),
        ([(n // 3, 1, 0) for n in range(9)], False),
    ],
    ids=["inside a call", "polling", "host work and then a call", "slow progress"],
)
def test_what_counts_as_a_stall(samples, stalls):
    watch = Stalls(3)
    found = [
        watch.find({7: ring.Header(*[0] * 10, *sample)}, now) for now, sample in enumerate(samples)
    ]
    assert (7 in found) == stalls


def start_guard(debugger, script):
    debugger.env |= {"PYTHONPATH": str(ROOT / "python"), "GDB": GDB}
    line = sys.executable, "-m", "cudaext", "guard", "--", sys.executable, "-c", script
    return debugger.start(*line, stdin=subprocess.PIPE, stderr=subprocess.PIPE)


def test_the_job_keeps_its_input_preloads_and_exit(offline):
    offline.env["LD_PRELOAD"] = "libm.so.6"
    with start_guard(
        offline, "import os; print(input(), os.environ['LD_PRELOAD'].split(':')[0]); exit(7)"
    ) as process:
        output, errors = process.communicate("typed\n")
    assert (process.returncode, output) == (
        1,
        "typed libm.so.6\n",
    ) and "exited with code 7" in errors


@pytest.mark.parametrize(("handler", "code"), [("lambda *_: exit(0)", 0), ("signal.SIG_DFL", 143)])
def test_a_signal_reaches_the_job_after_its_snapshot(offline, handler, code):
    script = f"import signal, time\nsignal.signal(15, {handler})\nprint(flush=True)\ntime.sleep(60)"
    with start_guard(offline, script) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=50)[1]
    assert process.returncode == code
    assert ("<module> at <string>:4" in errors and "ended by SIGTERM" in errors) == bool(code)


def test_a_timeout_and_bad_usage(offline):
    assert cudaext(offline, "guard", "--timeout", 0.5, "--", "sleep", 60).returncode == 4
    assert cudaext(offline, "guard", "--", "no such program").returncode == 2
    assert cudaext(offline, "guard", "--gdb", "no such gdb", "--", "true").returncode == 5
