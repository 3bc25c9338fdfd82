"""Makes `x/i` and `disassemble` show SASS in GPU code."""

import functools
from typing import Any

import gdb
import gdb.disassembler
from gdb.disassembler import DisassembleInfo, Disassembler, DisassemblerResult

from cudaext import _native
from cudaext_gdb.guest import EXPECTED
from cudaext_gdb.session import current


@functools.lru_cache(maxsize=32)
def _listing(module: int, entry: int, architecture: int, tool: str | None) -> dict[int, str] | str:
    """Return a function's instructions, or why there are none."""
    from cudaext import nvdisasm

    try:
        return nvdisasm.disassemble(
            current.engine.code(entry), entry, architecture, current.directory
        )
    except nvdisasm.Failure as error:
        return str(error)


def _instruction(place: _native.Place, address: int) -> DisassemblerResult:
    from cudaext import nvdisasm
    from cudaext.text import printable

    # A fault can be reported one byte into its instruction.
    skew = (address - place.entry) % nvdisasm.INSTRUCTION_SIZE
    try:
        listing = _listing(place.module, place.entry, place.architecture, nvdisasm.find())
    except EXPECTED as error:
        listing = str(error)
    text = f"<{listing}>" if isinstance(listing, str) else listing.get(address - skew, "<unknown>")
    return DisassemblerResult(nvdisasm.INSTRUCTION_SIZE - skew, printable(text))


class _Sass(Disassembler):
    def __init__(self) -> None:
        super().__init__("cudaext")
        #: The disassembler that would have been asked in our place.
        self.displaced: Any = None

    def __call__(self, info: DisassembleInfo) -> DisassemblerResult | None:
        if current.active and current.gpu is not None and info.progspace == current.gpu.progspace:
            try:
                if (place := current.engine.place(info.address)) is not None:
                    return _instruction(place, info.address)
            except EXPECTED:
                pass
        # gdb asks one disassembler only, and prefers an architecture's own to the global one.
        other = self.displaced or getattr(gdb.disassembler, "_disassemblers_dict", {}).get(None)
        return other(info) if other else None


_sass: Any = _Sass()  # The stubs of gdb ask for a class where gdb takes an instance.


def register() -> None:
    """Stand in front of any other disassembler for the GPU inferior. Safe to repeat."""
    if current.gpu is not None and current.gpu.is_valid():
        before = gdb.disassembler.register_disassembler(_sass, current.gpu.architecture().name())
        if before is not _sass:
            _sass.displaced = before


gdb.events.exited.connect(lambda _: _listing.cache_clear())
