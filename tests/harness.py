"""Builds the test programs and drives gdb."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("CUDAEXT_BUILD", ROOT / "build")).resolve()
GDB = os.environ.get("GDB", "gdb")
PLUGIN = Path(os.environ.get("CUDAEXT_PLUGIN", ROOT / "plugin/cudaext.py"))
PROGRAMS = ROOT / "tests/programs"
DUMPS = ROOT / "tests/dumps"
DEBUG = ("-g", "-G")
LINES = ("-O3", "-lineinfo")
PLAIN = ("-O3",)
#: For a program that calls the driver. It finds the real one at run time, if that comes first.
DRIVER = (f"-L{BUILD}/fake", "-l:libcuda.so.1")
TIMEOUT = float(os.environ.get("CUDAEXT_TEST_TIMEOUT", 90))
#: This one, and those that `.ci/run pythons` fetches.
PYTHONS = [
    pytest.param(sys.executable, id="own-python"),
    *(
        pytest.param(str(prefix / "bin/python3"), id=f"conda-{prefix.name}")
        for prefix in sorted(BUILD.glob("deps/python3.*"))
    ),
]
#: What must never appear in a session.
BROKEN = re.compile(r"Traceback|Python Exception|internal-error|Fatal signal|Ignoring packet error")


@functools.cache
def has_gpu():
    return bool(list(Path("/dev").glob("nvidia[0-9]*")))


def tool(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:{BUILD}/deps/bin")
    return found or pytest.skip(f"{name} is missing; run scripts/setup")


def nvdisasm():
    return tool("nvdisasm")


def cached(source, flags, name, build):
    """Return a file that `build(path)` makes from `source`, once."""
    recipe = repr((ROOT, source.name, flags))  # A program records where its source was.
    key = hashlib.sha256(source.read_bytes() + os.fsencode(recipe)).hexdigest()[:12]
    target = BUILD / "programs" / key / name
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(target.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            build(target)
    return target


def program(source, flags=DEBUG, name=None):
    """Compile a CUDA source (a path, or a name in tests/programs) once, for either driver."""
    source = source if isinstance(source, Path) else PROGRAMS / f"{source}.cu"

    def build(binary):
        # The fake driver runs sm_90 code; the PTX is for other GPUs.
        command = [tool("nvcc"), "-arch=sm_90", "-cudart", "shared", "--no-compress", *flags]
        subprocess.run([*command, source.name, "-o", binary], check=True, cwd=source.parent)

    return cached(source, flags, name or source.stem, build)


def dump(name):
    return DUMPS / f"{name}.nvcudmp.gz"


def cudaext(debugger, *arguments, launcher=(), python=sys.executable):
    env = {
        **debugger.env,
        "GDB": GDB,
        "PYTHONPATH": os.pathsep.join([str(ROOT / "python"), os.environ.get("PYTHONPATH", "")]),
    }
    line = [*launcher, python, "-m", "cudaext", *map(str, arguments)]
    done = subprocess.run(
        line, env=env, cwd=debugger.folder, text=True, capture_output=True, timeout=2 * TIMEOUT
    )
    print(done.stdout, done.stderr)
    return done


def reported(debugger, command, *arguments, **options):
    """Run a `cudaext` command, and return its result and the report that it wrote."""
    done = cudaext(debugger, command, "--json", "report.json", *arguments, **options)
    return done, json.loads((debugger.folder / "report.json").read_text())


class Transcript:
    """A session's output: `log[n]` is what its nth command printed, `log.text` all of it."""

    def __init__(self, commands, text, status):
        self.status = status
        self.text = re.sub(r"@@\d+@@\n", "", text)
        pieces = re.split(r"@@(\d+)@@\n", text)
        self._outputs = {int(n): out for n, out in zip(pieces[1::2], pieces[2::2], strict=True)}
        self._commands = commands

    def __getitem__(self, key):
        """By position, or by the text of a command (its first use)."""
        index = self._commands.index(key) if isinstance(key, str) else key % len(self._commands)
        return self._outputs[index]

    def all(self, command):
        """What each use of a command printed."""
        return [self._outputs[n] for n, it in enumerate(self._commands) if it == command]

    def __contains__(self, text):
        return text in self.text

    def __repr__(self):
        return self.text

    def values(self):
        """What each `print` gave."""
        return re.findall(r"^\$\d+ = (.*)$", self.text, re.MULTILINE)


KILL_ENGINE = (
    "python import os; os.kill(int(gdb.execute('info cuda processes', False, True).split()[-3]), 9)"
)
#: Python for gdb. It waits for every thread, since the last can outlive the main one by as long as
#: it takes to free the memory. docs/support.md says what gdb can do in between.
END_PROGRAM = """
import contextlib, os, pathlib, time
def end_program():
    os.kill(pid := min(gdb.inferiors(), key=lambda it: it.num).pid, 9)
    for stat in list(pathlib.Path(f"/proc/{pid}/task").glob("*/stat")):
        with contextlib.suppress(OSError):
            while stat.read_text().rpartition(") ")[2][0] not in "ZX":
                time.sleep(0.01)
"""


