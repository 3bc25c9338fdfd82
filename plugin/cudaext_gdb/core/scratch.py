"""A private directory for the files that gdb is given. It goes with gdb, however that ends."""

import itertools
import os

from cudaext import janitor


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
            janitor.start(path)  # First, or a gdb that is killed in between would leave it.
            os.mkdir(path, 0o700)
            self._path = path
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
