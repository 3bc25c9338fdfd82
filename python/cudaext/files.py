"""Writing a file so that no reader sees part of it."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a stream that becomes `path` at the end. A failure leaves an older file as it was."""
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".cudaext-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb") as stream:
            yield stream
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
