"""A private directory for the files that gdb is given. It goes with gdb, however that ends."""

import itertools
import os

#: Waits in the background for gdb's end of a pipe to close.
_JANITOR = 'cd /; trap "" HUP INT TERM; (read -r _ <&9; rm -rf -- "$0") & exit'


class Scratch:
    def __init__(self) -> None:
        self._path: str | None = None
        self._serial = itertools.count(1)

    @property
    def path(self) -> str:
        """It is made when first wanted, and again if a cleaner has taken it."""
        if self._path is None:
            parent = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
            if not os.access(parent, os.W_OK):
                parent = "/tmp"
            path = os.path.join(parent, "cudaext-" + os.urandom(8).hex())
            os.mkdir(path, 0o700)
            self._path = path
            _start_janitor(path)
        elif not os.path.isdir(self._path):
            os.makedirs(self._path, 0o700)
        return self._path

    def fresh(self, stem: str) -> str:
        """Return a path that has not been used."""
        return os.path.join(self.path, f"{stem}.{next(self._serial)}")

    def store(self, name: str, contents: bytes) -> str:
        """Write a file, unless it is there, and return its path."""
        path = os.path.join(self.path, name)
        if not os.path.exists(path):
            with open(path + ".new", "wb") as file:
                file.write(contents)
            os.replace(path + ".new", path)
        return path

    def remove(self) -> None:
        if self._path is not None:
            import shutil

            shutil.rmtree(self._path, ignore_errors=True)


def _start_janitor(path: str) -> None:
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
