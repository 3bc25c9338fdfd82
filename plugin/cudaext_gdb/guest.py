"""Manners for running inside someone's gdb."""

import contextlib
import functools
import os
import re
import signal
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import gdb

from cudaext import _native

_P = ParamSpec("_P")
_R = TypeVar("_R")

#: Failures whose message is meant for the user.
EXPECTED = (_native.Error, gdb.error, gdb.GdbError, OSError)


def run(command: str) -> str:
    """Run a gdb command without showing its output.

    While the program runs, it must not fail: gdb 13 takes that as a reason to show the prompt.
    """
    gdb.flush()  # Or gdb 18's MI would put the user's unfinished line in the capture.
    return unwrapped(gdb.execute(command, to_string=True))


def unwrapped(text: str) -> str:
    """Under MI, gdb 18 captures text as the records that it would have sent."""
    if '~"' in text and gdb.execute("echo x", to_string=True) != "x":
        return re.sub(r'~"(.*)"\n', lambda record: _unescaped(record[1]), text)
    return text


def _unescaped(text: str) -> str:
    standard = re.sub(r"\\.", lambda escape: escape[0].replace("e", "033"), text)
    return os.fsdecode(os.fsencode(standard).decode("unicode_escape").encode("latin-1"))


def gdb_major() -> int:
    return int(gdb.parse_and_eval("$_gdb_major"))


def yield_to_ctrl_c() -> None:
    run("echo")  # Any command looks for it.


def define_hook(name: str, function: str) -> None:
    """Have a command hook call one of our functions, unless the user has that hook already."""
    if f'User command "{name}"' not in run("show user"):
        gdb.execute(f"define {name}\npython __import__('cudaext_gdb').{function}()\nend")


def quoted(path: str) -> str:
    """Return `path` as one argument of a command that splits its arguments as a shell does."""
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _printable(text: str) -> str:
    from cudaext.text import printable

    return "\n".join(printable(line) for line in text.split("\n"))


def say(text: str) -> None:
    gdb.write(_printable(text) + "\n")


def warn(text: str) -> None:
    gdb.flush()
    gdb.write("cudaext: " + _printable(text) + "\n", gdb.STDERR)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def guarded(handler: Callable[_P, _R]) -> Callable[_P, _R | None]:
    """Wrap what gdb calls on its own account, where a failure can only be reported."""

    @functools.wraps(handler)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R | None:
        try:
            return handler(*args, **kwargs)
        except EXPECTED as error:
            warn(sentence(str(error)))
        except KeyboardInterrupt:
            warn("Interrupted.")
        return None

    return wrapper


@contextlib.contextmanager
def as_gdb_errors() -> Iterator[None]:
    """Turn expected failures into the error that gdb prints as one plain line."""
    try:
        yield
    except (_native.Error, gdb.error, OSError, ValueError) as error:
        raise gdb.GdbError(_printable(sentence(str(error)))) from None


@contextlib.contextmanager
def setting(name: str, value: bool | str) -> Iterator[None]:
    """Change an on/off or enumerated setting for a while."""
    before = gdb.parameter(name)
    set_to(name, value)
    try:
        yield
    finally:
        set_to(name, before)


@contextlib.contextmanager
def no_calls() -> Iterator[None]:
    try:
        with setting("may-call-functions", False):
            yield
    except gdb.error as error:
        if "may-call-functions" not in str(error):
            raise
        raise gdb.GdbError("This command cannot call the program's functions.") from None


@contextlib.contextmanager
def blocked(*signals: int) -> Iterator[None]:
    """Hold signals back from this thread, and for good from any thread that it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def set_to(name: str, value: object) -> None:
    if isinstance(value, bool):
        value = "on" if value else "off"
    run(f"set {name} {value}")


def first_inferior() -> gdb.Inferior:
    return min(gdb.inferiors(), key=lambda inferior: inferior.num)


def select_inferior(inferior: gdb.Inferior) -> None:
    if gdb.selected_inferior() == inferior:
        return
    if threads := inferior.threads():
        min(threads, key=lambda thread: thread.num).switch()
    else:
        with setting("suppress-cli-notifications", True):
            run(f"inferior {inferior.num}")


@contextlib.contextmanager
def selection_kept(frame: bool = True) -> Iterator[None]:
    """Put back the selected inferior, thread and frame. Leave `frame` out where gdb is busy."""
    inferior, thread = gdb.selected_inferior(), gdb.selected_thread()
    level = 0
    if frame and thread is not None and thread.is_stopped():
        with contextlib.suppress(gdb.error):
            level = gdb.selected_frame().level()
    try:
        yield
    finally:
        if thread is None or not thread.is_valid():
            select_inferior(inferior)
        elif gdb.selected_thread() is not thread:
            thread.switch()
        select_frame(level)


def select_frame(level: int) -> None:
    """After a switch of thread, which selects frame 0."""
    if level:
        with contextlib.suppress(gdb.error), setting("suppress-cli-notifications", True):
            run(f"select-frame level {level}")


def enclosing_function(block: gdb.Block | None) -> gdb.Block | None:
    """Return the innermost function, inlined or not, that `block` is or is in."""
    while block is not None and block.function is None:
        block = block.superblock
    return block


def frames() -> Iterator[gdb.Frame]:
    """Yield the selected thread's frames, innermost first, as far as gdb can unwind."""
    with contextlib.suppress(gdb.error):
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame is not None:
            yield frame
            frame = frame.older()
