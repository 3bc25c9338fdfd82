"""Recognises the host functions that nvcc leaves in place of kernels and device functions."""

import contextlib
import re

import gdb

from cudaext_gdb.core.process import embeds_gpu_code
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.selection import enclosing_function

_LAUNCH_CALL = re.compile(r"\b(?:call|jmp)\w*\s.*<.*?(?:device_stub_|__cuda(Pop|Push)Call)")
_LONGEST = 400


def in_cuda_file(address: int) -> bool:
    space = gdb.selected_inferior().progspace
    return embeds_gpu_code(text_of(space, "solib_name", address) or text_of(space, "filename"))


def function_block(address: int) -> gdb.Block | None:
    return enclosing_function(gdb.selected_inferior().progspace.block_for_pc(address))


def is_kernel_stub(address: int) -> bool:
    return launch_call(address) is not None


def launch_call(address: int) -> int | None:
    """If `address` is in a stub, return where that takes up the launch which its caller pushed."""
    block = function_block(address)
    start, end = (block.start, block.end) if block else (address, 2**63)
    architecture = gdb.selected_inferior().architecture()
    with contextlib.suppress(gdb.error):
        for _ in range(_LONGEST):
            (instruction,) = architecture.disassemble(start)
            text = str(instruction["asm"])
            if found := _LAUNCH_CALL.search(text):
                return None if found[1] == "Push" else start
            start += int(instruction["length"])
            if start >= end or (block is None and text.startswith("ret")):
                break
    return None


def is_device_function_shell(address: int) -> bool:
    """nvcc compiles a __device__ function for the host as `int volatile ___ = 1; exit(___);`."""
    block = function_block(address)
    return block is not None and any(symbol.name == "___" for symbol in block)
