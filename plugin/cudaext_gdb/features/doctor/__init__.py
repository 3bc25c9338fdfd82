"""`cuda doctor`."""

import os

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession


def _doctor(session: GpuSession, argument: str) -> None:
    """Check everything that live GPU debugging needs, and say how to supply what is missing.
    Usage: cuda doctor
    Unless the GPU is being debugged already, a second gdb tries it on a small program. The command
    fails if live debugging cannot work, so that gdb -batch exits with a nonzero status."""
    if argument:
        raise gdb.GdbError("Usage: cuda doctor")
    from cudaext_gdb.features.doctor import checks

    checks.examine(session)


def register(registry: Registry) -> None:
    def conclude() -> None:
        from cudaext_gdb.features.doctor import trial

        trial.conclude(registry.current())

    registry.command("cuda doctor", _doctor)
    if "CUDAEXT_FINDINGS" in os.environ:  # This is that second gdb.
        registry.hooks.before("kill", conclude)
