"""Watchpoints on device memory.

gdb has no such kind, so each has one of gdb's own that never fires, for `delete`, `disable`,
`condition`, `ignore` and `commands` to act on. For each write, a hidden mark acts in its place.
"""

import re
from dataclasses import dataclass

import gdb

from cudaext import _native
from cudaext.placement import linespec
from cudaext.text import plural
from cudaext_gdb.core import announce, breakpoints, scalars
from cudaext_gdb.core.device_memory import named_array, split_count
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.features.watch import arrays, conditions
from cudaext_gdb.gdbx import hidden
from cudaext_gdb.gdbx.commands import speaks_mi
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import guarded, say, warn
from cudaext_gdb.gdbx.parameters import no_calls
from cudaext_gdb.gdbx.selection import forget_cached_state

_USAGE = "Usage: cuda watch PTR COUNT [if CONDITION]"
_UNSEEN = "Kernels' stores and atomics are seen; copies, cudaMemset and bulk stores are not."
_SHOW_FRAME = "maint flush register-cache\nframe\n"


@dataclass
class _Watchpoint:
    handle: gdb.Breakpoint
    number: int
    session: GpuSession
    array: arrays.Watched
    #: An element's name, with a place for its index.
    name: str
    #: gdb 13 does not give out the condition of a pending breakpoint.
    first_condition: str
    compiled: tuple[str, bytes] = ("", b"")
    hits: int = 0

    @property
    def condition(self) -> str:
        return text_of(self.handle, "condition") or self.first_condition


