"""Compares cudaext's reading of a cubin with nvdisasm's, instruction by instruction."""

import re
import subprocess

from sass_text import BRANCH, CALL, EXIT, RETURN, ZERO, Instruction, Unchecked

from harness import BUILD, nvdisasm


def _lines(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


class Listing:
    """nvdisasm's: the text and source lines at each (section, offset), and each label's offset."""

    def __init__(self, cubin):
        self.code, self.labels = {}, {}
        section, chain, fresh, labels = None, [], True, []
        for line in _lines(nvdisasm(), "--print-code", "--print-line-info-inline", cubin):
            if found := re.match(r"\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", line):
                self.code[section, int(found[1], 16)] = " ".join(found[2].split()), chain
                self.labels |= dict.fromkeys(labels, int(found[1], 16))
                # It says nothing new until the innermost line changes, even if the callers do.
                chain = [*chain[:1], ...] if chain and None not in chain else chain
                fresh, labels = True, []
            elif found := re.match(r"\s*\.section\s+([^,]+)", line):
                # Nor does it repeat a line for the next function, which may also have none.
                section, chain = found[1], [*chain[:1], None] if chain else []
            elif found := re.match(
                r'\s*//## File "(?:[^"]*/)?([^"]*)", line (\d+)( inlined)?', line
            ):
                chain = [*([] if fresh else chain), f"{found[1]}:{found[2]}"]
                fresh = not found[3]
            elif found := re.fullmatch(r"(\S+):", line):
                labels.append(found[1])


def _differences(theirs, ours, chain, labels):
    flow = theirs.flow()
    if flow != int(ours["flow"]):
        yield "flow"
    relative = flow == BRANCH or (flow == CALL and theirs.has("REL"))
    if relative and labels[theirs.label()] != int(ours["target"]):
        yield "target"
    leaves = flow in (BRANCH, CALL, RETURN, EXIT)
    if leaves and theirs.unconditional() != int(ours["unconditional"]):
        yield "condition"
    if ours.get("barrier") != theirs.barrier() or ours.get("poll") != theirs.poll():
        yield f"barrier {theirs.barrier()}, poll {theirs.poll()}"
    if ours.get("lanes") != theirs.lanes():
        yield f"lanes {theirs.lanes()}"
    if theirs.signals() > int(ours["signals"]):
        yield "signal"
    if (theirs.name == "UCGABAR_WAIT") != int(ours["cluster"]):
        yield "cluster"
    access = [int(it) for it in ours["access"].split()] if "access" in ours else None
    if access and access[3] == ZERO:
        access[4] = 0
    if access != theirs.access():
        yield f"access {theirs.access()}"
    lines = ours["lines"].split()
    if None in chain:
        chain = [chain[0], ...] if lines else []
    if ([*lines[:1], ...] if ... in chain else lines) != chain and theirs.name != "NOP":
        yield f"lines {chain}"
    if ours["writes"] == "anything":
        return
    writes = dict(it.split(":") for it in ours["writes"].split())
    if not theirs.written() <= writes.keys():
        yield f"writes {theirs.written()}"
    if (any(writes.values()) or access) and theirs.value(theirs.guard or "PT") != int(
        ours["enabled"]
    ):
        yield "guard"
    if computed := {name: int(value) for name, value in writes.items() if value}:
        try:
            if not computed.items() <= theirs.results().items():
                yield f"result {theirs.results()}"
        except Unchecked:
            return


def _check_bank(listing, stack_top, local_window, shared_window):
    """A kernel first loads its stack pointer, and makes generic addresses from the windows."""
    for (section, offset), (text, _) in listing.code.items():
        loaded = re.search(r" R1, .*c\[0x0\]\[(\w+)\]$", text)
        if offset == 0 and loaded and int(loaded[1], 16) != stack_top:
            yield f"{section}: the stack's top is not at {stack_top:#x}: {text}"
    for name, at in (("local", local_window), ("shared", shared_window)):
        section = f".text.{name}_window"
        texts = [text for (where, _), (text, _) in listing.code.items() if where == section]
        if at and texts and not any(f"[{at:#x}]" in it or "SR_SWINHI" in it for it in texts):
            yield f"the {name} window is not at {at:#x}"


def compare(cubin):
    """Return the number of instructions compared, and a line for each difference."""
    listing, symbols, problems = Listing(cubin), {}, []
    unseen = set(listing.code)
    for kind, *fields in (line.split("\t") for line in _lines(BUILD / "decode-cubin", cubin)):
        if kind == "symbol":
            symbols[fields[0]] = int(fields[1])
        elif kind == "bank":
            problems += _check_bank(listing, *map(int, fields))
        elif kind == "code":
            place = fields[0], int(fields[1])
            unseen.remove(place)
            ours = dict(field.split("=") for field in fields[2:])
            text, chain = listing.code[place]
            problems += [
                f"{what}: {text} at {place}: {ours}"
                for what in _differences(Instruction(text, symbols), ours, chain, listing.labels)
            ]
    problems += [f"not decoded: {listing.code[place][0]} at {place}" for place in unseen]
    return len(listing.code), problems
