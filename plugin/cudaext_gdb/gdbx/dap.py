"""Teaches gdb's DAP server, which expects one inferior, that there are more.

The server has no hooks, so this replaces private parts of it, in gdb 14 to 18. Each patch looks for
its part first, and is left out if that has gone. tests/gdb/test_dap.py shows what each is for.
"""

import sys
from collections.abc import Callable
from typing import Any, Protocol

import gdb

from cudaext_gdb.gdbx.output import guarded
from cudaext_gdb.gdbx.selection import stopped_thread

#: What the server calls at a resume, to forget frames and values.
_CACHES = (
    "frames._clear_frame_ids",
    "scopes.clear_scopes",
    "varref.clear_vars",
    "globalvars.clear",
)


class Plugin(Protocol):
    def is_busy(self) -> bool:
        """Return whether the stops and calls of this moment are not the user's."""

    def threads(self) -> list[gdb.InferiorThread]:
        """Return those that the user should see."""

    def is_program(self, inferior: gdb.Inferior) -> bool:
        """Return whether its end is that of a program."""

    def shows_own_stop(self) -> bool: ...

    def position(self) -> str | None:
        """Return something that changes when frames change without a resume."""


def _part(path: str) -> Any:
    """Return `module.name` from the server's package, or None."""
    module, name = path.split(".")
    return getattr(sys.modules.get("gdb.dap." + module), name, None)


def _replace(path: str, value: object) -> None:
    """Rebind a name, also in the modules that have imported it."""
    old, name = _part(path), path.split(".")[1]
    for module_name, module in list(sys.modules.items()):
        if old and module_name.startswith("gdb.dap.") and getattr(module, name, None) is old:
            setattr(module, name, value)


def _list_threads(plugin: Plugin) -> dict[str, object]:
    """The server lists the selected inferior's alone."""
    return {
        "threads": [
            {"id": it.global_num, "name": it.name or it.details or f"Thread {it.global_num}"}
            for it in sorted(plugin.threads(), key=lambda thread: thread.global_num)
        ]
    }


def _set_thread(thread_id: int) -> None:
    """The server gives out global numbers, then takes them as numbers within an inferior."""
    if thread_id == 0:
        return
    for inferior in gdb.inferiors():
        for thread in inferior.threads():
            if thread.global_num == thread_id:
                thread.switch()
                return
    raise (_part("startup.DAPException") or gdb.GdbError)(f"Unknown thread {thread_id}.")


def _filter(registry: Any, path: str, wanted: Callable[[Any], object]) -> None:
    """Let one of the server's handlers see only some events."""
    if handler := _part(path):
        registry.disconnect(handler)
        registry.connect(lambda event: handler(event) if wanted(event) else None)


def _is_new_resume(plugin: Plugin) -> bool:
    """gdb also says that it continues as a stub's threads appear, when no thread is selected.

    The server then asks for the selected thread, which crashes gdb 18.
    """
    awaited = _part("events._suppress_cont")  # The server only takes note of this one.
    return not plugin.is_busy() and bool(awaited or not _part("events.inferior_running"))


def _patch_events(plugin: Plugin) -> None:
    events = gdb.events
    _filter(events.exited, "events._on_exit", lambda event: plugin.is_program(event.inferior))
    _filter(events.cont, "events._cont", lambda _: _is_new_resume(plugin))
    _filter(events.inferior_call, "events._on_inferior_call", lambda _: not plugin.is_busy())
    # The server takes any new thread to mean that the program runs.
    if announce := _part("events.thread_event"):
        _filter(events.new_thread, "events._new_thread", lambda _: not plugin.is_busy())
        events.new_thread.connect(lambda event: plugin.is_busy() and announce(event, "started"))
    for change in ("created", "modified", "deleted"):
        registry = getattr(events, f"breakpoint_{change}")
        _filter(registry, f"breakpoint._bp_{change}", lambda breakpoint: breakpoint.visible)
    if report := _part("events._on_stop"):
        _Stops(plugin, report)


class _Stops:
    """Reports a stop only after the plugin, which may change thread or go on, has seen it."""

    def __init__(self, plugin: Plugin, report: Callable[[gdb.StopEvent], None]) -> None:
        self._plugin, self._report = plugin, report
        self._due = True
        gdb.events.stop.disconnect(report)
        gdb.events.stop.connect(self._on_stop)
        for event in (gdb.events.cont, gdb.events.inferior_call, gdb.events.new_thread):
            event.connect(self._on_activity)

    def _on_activity(self, _: object) -> None:
        self._due = True

    def _on_stop(self, event: gdb.StopEvent) -> None:
        if self._plugin.is_busy():
            gdb.post_event(lambda: self._after_own_stop(event))
            return
        if self._due and stopped_thread():
            self._due = False
            self._report(event)

    def _after_own_stop(self, event: gdb.StopEvent) -> None:
        if self._plugin.shows_own_stop():
            self._on_stop(event)


def _patch_breakpoints() -> None:
    """The server describes a breakpoint by its first location, even a disabled one."""
    describe = _part("breakpoint._breakpoint_descriptor")

    class Enabled:
        def __init__(self, breakpoint: gdb.Breakpoint) -> None:
            self._breakpoint = breakpoint
            self.locations = [it for it in breakpoint.locations if it.enabled]
            self.pending = breakpoint.pending or bool(breakpoint.locations and not self.locations)

        def __getattr__(self, name: str) -> object:
            return getattr(self._breakpoint, name)

    _replace("breakpoint._breakpoint_descriptor", lambda it: describe(Enabled(it)))


def _refresh_if_moved(plugin: Plugin, before: str | None) -> None:
    """The server keeps frames until the next resume, but a command can change them."""
    if before is None or plugin.position() in (before, None):
        return
    for path in _CACHES:
        if forget := _part(path):
            forget(None)
    _part("server.send_event")("invalidated", {"areas": ["all"]})


def _patch_requests(plugin: Plugin) -> None:
    requests = _part("server._commands")
    in_gdb = _part("server.send_gdb_with_response") or _part("startup.send_gdb_with_response")
    if not requests or not in_gdb or not {"threads", "evaluate"} <= requests.keys():
        return
    evaluate = requests["evaluate"]

    def evaluate_and_refresh(**arguments: object) -> object:
        if arguments.get("context") != "repl":
            return evaluate(**arguments)
        before = in_gdb(guarded(plugin.position))
        try:
            return evaluate(**arguments)
        finally:
            in_gdb(guarded(lambda: _refresh_if_moved(plugin, before)))

    requests["threads"] = lambda **_: in_gdb(lambda: _list_threads(plugin))
    requests["evaluate"] = evaluate_and_refresh


def install(plugin: Plugin) -> None:
    """Patch a running server. The plugin's own event handlers must be connected already."""
    _patch_requests(plugin)
    _replace("state.set_thread", _set_thread)
    _patch_breakpoints()
    _patch_events(plugin)
