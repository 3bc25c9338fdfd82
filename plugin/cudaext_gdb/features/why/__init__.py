"""`cuda why`, and the same explanations as a program ends."""

import contextlib

from cudaext import _native
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession


def register(registry: Registry) -> None:
    #: Worked out as the program ended, while the engine still knew what had run.
    verdicts: dict[int, str] = {}

    def cuda_why(session: GpuSession, argument: str) -> None:
        """Explain why a breakpoint has not fired.
        Usage: cuda why [BREAKPOINT]
        With no argument, explain every GPU or pending breakpoint that has not fired in this run."""
        from cudaext_gdb.features.why import explain

        explain.command(session, argument, verdicts)

    def on_exit(session: GpuSession, normally: bool) -> None:
        if registry.known and normally or registry.launch_breaks != "none":
            from cudaext_gdb.features.why import explain

            hurried = session.started and not normally
            with (
                contextlib.suppress(_native.Busy),
                session.hurry() if hurried else contextlib.nullcontext(),
            ):
                explain.at_exit(session, normally, verdicts)

    registry.command("cuda why", cuda_why, lambda: map(str, registry.known))
    registry.on_exit.append(on_exit)
