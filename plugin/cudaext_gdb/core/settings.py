"""The `set cuda` settings."""

import gdb

from cudaext_gdb.gdbx.define import prefix_command
from cudaext_gdb.gdbx.output import warn
from cudaext_gdb.gdbx.parameters import Setting


class Settings:
    def __init__(self) -> None:
        #: For each setting of cuda-gdb's that there is no call for here, the reason.
        self.needless: dict[str, str] = {}
        for verb in ("set", "show"):
            text = "Settings for debugging CUDA kernels."
            prefix_command(verb + " cuda", text, "setting", self._excuse)
        self.api_failures = Setting(
            "cuda api-failures", gdb.PARAM_ENUM, "hide",
            """what happens when a CUDA call fails.
            hide: nothing. warn: say so, once for each function and error.
            stop: stop in its caller.""",
            ["hide", "warn", "stop"],
        )  # fmt: skip
        self.kernel_events = Setting(
            "cuda kernel-events", gdb.PARAM_BOOLEAN, False,
            """whether kernel launches are logged.
            The driver announces no launches from a CUDA graph, so those are not logged.""",
        )  # fmt: skip
        self.driver_timeout = Setting(
            "cuda driver-timeout", gdb.PARAM_ZUINTEGER, 15,
            """the seconds that the CUDA driver has to answer.
            After that, GPU debugging ends for the run, and host debugging goes on.""",
        )  # fmt: skip
        self.explain_at_exit = Setting(
            "cuda explain-at-exit", gdb.PARAM_BOOLEAN, True,
            """whether GPU breakpoints that never fired are explained at exit.
            "cuda why" gives the same explanation at any time.""",
        )  # fmt: skip
        self.engage = Setting(
            "cuda engage", gdb.PARAM_ENUM, "always",
            """when the CUDA driver's debugger is started.
            always: when the program initialises CUDA.
            on-demand: when a GPU breakpoint, a "cuda" command or Ctrl-C needs it. Until then the
            program runs at full speed, but a GPU fault does not stop it.""",
            ["always", "on-demand"],
        )  # fmt: skip
        self.launch_sites = Setting(
            "cuda launch-sites", gdb.PARAM_AUTO_BOOLEAN, None,
            """whether the driver records the host stack of each launch, from the next run on.
            "cuda launch-site" needs that, and it slows every launch. auto: only if the executable
            itself has GPU code, so not under Python.""",
        )  # fmt: skip
        self.detours = Setting(
            "cuda detours", gdb.PARAM_AUTO_BOOLEAN, None,
            """whether breakpoints' conditions are tested on the GPU, by code that is added there.
            The stops are the same either way. auto: once enough threads come for that to pay.""",
        )  # fmt: skip
        self.precise_faults = Setting(
            "cuda precise-faults", gdb.PARAM_BOOLEAN, False,
            """whether a bad store stops in its own thread, before it is made.
            Every warp then stops at every store, which takes about 2 ms each time.""",
        )  # fmt: skip
        self.record_launches = Setting(
            "cuda record-launches", gdb.PARAM_BOOLEAN, False,
            """whether launches are recorded with their Python frames, from the next run on.
            "cuda launches" and "cuda break-launch at" need that. It adds a library to the
            program's LD_PRELOAD.""",
        )  # fmt: skip

    def _excuse(self, argument: str) -> bool:
        """It is no error, which would end the script that has the line."""
        name = argument.split()[0]
        if name in self.needless:
            warn(f'cuda-gdb\'s setting "{name}" has no effect here: {self.needless[name]}.')
        return name in self.needless

    @property
    def timeout(self) -> int:
        return max(1, int(self.driver_timeout.value))
