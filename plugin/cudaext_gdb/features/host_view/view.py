"""Gives a host frame's reads the device's values, and tells of those that have not had them.

Before a command, what the frame points to is copied into the host. Afterwards gdb's cache shows
whether it has read anything else of the device's. Values that are printed are fetched anew.
"""

import contextlib
import itertools
import signal
import struct
import threading

import gdb

from cudaext import _native
from cudaext_gdb.core import shadows
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.core.shadows import Shadow
from cudaext_gdb.features.host_view import printers
from cudaext_gdb.features.host_view.mirror import LAST_PAGE, PAGE, Mirror
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.output import EXPECTED, guarded, warn
from cudaext_gdb.gdbx.reads import WORD, ReadLog
from cudaext_gdb.gdbx.signals import blocked

_MOST_POINTERS = 64
_LARGEST_FRAME = 64 << 10
_LARGEST_SHADOW = 1 << 20
_FRONT_END_SECONDS = 0.25


class _Unit:
    def __init__(self, block: gdb.Block) -> None:
        self.shadows = shadows.in_unit(block)
        self.pointers = [
            symbol
            for symbol in (*block, *block.global_block)
            if symbol.addr_class == gdb.SYMBOL_LOC_STATIC
            and symbol.type is not None
            and symbol.type.strip_typedefs().code == gdb.TYPE_CODE_PTR
        ]


