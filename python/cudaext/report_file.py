"""Reports on disk. Use it through `report.save` and `report.load`."""

import contextlib
import gzip
import json
import os
import stat
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

from cudaext.files import replacing
from cudaext.report import SCHEMA, VERSION, Report, ReportError
from cudaext.shape import ShapeError, checker

#: The most bytes of JSON, after decompression, in one report.
SIZE_LIMIT = 64 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK = 1 << 16

Path = str | os.PathLike[str]


def write(document: object, path: Path) -> None:
    """Replace `path` with `document` as JSON, gzipped if the name ends in `.gz`."""
    data = json.dumps(document).encode() + b"\n"
    if os.fspath(path).endswith(".gz"):
        data = gzip.compress(data)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # Renaming would replace a device or a pipe, such as /dev/stdout.
            with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb") as stream:
                os.set_blocking(stream.fileno(), True)
                stream.write(data)
        else:
            with replacing(path) as file:
                file.write(data)
    except OSError as error:
        raise ReportError(path, f"cannot write the report: {error.strerror}") from error


def is_dump(path: Path) -> bool:
    """Tell a core dump (ELF, perhaps gzipped) from anything else. Raises ReportError."""
    with _opened(path) as stream:
        return stream.read(4) == b"\x7fELF"


def read(path: Path) -> Report:
    """Read and check the report at `path`. Raises ReportError."""
    data = bytearray()
    with _opened(path) as stream:
        while chunk := stream.read(_CHUNK):
            data += chunk
            if len(data) > SIZE_LIMIT:
                raise ReportError(path, f"larger than a report may be ({SIZE_LIMIT >> 20} MiB)")
    if not data:
        raise ReportError(path, "the file is empty")
    if data.startswith(b"\xfd7zXZ"):
        raise ReportError(path, 'compressed with xz; unpack it with "xz -d" first')
    try:
        document = json.loads(data.decode())
    except RecursionError:
        raise ReportError(path, "not a report: nested too deeply") from None
    except ValueError as error:
        raise ReportError(path, f"not valid JSON: {error}") from error
    return _checked(document, path)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    try:
        # Opening a pipe that has no writer would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ReportError(path, "not a regular file")
        with open(path, "rb") as stream:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == _GZIP_MAGIC else stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ReportError(path, f"damaged gzip data: {error}") from error
    except OSError as error:
        raise ReportError(path, f"cannot be read: {error.strerror}") from error


def _checked(document: Any, path: Path) -> Report:
    if not isinstance(document, dict) or document.get("schema") != SCHEMA:
        raise ReportError(path, f'not a report: its "schema" is not "{SCHEMA}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ReportError(path, "damaged report: version must be a positive integer")
    if version > VERSION:
        raise ReportError(
            path, f"report version {version} is newer than version {VERSION}; upgrade cudaext"
        )
    try:
        checker(Report)(document)
    except ShapeError as error:
        raise ReportError(
            path, f"damaged report: {error.where[1:]} must be {error.expected}"
        ) from error
    report = cast(Report, document)
    for number, kernel in enumerate(report["kernels"]):
        groups = kernel["groups"]
        if any(not 0 <= index < len(groups) for group in groups for index in group["waits_for"]):
            raise ReportError(
                path, f"damaged report: a waits_for in kernels[{number}] names no group"
            )
    return report
