"""A real editor: Emacs's `M-x gdb`, with the command line that the manual gives."""

import subprocess
from pathlib import Path

from harness import GDB, PLUGIN, PROGRAMS, TIMEOUT, program, tool


def test_breakpoint_variables_focus_and_step(live):
    line = f'"{GDB}" -i=mi -nx "--init-command={PLUGIN}" --args "{program("saxpy")}" 1'
    done = subprocess.run(
        [tool("emacs"), "-Q", "--batch", "-l", Path(__file__).with_name("emacs_session.el")],
        env={**live.env, "GDB_LINE": line, "SOURCE": str(PROGRAMS / "saxpy.cu"),
             "PATIENCE": str(TIMEOUT / 2)},
        cwd=live.folder, text=True, capture_output=True, timeout=2 * TIMEOUT,
    )  # fmt: skip
    print(done.stdout, done.stderr)
    assert done.stdout.splitlines() == [
        "ready: t",
        "breakpoint: 1",
        "stop: 17",
        "function: saxpy",
        "i: 37",
        "deleted: t",
        "next: 18",
        "acc: 41.5",
        "output: y[5]=39828 err=0",
        "ended: t",
    ]
