"""Removes a directory when this process ends, however that comes."""

import os

#: Waits in the background for our end of a pipe to close. A child may be adding a last file then.
_JANITOR = (
    'cd /; trap "" HUP INT TERM; '
    '(read -r _ <&9; for _ in 1 2 3; do rm -rf -- "$0" && break; sleep 1; done) & exit'
)


def start(path: str) -> None:
    reading, _kept_open = os.pipe()
    files = [
        (os.POSIX_SPAWN_DUP2, reading, 9),
        *((os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)),
    ]
    try:
        line = ["sh", "-c", _JANITOR, path]
        shell = os.posix_spawn(
            "/bin/sh", line, {"PATH": os.defpath}, file_actions=files, setpgroup=0
        )
        os.waitpid(shell, 0)
    finally:
        os.close(reading)
