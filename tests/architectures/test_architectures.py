"""The decoder, relocations, lines and inlined calls, against nvdisasm, for every architecture."""

import re
import subprocess

import pytest
from listing import Listing, compare

from harness import DEBUG, LINES, PROGRAMS, cached, nvdisasm, tool

ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)
#: Each has the encoding of one of those, and is checked on `accesses.cu` alone.
RELATIVES = (87, 88, 103, 110, 121)
#: The rest need a library's headers, or have no kernel.
LEFT_OUT = ("plugin_host", "small_floats", "torch_extension")
FIRST_ARCHITECTURE = {"cluster": 90, "pipeline_hang": 90, "pipelines": 90}
OWN_FLAGS = {
    "kinds": ("--extended-lambda",),
    "thrust_sum": ("--extended-lambda",),
    "device_launch": ("-rdc=true",),
    "separate": ("-rdc=true", "-dlink"),
}


def cubin(source, architecture, flags):
    flags = (f"-arch=sm_{architecture}", "-cubin", *flags, *OWN_FLAGS.get(source.stem, ()))

    def build(target):
        command = [tool("nvcc"), "-w", *flags, source.name, "-o", target]
        subprocess.run(command, check=True, cwd=source.parent)

    return cached(source, flags, source.stem + ".cubin", build)


@pytest.mark.parametrize("flags", [DEBUG, LINES], ids=["debug", "optimised"])
@pytest.mark.parametrize("architecture", ARCHITECTURES + RELATIVES)
def test_every_instruction_agrees_with_nvdisasm(architecture, flags, record_property):
    total, problems = 0, []
    for source in sorted(PROGRAMS.glob("accesses.cu" if architecture in RELATIVES else "*.cu")):
        if source.stem in LEFT_OUT or architecture < FIRST_ARCHITECTURE.get(source.stem, 0):
            continue
        count, found = compare(cubin(source, architecture, flags))
        total += count
        problems += [f"{source.name}: {line}" for line in found]
    record_property("instructions", total)
    assert total > 1000
    assert not problems, "\n".join([f"{len(problems)} differences", *problems[:20]])


def descriptor_bit(architecture, text):
    if re.search(r"\b(LD|ST)G?\.", text):
        return 76
    if architecture < 100:
        return 71
    return 81 if "RED" in text else 90 if re.search(r"\.B?F\d\d", text) else 76


@pytest.mark.parametrize("architecture", (80, 90, 100, 120))
def test_a_uniform_register_that_is_added_to_an_address(architecture, tmp_path):
    """cuBLAS has such accesses. nvcc makes none, so they are made from those with a descriptor."""
    original = cubin(PROGRAMS / "accesses.cu", architecture, LINES)
    code = subprocess.check_output([nvdisasm(), "-c", "-hex", original], text=True)
    image = original.read_bytes()
    for text, low, high in re.findall(r"\*/(.*\[R\d+\.64.*);\s+/\* (\w+) \*/\s+/\* (\w+)", code):
        word = int(high, 16) << 64 | int(low, 16)
        changed = word & ~(1 << descriptor_bit(architecture, text))
        image = image.replace(word.to_bytes(16, "little"), changed.to_bytes(16, "little"))
    (added := tmp_path / "added.cubin").write_bytes(image)
    texts = [text for text, _ in Listing(added).code.values() if ".64+UR" in text]
    assert all(any(name in text for text in texts) for name in ("LDG", "STG", "ATOMG", "RED"))
    assert compare(added)[1] == []
