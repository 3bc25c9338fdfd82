"""CUDA kernel debugging in stock gdb. Load it with `source cudaext.py`; "help cuda" says more."""


def _load_cudaext(script: str) -> None:
    # gdb runs every script in one namespace, which is the user's; leave nothing in it.
    import importlib.util
    import os
    import sys
    from importlib.machinery import EXTENSION_SUFFIXES

    import gdb

    if "cudaext_gdb" in sys.modules:
        return
    here = os.path.dirname(os.path.realpath(script))
    root = os.path.dirname(here)
    installed = os.path.exists(os.path.join(root, "__init__.py"))
    package = root if installed else os.path.join(root, "python", "cudaext")
    built = os.environ.get("CUDAEXT_MODULE_DIR") or (
        root if installed else os.path.join(root, "build", "python")
    )

    def refuse(problem: str) -> None:
        gdb.write("cudaext is not loaded: " + problem + "\n", gdb.STDERR)

    def load(name: str, path: str) -> None:
        spec = importlib.util.spec_from_file_location(name, os.path.join(path, "__init__.py"))
        if spec and spec.loader:
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])

    python = ".".join(map(str, sys.version_info[:2]))
    if not hasattr(gdb, "BreakpointLocation") or sys.version_info[:2] < (3, 10):
        return refuse(
            "it needs gdb 13 or later with Python 3.10 or later, and this is gdb "
            + (gdb.VERSION + " with Python " + python + ". Install a newer gdb.")
        )
    if not os.path.isdir(os.path.join(here, "cudaext_gdb")):
        return refuse("cudaext.py needs the files beside it. Source it in place, or link to it.")
    if not os.path.exists(os.path.join(built, "_native" + EXTENSION_SUFFIXES[0])):
        import shlex

        names = os.listdir(built) if os.path.isdir(built) else []
        others = [name.split(".")[1] for name in names if name.startswith("_native.cp")]
        setting = "GDB=" + shlex.quote(os.path.realpath("/proc/self/exe")) + " "
        rebuild = shlex.quote(os.path.join(root, "scripts", "setup")) + " --minimal"
        if installed:
            rebuild = "pip install --force-reinstall --no-cache-dir CUDAEXT_SOURCE_DIRECTORY"
        state = "is built for " + ", ".join(others) if others else "is not built"
        return refuse(
            "its module " + state + ", and this gdb has Python " + python + ". Build it with\n"
            "  " + setting + rebuild
        )
    load("cudaext", package)
    sys.modules["cudaext"].__path__.append(built)
    try:
        importlib.import_module("cudaext._native")
    except ImportError as error:
        return refuse(str(error) + ". Install that library, or build cudaext again.")
    load("cudaext_gdb", os.path.join(here, "cudaext_gdb"))
    importlib.import_module("cudaext_gdb.install").install()
    return None


# When a Python script sources this one, __file__ is still the name of that script.
_load_cudaext(_load_cudaext.__code__.co_filename)
del _load_cudaext
