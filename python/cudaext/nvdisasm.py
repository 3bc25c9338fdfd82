"""Turns machine code into SASS text with NVIDIA's nvdisasm."""

import os
import re
import shutil
import subprocess
import tempfile

INSTRUCTION_SIZE = 16
_TIMEOUT = 30
_BRANCH = re.compile(r"(?:@\S+ )?(?:BRA|BSSY|CALL\.REL|WARPSYNC\.COLLECTIVE)\b.*?(0x[0-9a-f]+)")


class Failure(Exception):
    """Its text is short enough to stand where an instruction would."""


def find() -> str | None:
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(os.path.join(root, "bin") for root in roots if root)]
    return shutil.which("nvdisasm", path=os.pathsep.join(folders))


def parse(listing: str, entry: int) -> dict[int, str]:
    """Return the text at each address. Branch targets become addresses too."""
    found = {}
    for offset, text in re.findall(r"^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", listing, re.MULTILINE):
        text = " ".join(text.split())
        if (branch := _BRANCH.fullmatch(text)) is not None:
            text = f"{text[: branch.start(1)]}{entry + int(branch[1], 16):#x}"
        found[entry + int(offset, 16)] = text
    return found


def disassemble(code: bytes, entry: int, architecture: int, directory: str) -> dict[int, str]:
    """Return the instructions of the function at `entry`; raise Failure."""
    if (tool := find()) is None:
        raise Failure("nvdisasm is missing; put the CUDA Toolkit's bin on PATH")
    # gdb reaps children itself, so the exit status says nothing: go by the output.
    complaint = ""
    try:
        with tempfile.NamedTemporaryFile(dir=directory) as file:
            file.write(code)
            file.flush()
            for suffix in ("", "a"):  # Such instructions as wgmma exist only in sm_90a.
                done = subprocess.run(
                    [tool, "-b", f"SM{architecture}{suffix}", file.name],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="ascii",
                    errors="backslashreplace",
                    timeout=_TIMEOUT,
                )
                if found := parse(done.stdout, entry):
                    return found
                complaint = complaint or " ".join(done.stderr.split())[:100]
    except subprocess.TimeoutExpired:
        complaint = f"no answer in {_TIMEOUT} s"
    except OSError as error:
        complaint = str(error)
    raise Failure(f"nvdisasm failed: {complaint}")
