"""Makes `x/i` and `disassemble` show SASS in GPU code."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from cudaext import _native
from cudaext.text import printable
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import EXPECTED

if TYPE_CHECKING:
    from gdb.disassembler import DisassembleInfo

    from cudaext_gdb.gdbx.disassemblers import InFront

_FUNCTIONS_KEPT = 32


class _Sass:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._disassembler: InFront | None = None
        #: A function's instructions, or why there are none.
        self._listings: dict[tuple[GpuSession, int, int, str | None], dict[int, str] | str] = {}

    def offer(self, *_: object) -> None:
        """At each stop, in case the user has added a disassembler of their own."""
        from cudaext_gdb.gdbx.disassemblers import InFront

        for gpu in [it.gpu for it in self._registry.sessions if it.active and it.gpu][:1]:
            self._disassembler = self._disassembler or InFront("cudaext", self._decode)
            self._disassembler.register(gpu.architecture().name())

    def forget(self, _: GpuSession) -> None:
        self._listings.clear()

    def _decode(self, info: DisassembleInfo) -> tuple[int, str] | None:
        for session in self._registry.sessions:
            if session.active and session.gpu and info.progspace == session.gpu.progspace:
                with contextlib.suppress(*EXPECTED):
                    if place := session.engine.place(info.address):
                        return self._instruction(session, place, info.address)
        return None

    def _instruction(self, session: GpuSession, place: _native.Place, at: int) -> tuple[int, str]:
        from cudaext import nvdisasm

        key = session, place.module, place.entry, nvdisasm.find()
        if len(self._listings) > _FUNCTIONS_KEPT:
            self._listings.clear()
        try:
            if key not in self._listings:
                code, folder = session.engine.code(place.entry), session.shared.scratch.path
                self._listings[key] = nvdisasm.disassemble(
                    code, place.entry, place.architecture, folder
                )
            listing = self._listings[key]
        except nvdisasm.Failure as error:
            listing = self._listings[key] = str(error)
        except EXPECTED as error:
            listing = str(error)
        # A fault can be reported one byte into its instruction.
        skew = (at - place.entry) % nvdisasm.INSTRUCTION_SIZE
        text = f"<{listing}>" if isinstance(listing, str) else listing.get(at - skew, "<unknown>")
        return nvdisasm.INSTRUCTION_SIZE - skew, printable(text)


def register(registry: Registry) -> None:
    sass = _Sass(registry)

    def offer(*_: object) -> None:
        if registry.gpus:
            sass.offer()

    registry.on_begin.append(offer)
    registry.on_stop.append(offer)
    registry.on_end.append(sass.forget)
