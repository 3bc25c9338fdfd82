"""Reports on disk."""

import gzip
import json
import os
from typing import Any, cast

from cudaext import files, inputs
from cudaext.files import Path
from cudaext.report.schema import MERGED_SCHEMA, SCHEMA, VERSION, Report, ReportError
from cudaext.report.shape import ShapeError, checker

#: The most bytes of JSON, after decompression, in one report.
SIZE_LIMIT = 64 << 20


def write(document: object, path: Path) -> None:
    """Replace `path` with `document` as JSON, gzipped if the name ends in `.gz`."""
    data = json.dumps(document).encode() + b"\n"
    if os.fspath(path).endswith(".gz"):
        data = gzip.compress(data)
    try:
        with files.writing(path) as file:
            file.write(data)
    except OSError as error:
        raise ReportError(path, f"cannot write the report: {error.strerror}") from error


def save(report: Report, path: Path) -> None:
    """Write `report` as JSON, so that no reader sees part of it. Raises ReportError."""
    write(report, path)


def load(path: Path) -> Report:
    """Read and check a report, which may be compressed. Raises ReportError."""
    try:
        with inputs.opened(path) as file:
            return read(file, path)
    except inputs.InputError as error:
        raise ReportError(path, str(error)) from None


def read(file: inputs.Input, path: Path) -> Report:
    """Raises ReportError or InputError."""
    refusal = f"larger than a report may be ({SIZE_LIMIT >> 20} MiB)"
    return parse(b"".join(file.chunks(SIZE_LIMIT, refusal)), path)


def parse(data: bytes, path: Path) -> Report:
    try:
        document = json.loads(data)
    except RecursionError:
        raise ReportError(path, "not a report: nested too deeply") from None
    except ValueError as error:
        raise ReportError(path, f"not valid JSON: {error}") from error
    return _checked(document, path)


def _checked(document: Any, path: Path) -> Report:
    if isinstance(document, dict) and document.get("schema") == MERGED_SCHEMA:
        raise ReportError(path, "it is a merged report; give the reports that it was made from")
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
        lists = [group["waits_for"] for group in groups]
        lists += (it["groups"] + it["waits_for"] for it in kernel.get("barriers", ()))
        if any(not 0 <= index < len(groups) for indices in lists for index in indices):
            raise ReportError(
                path, f"damaged report: a waits_for in kernels[{number}] names no group"
            )
    return report
