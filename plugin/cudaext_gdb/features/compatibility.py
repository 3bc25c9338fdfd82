"""cuda-gdb's spellings of our settings, so that its scripts carry over."""

from collections.abc import Mapping

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx import environment
from cudaext_gdb.gdbx.parameters import Setting, set_to

_KERNEL_KINDS = ("none", "application", "system", "all")
_BLOCKING = "CUDA_LAUNCH_BLOCKING"
_NEEDLESS = (
    ("coalescing", 'like rows are always joined, and "info cuda lanes" has one for each thread'),
    ("context_events", '"info cuda contexts" lists contexts, and "set debug cuda on" logs events'),
    ("device_resume_on_cpu_dynamic_function_call", "a call in the host never resumes the GPU"),
    ("disassemble_from disassemble_per", "code is disassembled from its module, as it is needed"),
    ("driver_logs driver_log_level", "set CUDA_LOG_FILE=stderr in the program's environment"),
    ("hide_internal_frame", '"bt" shows the frames that the driver gives'),
    ("kernel_events_depth", '"info cuda launch children" lists the launches of a kernel'),
    ("memcheck", "compute-sanitizer does that"),
    ("notify stop_signal", "the GPU has a thread of its own, and the program is sent no signal"),
    ("printf_flushing", "a kernel's output is flushed at every stop, where the driver can"),
    ("ptx_cache value_extrapolation", "a variable whose register is dead is never guessed"),
    ("single_stepping_optimizations", '"stepi" goes one instruction at a time'),
    ("software_preemption", "every supported GPU is preempted by its hardware"),
    ("step_divergent_lanes", "a step always stays with its thread"),
    ("thread_selection", 'threads are taken in launch order, and "cuda sm" goes by hardware'),
)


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


def _launch_blocking() -> None:
    text = f"""whether a launch waits for its kernel to end, from the next run on.
    This sets {_BLOCKING} in the program's environment."""
    own = Setting("cuda launch_blocking", gdb.PARAM_BOOLEAN, False, text)
    own.listeners.append(lambda: environment.put(_BLOCKING, "1" if own.value else None))


def register(registry: Registry) -> None:
    registry.settings.needless |= {name: why for names, why in _NEEDLESS for name in names.split()}
    _BreakOnLaunch(registry)
    _launch_blocking()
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
