"""Makes `save breakpoints` and `source` carry GPU breakpoints from one gdb to the next.

gdb would save the locations that we disable, by numbers that mean nothing later, and would skip a
breakpoint whose code is not loaded yet. No hook is told of the file. So while it is written, each
GPU breakpoint has a mark among its commands, and a script with a mark makes breakpoints pending.
"""

import contextlib
import re

import gdb

from cudaext_gdb.core import breakpoints
from cudaext_gdb.core.known import Known
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx import scripts
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import guarded
from cudaext_gdb.gdbx.parameters import set_to

#: Followed by 1, or by 2 for a breakpoint that is on the GPU alone.
_MARK = "set $cuda_breakpoint = "
_MARKED = re.compile(rf"^{re.escape(_MARK)}([12])\n\Z", re.MULTILINE)


def _set_condition(entry: Known, text: str | None) -> None:
    run(f"condition {'-force ' * bool(text)}{entry.breakpoint.number} {text or ''}")


class _Keeper:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._enabled: list[gdb.BreakpointLocation] = []
        self._forced_pending = False

    def before_save(self) -> None:
        if self._registry.busy:
            return
        self.tidy()
        with breakpoints.updating(self._registry), self._registry.own_doing():
            for entry in self._registry.known.values():
                if entry.meant_for_gpu or entry.breakpoint.pending:
                    self._prepare(entry)

    def _prepare(self, entry: Known) -> None:
        breakpoint = entry.breakpoint
        if isinstance(breakpoint, gdb.Breakpoint):
            breakpoint.commands = f"{text_of(breakpoint, 'commands')}{_MARK}{1 + entry.gpu_only}\n"
        disabled = [it for it in breakpoint.locations if not it.enabled]
        if condition := entry.condition if disabled else None:
            _set_condition(entry, None)  # gdb will not enable a location where it is invalid.
        for location in disabled:
            location.enabled = True
        self._enabled += disabled
        if condition:
            _set_condition(entry, condition)
            entry.condition = None  # So that each GPU is asked for its meaning again.

    def tidy(self) -> None:
        """Also at the next resume, since a command that fails runs no hook."""
        registry = self._registry
        if registry.busy:
            return
        self.after_break()
        changed = bool(self._enabled)
        with breakpoints.updating(registry):
            while self._enabled:
                with contextlib.suppress(RuntimeError):
                    self._enabled.pop().enabled = False
            for entry in registry.known.values():
                changed |= self._unmark(entry)
        if changed:
            breakpoints.refresh(registry)

    def _unmark(self, entry: Known) -> bool:
        real = isinstance(entry.breakpoint, gdb.Breakpoint) and entry.breakpoint.is_valid()
        commands = text_of(entry.breakpoint, "commands") if real else ""
        if mark := _MARKED.search(commands):
            entry.gpu_only |= mark[1] == "2"
            entry.meant_for_gpu |= entry.gpu_only
            entry.breakpoint.commands = commands[: mark.start()]
        return bool(mark)

    def on_modified(self, breakpoint: gdb.Breakpoint) -> None:
        registry, entry = self._registry, self._registry.known.get(breakpoint.number)
        if entry and not registry.updating:
            with breakpoints.updating(registry):
                marked = self._unmark(entry)
            if marked:
                registry.note_cuda()
                breakpoints.on_change(registry, breakpoint)

    def before_break(self) -> None:
        self.after_break()
        if gdb.parameter("breakpoint pending") is None and scripts.one_holds(_MARK.encode()):
            self._forced_pending = True
            set_to("breakpoint pending", True)

    def after_break(self) -> None:
        if self._forced_pending:
            self._forced_pending = False
            set_to("breakpoint pending", "auto")


def register(registry: Registry) -> None:
    keeper = _Keeper(registry)

    def on_cuda() -> None:
        registry.hooks.before("save breakpoints", keeper.before_save)
        registry.hooks.after("save breakpoints", keeper.tidy)

    registry.on_cuda.append(on_cuda)
    registry.on_resume.append(keeper.tidy)
    for command in ("break", "tbreak", "dprintf"):
        registry.hooks.before(command, keeper.before_break)
        registry.hooks.after(command, keeper.after_break)
    gdb.events.breakpoint_modified.connect(guarded(keeper.on_modified))
