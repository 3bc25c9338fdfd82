"""Lets a front end that speaks MI hear of the inferiors and threads that we add, and no more.

On connecting to a stopped stub, gdb reports a resume and a stop, which an IDE takes for the
program's. gdb 13 to 17 write those records past any capture, and gdb 18 captures its notifications
along with them. So they are sifted at the descriptor (test_mi.py).
"""

import os

import gdb

from cudaext_gdb.gdbx.commands import run, speaks_mi
from cudaext_gdb.gdbx.quoting import one_line

_STDOUT = 1
#: How console text begins, and a record of a resume or a stop.
_WITHHELD = (b"~", b"*")


def run_notifying(command: str) -> None:
    """Run a command that leaves the program as it is, without showing its output."""
    if not speaks_mi():
        run(command)
        return
    import tempfile

    gdb.flush()
    with tempfile.TemporaryFile() as records, open(os.dup(_STDOUT), "wb") as front_end:
        try:
            os.dup2(records.fileno(), _STDOUT)
            gdb.execute(one_line(command))
        finally:
            try:
                gdb.flush()
            finally:
                os.dup2(front_end.fileno(), _STDOUT)
            records.seek(0)
            front_end.writelines(it for it in records if not it.startswith(_WITHHELD))
