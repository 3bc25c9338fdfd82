"""A local process, through /proc: its libraries and their variables.

Addresses come from the files' export tables, so gdb need read no library's symbols.
"""

import contextlib
import os
import re
from collections.abc import Iterable

import gdb

from cudaext import _native
from cudaext.text import os_name


class Library:
    def __init__(self, pid: int, path: str, base: int) -> None:
        self.pid, self.path, self.base = pid, path, base
        self._offsets: dict[str, int | None] = {}

    def addresses(self, names: Iterable[str]) -> dict[str, int]:
        """Return the addresses of those of `names` that the library exports."""
        wanted = set(names)
        if missing := wanted - self._offsets.keys():
            found = _native.exported_symbols(self.path, missing)
            self._offsets.update({name: found.get(name) for name in missing})
        return {n: self.base + offset for n in wanted if (offset := self._offsets[n]) is not None}

    def address(self, name: str) -> int:
        if address := self.addresses([name]).get(name):
            return address
        raise gdb.GdbError(f"{self.path} does not export {name}; is it the NVIDIA driver's?")

    def read(self, name: str, size: int = 4) -> int:
        return int.from_bytes(read_memory(self.pid, self.address(name), size), "little")

    def write(self, name: str, value: int) -> None:
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), value.to_bytes(4, "little"), self.address(name))


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Read up to `size` bytes; fewer if the mapping ends."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def read_string(pid: int, address: int, limit: int) -> bytes | None:
    """Return the C string at `address`, or None if it is null or longer than `limit`."""
    text = b""
    while address and len(text) <= limit:
        chunk, end, _ = read_memory(pid, address + len(text), 4096 + len(text)).partition(b"\0")
        text += chunk
        if end:
            return text
    return None


def libraries(pid: int, names: str) -> list[Library]:
    """Return the mapped libraries whose file names start with a match of the pattern `names`."""
    with open(f"/proc/{pid}/maps", "rb") as maps:
        text = maps.read()
    found: dict[bytes, int] = {}
    for name in re.finditer(b"/(?:" + names.encode() + rb")[^/\n]*$", text, re.MULTILINE):
        span, _, offset, _, _, path = text[
            text.rfind(b"\n", 0, name.start()) + 1 : name.end()
        ].split(None, 5)
        if int(offset, 16) == 0 and not path.endswith(b" (deleted)"):
            # Two segments can both start in the file's first page.
            found.setdefault(path, int(span.split(b"-")[0], 16))
    return [Library(pid, reachable(pid, os.fsdecode(path)), base) for path, base in found.items()]


def reachable(pid: int, path: str) -> str:
    """Return a path by which we can open the process's `path`, also if it is in a container."""
    with contextlib.suppress(OSError):
        if not os.path.samefile(f"/proc/{pid}/ns/mnt", "/proc/self/ns/mnt"):
            return f"/proc/{pid}/root{path}"
    return path


def embeds_gpu_code(path: str) -> bool:
    """Return whether nvcc has put GPU code in a file, which gdb may name as its target's."""
    if path.startswith("target:"):
        path = reachable(gdb.selected_inferior().pid, path.removeprefix("target:"))
    try:
        return os.path.isfile(os_name(path)) and _native.embeds_gpu_code(path)
    except _native.Error:
        return False


def lives(pid: int) -> bool:
    """Return whether the process has not ended. One that has may be listed still, as a zombie."""
    return os.path.exists(f"/proc/{pid}/exe")


def parent_of(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb") as status:
        return int(status.read().rpartition(b")")[2].split()[1])


def runs_untraced(pid: int) -> bool:
    """Return whether the process lives on with no debugger, as it does after `detach`."""
    try:
        with open(f"/proc/{pid}/status", "rb") as status:
            return lives(pid) and b"TracerPid:\t0\n" in status.read()
    except OSError:
        return False
