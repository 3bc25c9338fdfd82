"""Python jobs that launch one kernel, on either driver."""

import gzip
import shutil
import subprocess
import textwrap

from harness import LINES, PROGRAMS, cached, dump, program

#: The pointers of the launch in the dump of inline_fault.cu, which the fake gives as its own.
DUMPED = "0x7f4f87e00000 0x7f4f87e02200 0x7f4f87e02000"


def use_dump(debugger, name="inline_fault"):
    if debugger.fake:
        path = debugger.folder / "canned"
        path.write_bytes(gzip.decompress(dump(name).read_bytes()))
        debugger.env |= {"FAKE_CUDA_DUMP": str(path), "GATHERS_BAD": DUMPED}


def job(debugger, text, name="job.py"):
    """Write a script, whose first line imports `gathers`, and prepare its environment."""
    source = PROGRAMS / "gathers_helper.c"

    def build(target):
        subprocess.run(["cc", "-shared", "-fPIC", "-pthread", source, "-o", target], check=True)

    # A framework's frames are not the user's.
    packages = debugger.folder / "site-packages"
    packages.mkdir(exist_ok=True)
    shutil.copy(PROGRAMS / "gathers.py", packages)
    debugger.env |= {
        "GATHERS": str(program("inline_fault", (*LINES, "-cubin"))),
        "GATHERS_HELPER": str(cached(source, (), "helper.so", build)),
    }
    use_dump(debugger)
    first = f"import os, sys, time; sys.path += [{str(packages)!r}]; from gathers import *"
    (debugger.folder / name).write_text(first + textwrap.dedent(text))
    return name
