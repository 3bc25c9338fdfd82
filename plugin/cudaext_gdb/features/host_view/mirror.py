"""Copies device memory to where gdb reads it in the host.

The driver reserves device addresses in the host with mappings that allow no access. The program
cannot see what is in them. gdb can, and nothing lets us answer its reads.
"""

import os
import re

from cudaext import _native
from cudaext_gdb.core.session import GpuSession

PAGE = 4096
LAST_PAGE = "the driver cannot read past the last whole 4 kB of an allocation"
_LARGEST_READ = 2 << 20


class Mirror:
    """For one process, until it resumes."""

    def __init__(self, session: GpuSession, pid: int) -> None:
        self._session, self._pid = session, pid
        with open(f"/proc/{pid}/maps", "rb") as file:
            found = re.findall(rb"^(\w+)-(\w+) ---", file.read(), re.MULTILINE)
        self._reserved = [range(int(low, 16), int(high, 16)) for low, high in found]
        #: The numbers of the pages that have been copied, and of those that cannot be.
        self.copied: set[int] = set()
        self._unreadable: set[int] = set()
        self._replaced: dict[int, bytes] = {}

    def is_reserved(self, address: int) -> bool:
        return any(address in each for each in self._reserved)

    def is_on_device(self, address: int) -> bool:
        """The driver may be unable to read an allocation's last page, but not the one before."""
        return self.is_reserved(address) and any(
            self._read(at, 1) for at in (address, address // PAGE * PAGE - 1)
        )

    def _read(self, address: int, size: int) -> bytes | None:
        try:
            return self._session.engine.read_global(address, size)
        except _native.Unavailable:
            return None

    def fetch(self, address: int, size: int) -> None:
        """Copy from `address` on, as far as the device has memory."""
        page, end, count = address // PAGE, -(-(address + size) // PAGE), _LARGEST_READ // PAGE
        while page < end and page not in self._unreadable and self.is_reserved(page * PAGE):
            if page in self.copied:
                page += 1
                continue
            whole = _LARGEST_READ // PAGE
            count = min(count, end - page, whole - page % whole)
            last = (page + count) * PAGE - 1
            if data := self.is_reserved(last) and self._read(page * PAGE, count * PAGE):
                self._write(page * PAGE, data)
                self.copied.update(range(page, page + count))
                page, count = page + count, count * 2
            elif count == 1:
                self._unreadable.add(page)
            else:
                count //= 2

    def _write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self._pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def replace(self, address: int, data: bytes) -> None:
        """Change what the program can see, until `put_back`."""
        with open(f"/proc/{self._pid}/mem", "rb", buffering=0) as memory:
            self._replaced.setdefault(address, os.pread(memory.fileno(), len(data), address))
        self._write(address, data)

    def has_replaced(self, address: int) -> bool:
        return address in self._replaced

    def put_back(self) -> None:
        while self._replaced:
            self._write(*self._replaced.popitem())
