"""cuda-gdb's spellings of our settings, so that its scripts carry over."""

from collections.abc import Mapping

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.parameters import Setting, set_to

_KERNEL_KINDS = ("none", "application", "system", "all")


class _BreakOnLaunch(Setting):
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        text = """which kernels stop at their launch.
        This is cuda-gdb's name for "cuda break-launch"."""
        super().__init__("cuda break_on_launch", gdb.PARAM_ENUM, "none", text, _KERNEL_KINDS)
        self.listeners.append(lambda: registry.break_on_launch(self.value))

    def get_show_string(self, svalue: str) -> str:
        return super().get_show_string(self._registry.launch_breaks)


def _synonym(name: str, original: Setting, meanings: Mapping[str, object], text: str) -> None:
    """Define a setting whose values each stand for one of another setting's."""
    own = Setting("cuda " + name, gdb.PARAM_ENUM, next(iter(meanings)), text, list(meanings))

    def follow() -> None:
        if meanings[own.value] != original.value:
            own.value = next(word for word in meanings if meanings[word] == original.value)

    own.listeners.append(lambda: set_to("cuda " + name.replace("_", "-"), meanings[own.value]))
    original.listeners.append(follow)


def register(registry: Registry) -> None:
    _BreakOnLaunch(registry)
    _synonym(
        "api_failures",
        registry.settings.api_failures,
        {
            "hide": "hide",
            "ignore": "warn",
            "stop": "stop",
            "ignore_all": "warn",
            "stop_all": "stop",
        },
        """what happens when a CUDA call fails.
        This is cuda-gdb's name for "set cuda api-failures". Its ignore and ignore_all mean warn,
        and its stop_all means stop.""",
    )
    _synonym(
        "kernel_events",
        registry.settings.kernel_events,
        {kind: kind != "none" for kind in _KERNEL_KINDS},
        """which kernel launches are logged.
        This is cuda-gdb's name for "set cuda kernel-events". Any value but none turns that on.""",
    )
