"""Finds out which of the program's memory a command has read, from gdb's data cache."""

import re

import gdb

from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.parameters import set_to

#: The size of the lines of an exact log.
WORD = 4


class ReadLog:
    def __init__(self) -> None:
        self.on = False
        self._line_size: object = None

    def start(self, exact: bool) -> None:
        """Have gdb cache all memory, unless the user has memory regions of their own."""
        if not self.on and not re.search(r"^\d+ +[yn]", run("info mem"), re.MULTILINE):
            run("mem 0 0 rw cache")
            self.on = True
            if exact:
                self._line_size = gdb.parameter("dcache line-size")
                set_to("dcache line-size", WORD)
        run("maint flush dcache")

    def take(self) -> list[range]:
        """Return the lines read since the last call; of very many, the last few thousand."""
        text = run("info dcache") if self.on else ""
        size = re.search(r"lines of (\d+) bytes", text)
        starts = [int(it, 16) for it in re.findall(r"^Line \d+: address (\w+)", text, re.MULTILINE)]
        if starts:
            run("maint flush dcache")
        return [range(start, start + int(size[1])) for start in starts if size]

    def stop(self) -> None:
        if self.on:
            self.on = False
            run("mem auto")
        if self._line_size is not None:
            set_to("dcache line-size", self._line_size)
            self._line_size = None