class Watchpoints:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._all: dict[int, _Watchpoint] = {}
        #: The write that the next stop is for, until it has been told of.
        self._untold: tuple[_Watchpoint, _native.Write] | None = None
        #: What gdb will not print of that stop.
        self._frame_owed = self._position_owed = False
        registry.on_write.append(self._on_write)
        registry.on_gpu_stop.append(self._on_gpu_stop)
        registry.on_end.append(self._on_end)
        gdb.events.breakpoint_modified.connect(guarded(self._on_modified))
        gdb.events.breakpoint_deleted.connect(guarded(self._on_deleted))

    def add(self, session: GpuSession, argument: str) -> None:
        words, condition = linespec.split_condition(argument)
        pointer, _ = split_count(words, _USAGE)
        if condition == "" or "\n" in argument:
            raise gdb.GdbError(_USAGE)
        session.require()
        if session.state != "live":
            raise gdb.GdbError("A GPU core dump does not run, so nothing writes to it.")
        given = named_array(session, words, _USAGE)
        array = arrays.locate(session, given.address, given.count, given.element)
        if isinstance(array, str):
            raise gdb.GdbError(f"Cannot watch {pointer}: {array}.")
        name = pointer if re.fullmatch(r"[\w$.:]+", pointer) else f"({pointer})"
        number = self._make(session, array, words, name + "[{}]", condition or "")
        where = " in each block" if array.kernel else ""
        say(f"GPU watchpoint {number}: {plural(array.length, 'element')} at {pointer}{where}.")
        say(_UNSEEN)

    def adopt(self, session: GpuSession) -> None:
        """Give the `watch -l` that has just been made the whole grid, if it is on device memory."""
        made = max(gdb.breakpoints(), key=lambda it: it.number)
        text = text_of(made, "expression").removeprefix("-location ")
        if text == text_of(made, "expression") or session.state != "live" or not session.has_target:
            return
        with no_calls():
            value = scalars.referent(gdb.parse_and_eval(text))
        element, length, name = scalars.plain(value.type), 1, text
        if element.code == gdb.TYPE_CODE_ARRAY:
            element, name = element.target(), f"({text})[{{}}]"
            length = value.type.sizeof // element.sizeof
        array = arrays.locate(session, scalars.address(value) or 0, length, element)
        if isinstance(array, str):
            return
        if made.type == gdb.BP_HARDWARE_WATCHPOINT:  # It also sees the host write managed memory.
            self._keep(_Watchpoint(made, made.number, session, array, name, ""))
            say(f"It watches every GPU thread too. {_UNSEEN}")
            return
        condition, replaced = text_of(made, "condition"), made.number
        made.delete()  # gdb would step one thread for it.
        number = self._make(session, array, f"-l {text}", name, condition)
        say(f"That is device memory, so GPU watchpoint {number} replaces {replaced}. {_UNSEEN}")

    def _make(
        self, session: GpuSession, array: arrays.Watched, words: str, name: str, condition: str
    ) -> int:
        title = re.sub(r"""['":]+""", " ", words)
        entry = breakpoints.create_on_gpu(self._registry, f"'cuda watch {title}'", condition)
        made = _Watchpoint(
            entry.breakpoint, entry.breakpoint.number, session, array, name, condition
        )
        entry.spec, entry.explain = linespec.Linespec(), lambda: self._explain(made)
        self._keep(made)
        return made.number

    def _keep(self, watchpoint: _Watchpoint) -> None:
        self._all[watchpoint.number] = watchpoint
        self._tell(watchpoint.session)

    def _is_enabled(self, watchpoint: _Watchpoint) -> bool:
        return (self._registry.known.get(watchpoint.number) or watchpoint.handle).enabled

    def _tell(self, session: GpuSession) -> None:
        watches = []
        for it in self._all.values():
            if it.session is not session or not self._is_enabled(it):
                continue
            start, length, element, kernel = it.array
            if it.compiled[0] != it.condition:
                it.compiled = it.condition, conditions.filter_for(it.condition, element)
            watches.append(
                _native.Watch(it.number, start, length, element.sizeof, kernel, it.compiled[1])
            )
        if session.state == "live":
            session.engine.set_watches(watches)

    def _on_modified(self, breakpoint: gdb.Breakpoint) -> None:
        if watchpoint := self._all.get(breakpoint.number):
            self._tell(watchpoint.session)

    def _on_deleted(self, breakpoint: gdb.Breakpoint) -> None:
        if watchpoint := self._all.pop(breakpoint.number, None):
            self._tell(watchpoint.session)

    def _on_end(self, session: GpuSession) -> None:
        for it in [it for it in self._all.values() if it.session is session]:
            del self._all[it.number]
            if not self._registry.exiting and it.handle.type == gdb.BP_BREAKPOINT:
                say(f"GPU watchpoint {it.number} is deleted, since its run has ended.")
                it.handle.delete()
        if session.state == "live":
            session.engine.set_watches([])

    def _on_write(self, session: GpuSession, write: _native.Write, address: int) -> None:
        if (watchpoint := self._all.get(write.watch)) is None:
            return
        for name, data in (("old", write.old_value), ("new", write.new_value)):
            gdb.set_convenience_variable(name, _value(data, watchpoint.array.element))
        self._untold = watchpoint, write
        hidden.remove(session.marks)
        session.marks.append(mark := hidden.Hook(address, self._judge))
        commands = text_of(watchpoint.handle, "commands")
        quiet = _is_silent(watchpoint) or speaks_mi()
        mark.silent = not speaks_mi()
        if commands:
            mark.commands = commands if quiet else _SHOW_FRAME + commands
        self._frame_owed, self._position_owed = not commands and not quiet, not quiet

    def _judge(self) -> bool:
        """Return whether to stop, with the thread that wrote selected."""
        if self._untold is None:
            return False
        (watchpoint, write), self._untold = self._untold, None
        try:
            if watchpoint.condition and not gdb.parse_and_eval(watchpoint.condition):
                return False
        except gdb.error as error:
            warn(f"The condition of GPU watchpoint {watchpoint.number} has failed: {error}")
        watchpoint.hits += 1
        if watchpoint.handle.ignore_count:
            watchpoint.handle.ignore_count -= 1
            return False
        _describe(watchpoint, write)
        return True

    def _on_gpu_stop(self, session: GpuSession, cause: str) -> None:
        if cause != "write":
            return
        if self._untold:  # gdb had no chance to set the mark.
            _describe(*self._untold)
            self._untold = None
        elif self._frame_owed:
            forget_cached_state()
            gdb.execute("frame")
        if self._position_owed:
            announce.position(session, always=True)

    def _explain(self, watchpoint: _Watchpoint) -> str:
        hits = plural(watchpoint.hits, "time")
        lines = [f"GPU watchpoint {watchpoint.number} has fired {hits}. {_UNSEEN}"]
        if not self._is_enabled(watchpoint):
            return f'{lines[0]}\n  It is disabled; "enable {watchpoint.number}" turns it on.'
        for place, count in watchpoint.session.require().watched_stores().items():
            lines.append(f"  {plural(count, 'store')} in kernels that have run: tested {place}.")
        return "\n".join(lines)


def _is_silent(watchpoint: _Watchpoint) -> bool:
    return watchpoint.handle.silent or text_of(watchpoint.handle, "commands").startswith("silent\n")


def _value(data: bytes, kind: gdb.Type) -> gdb.Value | None:
    """gdb has no arithmetic for a small float that it knows as a struct."""
    if not data:
        return None
    value = gdb.Value(data, kind)
    if scalars.small_reals(kind) and scalars.form_of(kind):
        return gdb.Value(scalars.real(value)).cast(gdb.lookup_type("float"))
    return value


def _describe(watchpoint: _Watchpoint, write: _native.Write) -> None:
    if _is_silent(watchpoint):
        return
    name = watchpoint.name.replace("[{}]", f"[{write.index}]")
    say(f"\nGPU watchpoint {watchpoint.number}: {name}\n")
    for title, data in (("Old", write.old_value), ("New", write.new_value)):
        value = gdb.Value(data, watchpoint.array.element) if data else "<unreadable>"
        say(f"{title} value = {value}")
    if write.atomic:
        say("These are before and after an atomic operation of its whole warp.")
