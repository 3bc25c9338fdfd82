"""The `set cuda` settings."""

from collections.abc import Callable, Sequence
from typing import Any

import gdb

from cudaext_gdb.guest import as_gdb_errors


class Setting(gdb.Parameter):
    """A setting whose docstring is its help, and which tells `listeners` of each change."""

    value: Any

    def __init__(self, name: str, kind: int, default: object, choices: Sequence[str] = ()) -> None:
        self._subject, _, self.__doc__ = (self.__doc__ or "").partition("\n")
        self.set_doc = "Set " + self._subject
        self.show_doc = "Show " + self._subject
        self.listeners: list[Callable[[], None]] = []
        super().__init__("cuda " + name, gdb.COMMAND_RUNNING, kind, *([choices] if choices else []))
        self.value = default

    def get_set_string(self) -> str:
        with as_gdb_errors():
            for listener in self.listeners:
                listener()
        return ""

    def get_show_string(self, svalue: str) -> str:
        return f"{self._subject[0].upper()}{self._subject[1:-1]}: {svalue}."


class _Prefix(gdb.Command):
    """Settings for debugging CUDA kernels."""

    def __init__(self, verb: str) -> None:
        super().__init__(verb + " cuda", gdb.COMMAND_RUNNING, prefix=True)
        self._verb = verb

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(f'There is no such setting. "help {self._verb} cuda" lists them.')
        gdb.execute(f"help {self._verb} cuda")


class _ApiFailures(Setting):
    """what happens when a CUDA call fails.
    hide: nothing. warn: say so, once for each function and error. stop: stop in its caller."""


class _KernelEvents(Setting):
    """whether kernel launches are logged.
    The driver announces no launches from a CUDA graph, so those are not logged."""


class _DriverTimeout(Setting):
    """the seconds that the CUDA driver has to answer.
    After that, GPU debugging ends for the run, and host debugging goes on."""


class _ExplainAtExit(Setting):
    """whether GPU breakpoints that never fired are explained at exit.
    "cuda why" gives the same explanation at any time."""


class _Engage(Setting):
    """when the CUDA driver's debugger is started.
    always: when the program initialises CUDA.
    on-demand: when a GPU breakpoint, a "cuda" command or Ctrl-C needs it. Until then the program
    runs at full speed, but a GPU fault does not stop it."""


class _LaunchSites(Setting):
    """whether the driver records the host stack of each launch, from the next run on.
    "cuda launch-site" needs that, and it slows every launch. auto: only if the executable itself
    has GPU code, so not under Python."""


_Prefix("set")
_Prefix("show")
api_failures = _ApiFailures("api-failures", gdb.PARAM_ENUM, "hide", ["hide", "warn", "stop"])
kernel_events = _KernelEvents("kernel-events", gdb.PARAM_BOOLEAN, False)
driver_timeout = _DriverTimeout("driver-timeout", gdb.PARAM_ZUINTEGER, 15)
explain_at_exit = _ExplainAtExit("explain-at-exit", gdb.PARAM_BOOLEAN, True)
engage = _Engage("engage", gdb.PARAM_ENUM, "always", ["always", "on-demand"])
launch_sites = _LaunchSites("launch-sites", gdb.PARAM_AUTO_BOOLEAN, None)
