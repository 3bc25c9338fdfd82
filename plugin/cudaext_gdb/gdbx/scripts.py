"""The script that gdb is reading, which it tells no hook of."""

import contextlib
import os
import stat

_LARGEST = 1 << 20


def one_holds(words: bytes) -> bool:
    """Return whether gdb has a small text file open that contains `words`."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            status = os.fstat(int(name))
            if int(name) > 2 and stat.S_ISREG(status.st_mode) and status.st_size < _LARGEST:
                text = os.pread(int(name), status.st_size, 0)
                if b"\0" not in text and words in text:
                    return True
    return False
