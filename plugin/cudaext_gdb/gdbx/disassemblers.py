"""gdb asks one disassembler only. This one passes on what it does not want."""

from collections.abc import Callable
from typing import Any

import gdb.disassembler
from gdb.disassembler import DisassembleInfo, Disassembler, DisassemblerResult

#: Gives an instruction's length and text, or None.
Decoder = Callable[[DisassembleInfo], tuple[int, str] | None]


class InFront(Disassembler):
    def __init__(self, name: str, decode: Decoder) -> None:
        super().__init__(name)
        self._decode = decode
        #: The disassembler that would have been asked in our place.
        self._displaced: Any = None

    def __call__(self, info: DisassembleInfo) -> DisassemblerResult | None:
        if found := self._decode(info):
            return DisassemblerResult(*found)
        # gdb prefers an architecture's own to the global one (test_machine.py).
        other = self._displaced or getattr(gdb.disassembler, "_disassemblers_dict", {}).get(None)
        return other(info) if other else None

    def register(self, architecture: str) -> None:
        """Safe to repeat."""
        instance: Any = self  # The stubs of gdb ask for a class where gdb takes an instance.
        before: Any = gdb.disassembler.register_disassembler(instance, architecture)
        if before is not self:
            self._displaced = before
