"""The folder in which a job's launches are recorded, and the environment that makes it so."""

import os
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Final

import cudaext
from cudaext.cpython import LAYOUTS, Layout
from cudaext.report import RANK_VARIABLES

VARIABLE: Final = "CUDAEXT_RECORD"
LIBRARY: Final = "libcudaext-recorder.so"
MAGIC: Final = 0x31525843
_START = struct.Struct("<III")
_STOP = struct.Struct("<II1020s")
_REST = struct.Struct(f"<1024s{'32s' * len(RANK_VARIABLES)}{8 * 4 * len(Layout._fields)}s")


def _library() -> Path:
    package = Path(cudaext.__file__).resolve().parent
    for folder in (
        os.environ.get("CUDAEXT_MODULE_DIR"),
        package,
        package.parents[1] / "build/python",
    ):
        if folder and (path := Path(folder, LIBRARY)).is_file():
            return path.absolute()
    raise OSError(f"{LIBRARY} is missing; reinstall cudaext, or run scripts/setup")


def prepare(folder: str, tracer: int = 0, hold_ms: int = 0, dump_prefix: str = "") -> None:
    """Write the settings. Raises OSError."""
    prefix = os.fsencode(dump_prefix)
    if len(prefix) >= 1024:
        raise OSError(f"the path {dump_prefix} is too long")
    layouts = b"".join(struct.pack(f"<{len(layout)}I", *layout) for layout in LAYOUTS)
    names = (name.encode() for name in RANK_VARIABLES)
    Path(folder, "settings").write_bytes(
        _START.pack(MAGIC, tracer, hold_ms)
        + bytes(_STOP.size)
        + _REST.pack(prefix, *names, layouts)
    )


def stop_at(folder: str, file: str, line: int) -> None:
    """Have launches from that line announced to gdb; with line 0, none."""
    tail = struct.pack(f"<{len(file)}I", *map(ord, file))
    if len(tail) > 1020:
        raise OSError("that file's name is too long; give only its end")
    with open(os.path.join(folder, "settings"), "r+b") as settings:
        os.pwrite(settings.fileno(), _STOP.pack(line, len(file), tail), _START.size)


def variables(folder: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return what to set in `environment` so that its processes are recorded. Raises OSError."""
    library = str(_library())
    if re.search("[ :]", library):  # These separate the entries of LD_PRELOAD.
        link = os.path.join(folder, LIBRARY)
        if not os.path.lexists(link):
            os.symlink(library, link)
        library = link
    theirs = re.split("[ :]", environment.get("LD_PRELOAD", ""))
    preloads = [it for it in theirs if it and os.path.basename(it) != LIBRARY]
    # AddressSanitizer refuses to start unless it is the first library.
    asan = ["verify_asan_link_order=0", *filter(None, [environment.get("ASAN_OPTIONS")])]
    return {
        VARIABLE: folder,
        "LD_PRELOAD": ":".join([*preloads, library]),
        "ASAN_OPTIONS": ":".join(asan),
    }


def ring_path(folder: str, pid: int) -> str:
    return os.path.join(folder, f"{pid}.ring")


def rings(folder: str) -> dict[int, str]:
    """Return the path of each process's ring."""
    names = (re.fullmatch(r"([0-9]{1,10})\.ring", name) for name in os.listdir(folder))
    return {int(name[1]): os.path.join(folder, name[0]) for name in names if name}
