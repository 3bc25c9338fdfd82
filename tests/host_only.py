"""Builds a C program that is not linked with CUDA. The default one never loads it."""

import subprocess

from harness import PROGRAMS, tool


def host_program(folder, name="host_only"):
    binary = folder / name
    if not binary.exists():
        subprocess.run([tool("cc"), "-g", PROGRAMS / f"{name}.c", "-o", binary], check=True)
    return binary
