"""Python frames in the host stacks of a report."""

import random
import subprocess
import sys

import pytest

from cudaext import cpython
from cudaext.report.merge import Merger, render_merged
from harness import PYTHONS, reported

SCRIPT = """\
import sys, threading
def waits(lock):
    lock.acquire()
def générateur(): yield sys.stdin.read()
class Model:
    def 前向(self):
        return [
            1,
            next(générateur()),
        ]
lock = threading.Lock()
lock.acquire()
threading.Thread(target=waits, args=[lock], daemon=True).start()
print(flush=True)
if sys.argv[1:]: Model().前向()
Model().前向()
"""


def snapshot(debugger, python, *arguments):
    (debugger.folder / "josé 🙂.py").write_text(SCRIPT)
    with debugger.start(python, "josé 🙂.py", *arguments, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        done, report = reported(debugger, "attach", process.pid)
    return done.stdout, report


@pytest.mark.parametrize("python", PYTHONS)
def test_each_threads_frames(offline, python):
    text, report = snapshot(offline, python)
    main, other = (
        [(it["function"], it["line"]) for it in group["python"]] for group in report["host_threads"]
    )
    assert main == [("générateur", 4), ("前向", 9), ("<module>", 16)]
    assert other[0] == ("waits", 3) and other[-1][0] == "_bootstrap"
    assert "josé 🙂.py:9" in text


def test_ranks_at_different_python_lines_are_in_different_states(offline):
    merger = Merger()
    for rank, arguments in enumerate([(), (), ("early",)]):
        merger.add("", {**snapshot(offline, sys.executable, *arguments)[1], "rank": rank})
    assert "3 reports in 2 states\n  rank 2: snapshot, host in générateur at " in render_merged(
        merger.merged()
    )


def test_lines_agree_with_this_pythons_own():
    def codes(code):
        yield code
        for constant in code.co_consts:
            yield from codes(constant) if hasattr(constant, "co_code") else ()

    with open(subprocess.__file__) as source:
        module = compile(source.read(), "", "exec")
    for code in codes(module):
        for start, _, line in list(code.co_lines())[::7]:
            assert (
                cpython.line_at(sys.version_info[1], code.co_linetable, code.co_firstlineno, start)
                == line
            )


def test_damaged_memory_is_refused_or_read_but_never_hangs():
    chance, refusals = random.Random(16), 0
    for _ in range(300):
        words = [
            chance.choice([0, 8 * chance.randrange(200), 64, chance.getrandbits(64)])
            for _ in range(256)
        ]
        words[2] = 0
        memory = b"".join(word.to_bytes(8, "little") for word in words)

        def read(address, size, memory=memory):
            if address + size > len(memory):
                raise cpython.Unreadable("unmapped")
            return memory[address : address + size]

        try:
            interpreter = cpython.Interpreter(read, chance.randint(9, 15), 0, 64)
            interpreter.threads()
            list(interpreter.frames(8 * chance.randrange(200)))
        except cpython.Unreadable:
            refusals += 1
    assert refusals > 100
