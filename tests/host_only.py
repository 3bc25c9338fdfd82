"""Builds a program that never loads CUDA."""

import subprocess

from harness import PROGRAMS, tool


def host_program(folder):
    binary = folder / "host_only"
    if not binary.exists():
        subprocess.run([tool("cc"), "-g", PROGRAMS / "host_only.c", "-o", binary], check=True)
    return binary
