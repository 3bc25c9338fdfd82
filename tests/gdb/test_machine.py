"""Registers and SASS."""

import os
import re
from pathlib import Path

from harness import Debugger, dump, nvdisasm, program

OWN_DISASSEMBLER = (
    "python import gdb.disassembler as d; d.register_disassembler(type('Mine', (d.Disassembler,), "
    "{'__call__': lambda *_: d.DisassemblerResult(1, 'mine')})('mine'))"
)


def test_registers_and_instructions(live):
    live.env["PATH"] += os.pathsep + str(Path(nvdisasm()).parent)
    log = live.batch(
        [program("saxpy"), "1"], OWN_DISASSEMBLER, "break weigh", "run", "info cuda registers",
        "p/x $R(1)", "x/2i $pc", "disassemble", "up", "p/x $R(1)", "cuda host", "x/i $pc",
        "p $R(1)",
    )  # fmt: skip
    inner, outer = (int(value, 16) for value in log.values())
    assert inner <= outer
    assert re.search(rf"^R1 +{inner:#010x}", log[3], re.M)
    assert {"R", "P", "UR", "UP"} == set(re.findall(r"^([A-Z]+)\d", log[3], re.M))
    first, second = (int(a, 16) for a in re.findall(r"(0x\w+) <.*>:\t[@A-Z]", log[5]))
    assert second - first == 16
    assert "FMUL" in log[6] and "RET" in log[6]
    assert log[10].endswith("mine\n")
    assert "A host thread is selected" in log[11]


def test_branches_name_addresses_in_the_function(offline):
    offline.env["PATH"] += os.pathsep + str(Path(nvdisasm()).parent)
    log = offline.batch(
        None, f"cuda core {dump('saxpy')}", "disassemble", "p $R(999)", "info cuda registers rax"
    )
    targets = set(re.findall(r"BRA (0x\w+)", log[1]))
    addresses = {int(a, 16) for a in re.findall(r"(0x\w+) <\+", log[1])}
    assert targets and {int(target, 16) for target in targets} <= addresses
    assert "There is no register R999" in log[2]
    assert "Expected R, P, UR, UP" in log[3]


def test_a_missing_nvdisasm_is_named(tmp_path):
    hide = "python import cudaext.nvdisasm; cudaext.nvdisasm.find = lambda: None"
    log = Debugger(tmp_path, {}).batch(None, hide, f"cuda core {dump('saxpy')}", "x/i $pc")
    assert "nvdisasm is missing" in log[2]
