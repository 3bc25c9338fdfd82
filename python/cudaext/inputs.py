"""Dumps and reports as users have them: plain or compressed, in a file or a pipe."""

import contextlib
import gzip
import io
import lzma
import os
import select
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, cast

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: The largest that a compressed or piped dump may be, once unpacked.
MAX_UNPACKED = 64 << 30
#: How long a pipe's writer may be silent.
PIPE_SECONDS = 60
_CHUNK = 1 << 20
_HEAD = 512
_LONGEST_MAGIC = 6

_READERS: dict[bytes, tuple[str, Callable[[IO[bytes]], object]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"\xfd7zXZ\0": ("xz", lzma.open),
}
#: By where its magic number is.
_FOREIGN = (
    (0, b"\x28\xb5\x2f\xfd", 'it is compressed with zstd; unpack it with "zstd -d"'),
    (0, b"BZh", 'it is compressed with bzip2; unpack it with "bzip2 -d"'),
    (0, b"PK\x03\x04", 'it is a zip archive; unpack it with "unzip"'),
    (257, b"ustar", 'it is a tar archive; unpack it with "tar -xf"'),
)
_CORE, _CUDA = b"\x04\0", b"\xbe\0"


class InputError(Exception):
    """The message is the cause, without the file's name."""


class _Pipe(io.RawIOBase):
    """Reads without blocking, and can have what was read put back."""

    def __init__(self, descriptor: int, poll: Callable[[], None]) -> None:
        self._descriptor, self._poll = descriptor, poll
        self.unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.unread or self._wait_for(len(view))
        data, self.unread = data[: len(view)], data[len(view) :]
        view[: len(data)] = data
        return len(data)

    def _wait_for(self, size: int) -> bytes:
        deadline, waiting = time.monotonic() + PIPE_SECONDS, select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        # Standard input may block, and is not ours to change. A pipe that never had a writer is
        # never ready, so one that does not block is simply read.
        while time.monotonic() < deadline:
            if not os.get_blocking(self._descriptor) or waiting.poll(0):
                with contextlib.suppress(BlockingIOError):
                    return os.read(self._descriptor, size)
            self._poll()
            waiting.poll(50)
        raise InputError(f"nothing has come through the pipe for {PIPE_SECONDS} s")


class Input:
    """An open file's contents, unpacked."""

    def __init__(self, descriptor: int, poll: Callable[[], None]) -> None:
        self._poll = poll
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            raise InputError("it is not a regular file or a pipe")
        self._plain = descriptor if stat.S_ISREG(mode) else None
        self._packing = ""
        pipe, start = _Pipe(descriptor, poll), b""
        while len(start) < _LONGEST_MAGIC and (more := pipe.read(_LONGEST_MAGIC)):
            start += more
        pipe.unread = start
        self._stream: IO[bytes] = io.BufferedReader(pipe)
        for magic, (name, reader) in _READERS.items():
            if start.startswith(magic):
                self._plain, self._packing = None, name
                self._stream = cast(IO[bytes], reader(self._stream))
        self.head = self._read(_HEAD)
        if not self.head:
            raise InputError("the file is empty")
        for offset, magic, cause in _FOREIGN:
            if self.head.startswith(magic, offset):
                raise InputError(cause)

    @property
    def is_elf(self) -> bool:
        return self.head.startswith(b"\x7fELF")

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"its {self._packing} data is cut short or damaged: {error}") from None

    def chunks(self, limit: int, refusal: str) -> Iterator[bytes]:
        """Yield all of it, once."""
        chunk, total = self.head, 0
        while chunk:
            if (total := total + len(chunk)) > limit:
                raise InputError(refusal)
            yield chunk
            self._poll()
            chunk = self._read(_CHUNK)

    @contextlib.contextmanager
    def dump_path(self, scratch: str | None) -> Iterator[str]:
        """Give a path, for any process of this user, to the dump as a plain file."""
        if not self.is_elf or len(self.head) < 64:
            raise InputError("it is not an ELF file")
        if self.head[16:18] != _CORE:
            raise InputError("it is an ELF file, but not a GPU core dump")
        if self.head[18:20] != _CUDA:
            raise InputError('it is a host core file; open that with "core-file"')
        if self._plain is not None:
            yield f"/proc/{os.getpid()}/fd/{self._plain}"
            return
        import tempfile  # Slow to load, for a dump that does not need it.

        refusal = f"it is more than the limit of {MAX_UNPACKED >> 30} GiB; unpack it into a file"
        with contextlib.ExitStack() as stack:
            try:
                copy = stack.enter_context(tempfile.TemporaryFile(dir=scratch, buffering=0))
                with open(copy.fileno(), "wb", closefd=False) as stream:
                    stream.writelines(self.chunks(MAX_UNPACKED, refusal))
            except OSError as error:
                cause = f"cannot unpack it (TMPDIR says where): {error.strerror}"
                raise InputError(cause) from None
            yield f"/proc/{os.getpid()}/fd/{copy.fileno()}"


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str], poll: Callable[[], None] = lambda: None
) -> Iterator[Input]:
    """Open a file, or with "-" standard input. `poll` is called often, and may raise to give up."""
    try:
        descriptor = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    try:
        yield Input(descriptor, poll)
    finally:
        os.close(descriptor)
