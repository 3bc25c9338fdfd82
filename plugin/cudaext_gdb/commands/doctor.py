"""The command that checks the set-up."""

import gdb

from cudaext_gdb.command import command


@command("cuda doctor")
def cuda_doctor(argument: str) -> None:
    """Check everything that live GPU debugging needs, and say how to supply what is missing.
    Usage: cuda doctor
    Unless the GPU is being debugged already, a second gdb tries it on a small program. The command
    fails if live debugging cannot work, so that gdb -batch exits with a nonzero status."""
    if argument:
        raise gdb.GdbError("Usage: cuda doctor")
    from cudaext_gdb import doctor

    doctor.examine()
