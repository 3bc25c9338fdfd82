"""nvcc gives each device variable a shadow of the same name in the host, which never has its value.

Only the code that registers the shadows says which variables they are.
"""

import contextlib
import os
import re
from typing import NamedTuple

import gdb

from cudaext import _native
from cudaext.text import decoded
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of

_LOAD = re.compile(r"lea\s.*?\b(rsi|rdx|rcx|r\w\w?)\b.*# (0x[0-9a-f]+)")
_CALL = re.compile(r"(?:call|jmp).*<__cudaRegister(Var|ManagedVar|Function)\b")
NO_GPU = "the GPU is not being debugged"
_LONGEST = 1 << 20


class Shadow(NamedTuple):
    span: range
    #: Its linkage name on the device.
    name: str
    source: str
    #: It holds a pointer to the variable.
    managed: bool


def in_unit(block: gdb.Block) -> list[Shadow]:
    """Return those of the compilation unit that has this static block."""
    found: list[Shadow] = []
    for function in block:
        if function.is_function and "__nv_cudaEntityRegisterCallback" in function.name:
            break
        if function.is_function and "__sti____cudaRegisterAll" in function.name:
            found += _registered_by(block, function)  # Optimised, it can hold the other.
    else:
        return found
    return _registered_by(block, function)


def _registered_by(block: gdb.Block, function: gdb.Symbol) -> list[Shadow]:
    variables = {}
    for symbol in (*block, *block.global_block):
        if symbol.addr_class == gdb.SYMBOL_LOC_STATIC and symbol.type is not None:
            with contextlib.suppress(gdb.error):
                variables[int(symbol.value().address or 0)] = symbol
    inferior = gdb.selected_inferior()
    code = inferior.progspace.block_for_pc(int(function.value().address or 0))
    while code is not None and code.superblock is not None and not code.superblock.is_static:
        code = code.superblock
    if code is None or code.end - code.start > _LONGEST:
        return []
    found, loaded = [], []
    for instruction in inferior.architecture().disassemble(code.start, code.end - 1):
        text = str(instruction["asm"])
        if load := _LOAD.match(text):
            loaded.append(int(load[2], 16))
        elif call := _CALL.match(text):
            shadows = [at for at in loaded if at in variables]
            names = [at for at in loaded if at not in variables]
            if call[1] != "Function" and shadows and names:
                symbol, managed = variables[shadows[-1]], call[1] == "ManagedVar"
                span = range(
                    shadows[-1], shadows[-1] + max(1, symbol.type.sizeof if symbol.type else 0)
                )
                source = text_of(symbol.symtab, "filename")
                found.append(Shadow(span, _string_at(names[-1]), source, managed))
            loaded.clear()
    return found


def _string_at(address: int) -> str:
    text = b""
    while not text.endswith(b"\0"):
        text += bytes(gdb.selected_inferior().read_memory(address + len(text), 1))
    return decoded(text[:-1])


def on_device(session: GpuSession, shadow: Shadow) -> _native.Variable | str:
    """Return the variable, or why it is not known."""
    found = [it for it in session.engine.variables(shadow.name) if it.size == len(shadow.span)]
    base = "/" + os.path.basename(shadow.source)
    # A static variable can have namesakes in other files.
    found = [
        it for it in found if not it.sources or any(f"/{s}".endswith(base) for s in it.sources)
    ]
    if len(found) > 1:
        return "it is on several GPUs or in several modules; print it from a GPU thread"
    return found[0] if found else "its module is not loaded"
