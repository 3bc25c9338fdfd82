"""Writing a file so that no reader sees part of it, and nothing precious is lost."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO

from cudaext import inputs

Path = str | os.PathLike[str]


def same_file(first: Path | int, second: Path | int) -> bool:
    try:
        return os.path.samestat(os.stat(first), os.stat(second))
    except (OSError, ValueError):
        return False


def own_descriptor(path: Path) -> int | None:
    """Return the descriptor that `path` stands for, such as /dev/stdout or its log file."""
    named = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", os.path.abspath(path))
    return int(named[1]) if named else next((n for n in (1, 2) if same_file(path, n)), None)


def refuse_binary(path: Path) -> None:
    """Raise OSError if `path` is a dump or a program, which is never what a name was meant for."""
    if os.path.isfile(path) and own_descriptor(path) is None:
        with contextlib.suppress(inputs.InputError), inputs.opened(os.path.abspath(path)) as file:
            if file.is_elf:
                raise OSError(errno.EEXIST, "it would overwrite a dump or a program")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Give a stream that becomes `path` at the end. A failure leaves an older file as it was.

    A device, a pipe or one of our own streams is written to where it stands.
    """
    refuse_binary(path)
    own = own_descriptor(path)
    if own is not None or (os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode)):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK) if own is None else os.dup(own)
        with open(descriptor, "wb") as stream:
            if own is None:
                os.set_blocking(descriptor, True)
            yield stream
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".cudaext-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb") as stream:
            yield stream
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