class HostView:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._log = ReadLog()
        self._mirrors: dict[int, Mirror] = {}
        #: By inferior, and the address of the unit's code.
        self._units: dict[tuple[int, int], _Unit] = {}
        #: What gdb has read that no frame points to, oldest first.
        self._missed: list[range] = []
        #: What has been printed with its true value.
        self.served: list[range] = []
        self._timer: threading.Timer | None = None
        gdb.events.free_objfile.connect(lambda _: self._units.clear())
        gdb.events.new_objfile.connect(lambda _: self._units.clear())
        gdb.events.gdb_exiting.connect(lambda _: self._timer.cancel() if self._timer else None)

    def session(self) -> GpuSession | None:
        """Return the selected host's, if its GPU can be read now."""
        session = self._registry.owner(gdb.selected_inferior())
        usable = (
            session and session.active and session.has_target and not session.engine.status().busy
        )
        return session if session and usable and session.gpu_thread().is_stopped() else None

    def mirror(self) -> Mirror | None:
        session = self._registry.owner(inferior := gdb.selected_inferior())
        if session and session.host == inferior and inferior.pid not in self._mirrors:
            self._mirrors[inferior.pid] = Mirror(session, inferior.pid)
        return self._mirrors.get(inferior.pid)

    def _unit(self, symtab: gdb.Symtab | None) -> _Unit | None:
        if symtab is None:
            return None
        block = symtab.static_block()
        key = gdb.selected_inferior().num, block.start
        if key not in self._units:
            self._units[key] = _Unit(block)
        return self._units[key]

    def shadow_at(self, address: int) -> Shadow | None:
        for variable in queries.variables_at(address):
            unit = self._unit(variable.symtab)
            for shadow in unit.shadows if unit else ():
                if address in shadow.span:
                    return shadow
        return None

    def printer_for(self, value: gdb.Value) -> object:
        return printers.choose(value, self)

    def before_command(self, reach: int) -> None:
        self.served.clear()
        self._fetch(reach)
        self._log.start(exact=reach <= _LARGEST_FRAME)

    def _fetch(self, reach: int) -> None:
        session, mirror = self.session(), self.mirror()
        if not session or not mirror or not gdb.selected_thread().is_stopped():
            return
        frame = gdb.selected_frame()
        unit = self._unit(frame.find_sal().symtab)
        words = _words_in(frame)
        for symbol in unit.pointers if unit else ():
            with contextlib.suppress(gdb.error):
                words.append(int(symbol.value()))
        wanted = dict.fromkeys(filter(mirror.is_reserved, words))
        for address in itertools.islice(wanted, _MOST_POINTERS):
            mirror.fetch(address, reach)
        known = list(unit.shadows) if unit else []
        for span in self._missed:
            mirror.fetch(span.start, len(span) + reach)
            known += self._shadows_in(span)
        for shadow in known:
            if shadow.managed or len(shadow.span) > _LARGEST_SHADOW:
                continue
            if not isinstance(found := shadows.on_device(session, shadow), str):
                with contextlib.suppress(_native.Unavailable):
                    mirror.replace(
                        shadow.span.start, session.engine.read_global(found.address, found.size)
                    )

    def _shadows_in(self, span: range) -> list[Shadow]:
        self.shadow_at(span.start)
        number = gdb.selected_inferior().num
        return [
            shadow
            for key, unit in self._units.items()
            for shadow in (unit.shadows if key[0] == number else ())
            if _overlap(shadow.span, span)
        ]

    def _untrue(self) -> str | None:
        """Return what to say of the reads since the last call, if any was not of the device's."""
        session, mirror = self.session(), self.mirror()
        lines = [it for it in self._log.take() if not any(_overlap(it, s) for s in self.served)]
        pages = {line.start // PAGE: line for line in lines}
        for page, line in sorted(pages.items()) if mirror else ():
            if mirror and page not in mirror.copied and mirror.is_reserved(line.start):
                if not session:
                    return (
                        f"The memory at {line.start:#x} is probably the device's, and then "
                        "that was not the device's value. $gpu(PTR, COUNT) reads it."
                    )
                if mirror.is_on_device(line.start):
                    mirror.fetch(line.start, 1)
                    self._missed = [*self._missed[-_MOST_POINTERS:], line]
                    remedy = (
                        "Repeat the command" if page in mirror.copied else f"There, {LAST_PAGE}"
                    )
                    return (
                        f"What was read near {line.start:#x} is not the device's value. {remedy}."
                    )
        ends = {line.stop for line in lines}
        for line in (it for it in lines if len(it) == WORD and it.start not in ends):
            shadow = self.shadow_at(line.start)
            if (
                shadow
                and not shadow.managed
                and not (mirror and mirror.has_replaced(shadow.span.start))
            ):
                self._missed = [*self._missed[-_MOST_POINTERS:], line]
                found = shadows.on_device(session, shadow) if session else shadows.NO_GPU
                remedy = found if isinstance(found, str) else "repeat the command"
                return f"What was read of {shadow.name} is not the device's value: {remedy}."
        return None

    def after_command(self) -> None:
        try:
            if self._log.on and (complaint := self._untrue()):
                raise gdb.GdbError(complaint)
        finally:
            if self._timer is None:
                self.put_back()

    def put_back(self) -> None:
        self._log.stop()
        for mirror in self._mirrors.values():
            with contextlib.suppress(OSError):
                mirror.put_back()

    def forget_contents(self) -> None:
        self.put_back()
        self._mirrors.clear()

    def forget(self) -> None:
        """The program is about to run."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        self.forget_contents()

    def serve_front_end(self, reach: int) -> None:
        """Its commands have no hooks, so the same is done at the stop, and now and then in it."""

        def again() -> None:
            if self._timer is timer:
                self.serve_front_end(reach)

        on_host = not self._registry.is_gpu(gdb.selected_inferior()) and self.session()
        with contextlib.suppress(*EXPECTED):
            if on_host and self._log.on and (complaint := self._untrue()):
                warn(complaint)
            if on_host:
                self._fetch(reach)
            self._log.start(exact=False) if on_host else self._log.stop()
        self._timer = timer = threading.Timer(_FRONT_END_SECONDS, gdb.post_event, [guarded(again)])
        timer.daemon = True
        with blocked(*signal.valid_signals()):
            timer.start()

    def on_write(self, address: int, size: int) -> None:
        """A write lands in the host's copy, and is gone at the next command."""
        mirror, shadow = self.mirror(), self.shadow_at(address)
        if (
            shadow
            and not shadow.managed
            or mirror
            and self.session()
            and mirror.is_on_device(address)
        ):
            warn(
                "Nothing was written: the host cannot reach that memory. Select a GPU thread first."
            )
            self.forget_contents()
        elif mirror and not self.session() and mirror.is_reserved(address):
            warn(
                "If that is device memory, the write has not reached it. Select a GPU thread first."
            )


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def _words_in(frame: gdb.Frame) -> list[int]:
    """Return what a frame has in its registers and on its stack, and what was last examined."""
    words = []
    with contextlib.suppress(gdb.error):
        low, older = int(frame.read_register("sp")) - 128, frame.older()
        while older is not None and int(older.read_register("sp")) <= low + 128:
            older = older.older()  # It was inlined.
        high = int(older.read_register("sp")) if older else low + PAGE
        for start in range(low, min(high, low + _LARGEST_FRAME), 256):  # The stack may end.
            data = bytes(
                gdb.selected_inferior().read_memory(start, min(256, high - start) // 8 * 8)
            )
            words += [word for (word,) in struct.iter_unpack("<Q", data)]
    for name in ("$rbx", "$r12", "$r13", "$r14", "$r15", "$rdi", "$rsi", "$rdx", "$rcx", "$_", "$"):
        with contextlib.suppress(gdb.error):
            words.append(int(gdb.parse_and_eval(name)))
    return words
