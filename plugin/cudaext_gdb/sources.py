"""Keeps copies of sources that exist only while they are compiled."""

import os

import gdb

from cudaext_gdb import process
from cudaext_gdb.session import current

#: Larger sources are not kept, nor more than this many.
MAX_SIZE = 16 << 20
MAX_COPIES = 4096
_SUFFIXES = (b".cu", b".cuh", b".ptx", b".py")
_CURRENT_DIRECTORY = 2**32 - 100  # AT_FDCWD

#: By base name, oldest first: the name that the compiler was given, and our copy.
_copies: dict[str, list[tuple[str, str]]] = {}
_chosen: dict[tuple[int, str], str] = {}
_count = 0


def forget_run() -> None:
    """The next run may find a warm cache. Only a full path is sure to mean the same text then."""
    for known in _copies.values():
        known[:] = [(name, copy) for name, copy in known if os.path.isabs(name)]
    _chosen.clear()


def _keep(name: str, text: bytes | None) -> None:
    global _count
    base = os.path.basename(name)
    if text is None or base in ("", ".", "..") or sum(map(len, _copies.values())) >= MAX_COPIES:
        return
    _count += 1
    folder = os.path.join(current.directory, "source", str(_count))
    os.makedirs(folder)
    with open(os.path.join(folder, base), "wb") as copy:
        copy.write(text)
    _copies.setdefault(base, []).append((name, copy.name))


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
            _keep(path, file.read())
    except OSError:
        return  # The program's own call is about to fail in the same way.
    if current.state == "live":
        current.engine.refresh_source(path)


def replacements(module: int, files: list[str]) -> dict[str, str]:
    """Return our copy of each of a module's source files that has one."""
    for path in files:
        known = _copies.get(os.path.basename(path), [])
        named = [copy for name, copy in known if f"/{path}".endswith("/" + name.lstrip("/"))]
        if named and (module, path) not in _chosen and (copy := _choose(module, named)):
            _chosen[module, path] = copy
    return {path: _chosen[module, path] for path in files if (module, path) in _chosen}


def _choose(module: int, copies: list[str]) -> str | None:
    """Programs reuse names such as `kernel.cu`: take the newest text that has the kernels."""
    from cudaext.linespec import last_identifier

    kernels = [last_identifier(f.name) or "" for f in current.engine.functions(module) if f.kernel]
    if len(copies) == 1:
        return copies[0]
    for copy in reversed(copies):
        with open(copy, "rb") as file:
            text = file.read()
        if any(os.fsencode(kernel) in text for kernel in kernels):
            return copy
    return None
