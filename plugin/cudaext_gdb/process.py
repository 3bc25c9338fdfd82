"""A local host process: its libraries, their variables, and hidden breakpoints in them.

Addresses come from the files' export tables, so gdb need read no library's symbols.
"""

import os
import re
from collections.abc import Callable, Iterable

import gdb

from cudaext import _native
from cudaext_gdb.guest import guarded, run

Action = Callable[[], bool | None]

_unmapped: list["Hook"] = []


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
    found: list[Library] = []
    for name in re.finditer(b"/(?:" + names.encode() + rb")[^/\n]*$", text, re.MULTILINE):
        span, _, offset, _, _, path = text[
            text.rfind(b"\n", 0, name.start()) + 1 : name.end()
        ].split(None, 5)
        # Two segments can both start in the file's first page.
        first = int(offset, 16) == 0 and os.fsdecode(path) not in (it.path for it in found)
        if first and not path.endswith(b" (deleted)"):
            found.append(Library(pid, os.fsdecode(path), int(span.split(b"-")[0], 16)))
    return found


def lives(pid: int) -> bool:
    """Return whether the process has not ended. One that has may be listed still, as a zombie."""
    return os.path.exists(f"/proc/{pid}/exe")


def runs_untraced(pid: int) -> bool:
    """Return whether the process lives on with no debugger, as it does after `detach`."""
    try:
        with open(f"/proc/{pid}/status", "rb") as status:
            return lives(pid) and b"TracerPid:\t0\n" in status.read()
    except OSError:
        return False


def argument(index: int) -> int:
    """Return an integer or pointer argument, at the first instruction of an x86-64 function."""
    return (
        int(gdb.newest_frame().read_register(("rdi", "rsi", "rdx", "rcx", "r8", "r9")[index]))
        % 2**64
    )


class Hook(gdb.Breakpoint):
    """A hidden breakpoint in the selected inferior. It stops only if `action` returns True."""

    def __init__(self, address: int, action: Action) -> None:
        self._inferior = gdb.selected_inferior().num
        self._action = guarded(action)
        super().__init__(f"*{address:#x}", internal=True)
        self.silent = True

    def stop(self) -> bool:
        return bool(self._action())

    def confine(self) -> None:
        """gdb copies a breakpoint at an address to every inferior, where it means nothing."""
        for location in self.locations:
            if location.enabled != (wanted := self._inferior in location.thread_groups):
                location.enabled = wanted


def remove(hooks: list[Hook]) -> None:
    while hooks:
        if (hook := hooks.pop()).is_valid():
            hook.delete()


def remove_unmapped(hooks: list[Hook]) -> None:
    """Remove hooks whose library has gone. gdb warns of each, unless a command captures that."""
    _unmapped.extend(hooks)
    run("python (lambda it: it.remove(it._unmapped))(__import__('cudaext_gdb').process)")
