"""Keeps copies of sources that exist only while they are compiled."""

import itertools
import os
from typing import NamedTuple

import gdb

from cudaext_gdb import process
from cudaext_gdb.session import current

#: Larger sources are not kept. Past this many, the oldest is dropped.
MAX_SIZE = 16 << 20
MAX_COPIES = 4096
_SUFFIXES = (b".cu", b".cuh", b".ptx", b".py")
_CURRENT_DIRECTORY = 2**32 - 100  # AT_FDCWD


class _Source(NamedTuple):
    #: What the compiler was told.
    name: str
    digest: bytes
    #: It was a file, which the program may have written again since.
    deleted: bool


#: The path of each copy, oldest first.
_copies: dict[_Source, str] = {}
_chosen: dict[tuple[int, str], str] = {}
_serial = itertools.count(1)


def forget_run() -> None:
    """The next run may find a warm cache. Only a full path is sure to mean the same text then."""
    for source in [source for source in _copies if not os.path.isabs(source.name)]:
        _drop(source)
    _chosen.clear()


def _drop(source: _Source) -> None:
    copy = _copies.pop(source)
    os.unlink(copy)
    os.rmdir(os.path.dirname(copy))


def _keep(name: str, text: bytes | None, deleted: bool = False) -> None:
    import hashlib

    base = os.path.basename(name)
    if text is None or base in ("", ".", ".."):
        return
    source = _Source(name, hashlib.sha256(text).digest(), deleted)
    copy = _copies.pop(source, None)
    if copy is None:
        folder = os.path.join(current.directory, "source", str(next(_serial)))
        os.makedirs(folder)
        copy = current.store(os.path.join(folder, base), text)
    _copies[source] = copy
    if len(_copies) > MAX_COPIES:
        _drop(next(iter(_copies)))


def on_nvrtc_program() -> None:
    """At nvrtcCreateProgram(program, source, name, header count, headers, header names)."""
    pid = gdb.selected_inferior().pid

    def keep(name: int, text: int) -> None:
        given = process.read_string(pid, name, 4096) or b"default_program"
        _keep(os.fsdecode(given), process.read_string(pid, text, MAX_SIZE))

    def entry(table: int, index: int) -> int:
        return int.from_bytes(process.read_memory(pid, table + 8 * index, 8), "little")

    keep(process.argument(2), process.argument(1))
    for index in range(min(process.argument(3) % 2**32, MAX_COPIES)):
        keep(entry(process.argument(5), index), entry(process.argument(4), index))


def on_unlink() -> None:
    _before_deletion(_CURRENT_DIRECTORY, process.argument(0))


def on_unlinkat() -> None:
    _before_deletion(process.argument(0) % 2**32, process.argument(1))


def _before_deletion(folder: int, address: int) -> None:
    pid = gdb.selected_inferior().pid
    try:
        name = process.read_string(pid, address, 4096) or b""
        if not name.endswith(_SUFFIXES):
            return
        link = "cwd" if folder == _CURRENT_DIRECTORY else f"fd/{folder}"
        path = os.path.normpath(os.path.join(os.readlink(f"/proc/{pid}/{link}"), os.fsdecode(name)))
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_SIZE:
            return
        with open(path, "rb") as file:
            _keep(path, file.read(), deleted=True)
    except OSError:
        return  # The program's own call is about to fail in the same way.
    if current.state == "live":
        current.engine.refresh_source(path)


def replacements(module: int, files: list[str]) -> dict[str, str]:
    """Return our copy of each of a module's source files that has one."""
    import filecmp

    for path in files:
        named = [it for it in _copies if f"/{path}".endswith("/" + it.name.lstrip("/"))]
        if not named or (module, path) in _chosen:
            continue
        texts = [_copies[it] for it in named]
        if named[-1].deleted and os.path.isfile(path) and not filecmp.cmp(path, texts[-1], False):
            texts.append(path)
        if (text := _choose(module, texts)) and text != path:
            _chosen[module, path] = text
    return {path: _chosen[module, path] for path in files if (module, path) in _chosen}


def _choose(module: int, copies: list[str]) -> str | None:
    """Programs reuse names such as `kernel.cu`: take the newest text that has the kernels."""
    from cudaext.placement.linespec import last_identifier

    kernels = [last_identifier(f.name) or "" for f in current.engine.functions(module) if f.kernel]
    if len(copies) == 1:
        return copies[0]
    for copy in reversed(copies):
        with open(copy, "rb") as file:
            text = file.read()
        if any(os.fsencode(kernel) in text for kernel in kernels):
            return copy
    return None