def end_at(place, stops=True, reads="0", internal=False):
    """A command for a breakpoint that kills the program, waits for its end, and reads a value."""
    script = f"""{END_PROGRAM}
class End(gdb.Breakpoint):
    def stop(self):
        end_program()
        with contextlib.suppress(gdb.error):
            gdb.parse_and_eval({reads!r}).fetch_lazy()
        return {stops}
End({place!r}, internal={internal})
"""
    return f"python exec({script!r})"


def stack(text):
    """The (function, line) of each frame in a backtrace."""
    frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(.+?) \(.*?\)(?: at .*:(\d+))?$", text, re.MULTILINE)
    return [(name, int(line) if line else None) for name, line in frames]


def source_line(text):
    """The number of the last source line that gdb printed."""
    return int(re.findall(r"^(\d+)\t", text, re.MULTILINE)[-1])


class Debugger:
    def __init__(self, folder, env, fake=False):
        self.folder, self.fake = folder, fake
        (folder / "tmp").mkdir(exist_ok=True)
        self.env = {
            **os.environ,
            "TMPDIR": str(folder / "tmp"),
            "TERM": "dumb",
            "DEBUGINFOD_URLS": "",
            **env,
        }

    def command_line(self, *options):
        early = [
            "set style enabled off",
            "set width 0",
            "set height 0",
            f"directory {PROGRAMS}",
            f"source {PLUGIN}",
        ]
        return [
            GDB,
            "-nx",
            "-q",
            *(word for line in early for word in ("-iex", line)),
            *map(str, options),
        ]

    def batch(self, target, *commands, timeout=TIMEOUT):
        """Run `commands` on `target`: a program, a list of it and its arguments, or None."""
        options = ["-batch"]
        for index, command in enumerate(commands):
            options += ["-ex", f"echo @@{index}@@\\n", "-ex", command]
        if target:
            options += ["--args", *(target if isinstance(target, list) else [target])]
        with open(self.folder / "gdb.log", "w+", errors="replace") as log:
            try:
                done = subprocess.run(
                    self.command_line(*options),
                    env=self.env,
                    cwd=self.folder,
                    timeout=timeout,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            finally:
                log.seek(0)
                text = log.read()
                print(text)
        assert done.returncode in (0, 1)
        assert not BROKEN.search(text)
        assert not list((self.folder / "tmp").glob("cudaext-*"))
        return Transcript(list(commands), text, done.returncode)

    def typed(self, target, *commands, timeout=TIMEOUT):
        """As `batch`, but the commands are typed at a terminal."""
        with self.terminal(*(target if isinstance(target, list) else [target])) as gdb:
            gdb.child.timeout = timeout
            gdb("set confirm off")
            said = [gdb(command).partition("\n")[2] for command in commands]
            gdb.child.sendline("quit")
            assert not BROKEN.search(gdb.child.read())
            gdb.child.close()
        assert gdb.child.exitstatus == 0
        text = "".join(f"@@{index}@@\n{output}" for index, output in enumerate(said))
        return Transcript(list(commands), text, gdb.child.exitstatus)

    def terminal(self, *target):
        return Terminal(self, target)

    def start(self, *command, **options):
        """Start a program with no debugger."""
        return subprocess.Popen(
            list(map(str, command)),
            env=self.env,
            cwd=self.folder,
            text=True,
            stdout=subprocess.PIPE,
            **options,
        )

    @contextlib.contextmanager
    def job(self, *command, greeting="ready"):
        """job.cu or another command, once it has printed `greeting`. It is killed afterwards."""
        with self.start(*(command or (program("job"), "done"))) as job:
            try:
                assert job.stdout.readline() == f"{greeting}\n"
                yield job
            finally:
                job.kill()


class Terminal:
    """An interactive gdb on a pseudo-terminal. Use it in a `with` block."""

    def __init__(self, debugger, target):
        import pexpect

        line = debugger.command_line(*(["--args", *target] if target else []))
        self.child = pexpect.spawn(
            line[0],
            line[1:],
            env=debugger.env,
            cwd=debugger.folder,
            timeout=TIMEOUT,
            encoding="utf-8",
            codec_errors="replace",
        )
        self.child.logfile_read = sys.stdout
        self.child.delaybeforesend = None
        self.prompt()

    def prompt(self):
        self.child.expect_exact("(gdb) ")
        text = self.child.before.replace("\r", "")
        assert not BROKEN.search(text)
        return text

    def catch_up(self):
        """Wait for gdb to take a command, past whatever it is still printing."""
        self.child.sendline('printf "ready %d\\n", 6 * 7')
        self.child.expect_exact("ready 42")
        assert not BROKEN.search(self.child.before)
        self.prompt()

    def __call__(self, command):
        self.child.sendline(command)
        return self.prompt()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)
