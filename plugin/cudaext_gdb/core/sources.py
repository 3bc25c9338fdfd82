"""Keeps copies of sources that exist only while they are compiled."""

import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from cudaext.placement.linespec import last_identifier
from cudaext.text import decoded, encoded, os_name
from cudaext_gdb.core import process
from cudaext_gdb.core.scratch import Scratch
from cudaext_gdb.gdbx.hidden import argument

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


class Sources:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        #: The path of each copy, oldest first.
        self._copies: dict[_Source, str] = {}

    def forget_run(self) -> None:
        """The next run may find a warm cache. Only a full path surely means the same text then."""
        for source in [source for source in self._copies if not os.path.isabs(source.name)]:
            self._drop(source)

    def _drop(self, source: _Source) -> None:
        copy = self._copies.pop(source)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(copy)
            os.rmdir(os.path.dirname(copy))

    def _keep(self, name: str, text: bytes | None, deleted: bool = False) -> None:
        import hashlib

        base = os.path.basename(name)
        if text is None or base in ("", ".", ".."):
            return
        source = _Source(name, hashlib.sha256(text).digest(), deleted)
        copy = self._copies.pop(source, None)
        if copy is None:
            os.mkdir(folder := self._scratch.fresh("source"))
            copy = self._scratch.store(os.path.join(folder, os_name(base)), text)
        self._copies[source] = copy
        if len(self._copies) > MAX_COPIES:
            self._drop(next(iter(self._copies)))

    def on_nvrtc_program(self, pid: int) -> None:
        """At nvrtcCreateProgram(program, source, name, header count, headers, header names)."""

        def keep(name: int, text: int) -> None:
            given = process.read_string(pid, name, 4096) or b"default_program"
            self._keep(decoded(given), process.read_string(pid, text, MAX_SIZE))

        def entry(table: int, index: int) -> int:
            return int.from_bytes(process.read_memory(pid, table + 8 * index, 8), "little")

        keep(argument(2), argument(1))
        for index in range(min(argument(3) % 2**32, MAX_COPIES)):
            keep(entry(argument(5), index), entry(argument(4), index))

    def on_unlink(self, pid: int, at: bool) -> str | None:
        """At unlink, or with `at` unlinkat. Return the path, if it is a source and is now kept."""
        folder = argument(0) % 2**32 if at else _CURRENT_DIRECTORY
        try:
            name = process.read_string(pid, argument(at), 4096) or b""
            if not name.endswith(_SUFFIXES):
                return None
            link = f"/proc/{pid}/" + ("cwd" if folder == _CURRENT_DIRECTORY else f"fd/{folder}")
            path = os.path.normpath(os.path.join(os.readlink(link), os.fsdecode(name)))
            reachable = process.reachable(pid, path)
            if not os.path.isfile(reachable) or os.path.getsize(reachable) > MAX_SIZE:
                return None
            with open(reachable, "rb") as file:
                self._keep(decoded(path), file.read(), deleted=True)
        except OSError:
            return None  # The program's own call is about to fail in the same way.
        return decoded(path)

    def copy_of(self, path: str, kernels: Callable[[], list[str]]) -> str | None:
        """Return what stands for a source file of the module that has `kernels`, if anything."""
        named = [it for it in self._copies if f"/{path}".endswith("/" + it.name.lstrip("/"))]
        texts, file = [self._copies[it] for it in named], os_name(path)
        if named and named[-1].deleted and os.path.isfile(file) and _read(file) != _read(texts[-1]):
            texts.append(file)
        if len(texts) > 1:
            # Programs reuse names such as `kernel.cu`: take the newest text that has the kernels.
            words = [encoded(last_identifier(name) or "") for name in kernels()]
            newest = (it for it in reversed(texts) if any(map(_read(it).__contains__, words)))
            texts = [next(newest, file)]
        return decoded(texts[0]) if texts and texts[0] != file else None


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
