"""cuda-gdb's spellings of our settings and commands, so that its scripts carry over."""

import gdb

from cudaext_gdb import settings
from cudaext_gdb.command import command
from cudaext_gdb.commands import control, post_mortem
from cudaext_gdb.guest import set_to
from cudaext_gdb.session import current

_KERNEL_KINDS = ("none", "application", "system", "all")
_API_FAILURES = {
    "hide": "hide", "ignore": "warn", "stop": "stop", "ignore_all": "warn", "stop_all": "stop",
}  # fmt: skip


class _BreakOnLaunch(settings.Setting):
    """which kernels stop at their launch.
    This is cuda-gdb's name for "cuda break-launch"."""

    def __init__(self) -> None:
        super().__init__("break_on_launch", gdb.PARAM_ENUM, "none", _KERNEL_KINDS)
        self.listeners.append(lambda: control.break_launch(self.value))

    def get_show_string(self, svalue: str) -> str:
        return super().get_show_string(current.launch_breaks)


class _Synonym(settings.Setting):
    """A setting whose values each stand for one of another setting's."""

    def __init__(self, name: str, original: settings.Setting, meanings: dict[str, object]) -> None:
        super().__init__(name, gdb.PARAM_ENUM, next(iter(meanings)), list(meanings))

        def follow() -> None:
            if meanings[self.value] != original.value:
                self.value = next(word for word in meanings if meanings[word] == original.value)

        self.listeners.append(
            lambda: set_to("cuda " + name.replace("_", "-"), meanings[self.value])
        )
        original.listeners.append(follow)


class _ApiFailures(_Synonym):
    """what happens when a CUDA call fails.
    This is cuda-gdb's name for "set cuda api-failures". Its ignore and ignore_all mean warn, and
    its stop_all means stop."""


class _KernelEvents(_Synonym):
    """which kernel launches are logged.
    This is cuda-gdb's name for "set cuda kernel-events". Any value but none turns that on."""


_BreakOnLaunch()
_ApiFailures("api_failures", settings.api_failures, {**_API_FAILURES})
_KernelEvents("kernel_events", settings.kernel_events, {it: it != "none" for it in _KERNEL_KINDS})


@command("target cudacore", gdb.COMPLETE_FILENAME)
def cudacore(argument: str) -> None:
    """Open a GPU core dump.
    Usage: target cudacore FILE
    This is cuda-gdb's name for "cuda core"."""
    post_mortem.core(post_mortem.path_in(argument, "target cudacore FILE"))
