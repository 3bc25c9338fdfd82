"""Opening GPU core dumps, good and bad, with no GPU."""

import gzip
import re
import struct
import subprocess

import pytest

from harness import dump, stack
from host_only import host_program

SAXPY = f"cuda core {dump('saxpy')}"
ELF_SECTION = struct.Struct("<IIQQQQ24x")


def unpacked():
    return gzip.decompress(dump("saxpy").read_bytes())


def sections(image, start=0):
    """The name, offset and size of each section of the ELF file at `start` in `image`."""
    (table,) = struct.unpack_from("<Q", image, start + 0x28)
    count, names = struct.unpack_from("<HH", image, start + 0x3C)
    rows = [ELF_SECTION.unpack_from(image, start + table + 64 * n) for n in range(count)]
    for name, _, _, _, offset, size in rows:
        at = start + rows[names][4] + name
        yield image[at : image.index(0, at)].decode(), start + offset, size


def host_core(debugger):
    path = debugger.folder / "host.core"
    debugger.batch(host_program(debugger.folder), "break twice", "run", f"gcore {path}")
    return path


def test_the_values_in_the_saxpy_dump(offline):
    expected = {
        "i": "968",
        "x[i]": "968",
        "local": "{1, 2, 3}",
        "p": "{scale = 2, bias = 7}",
        "table": "{1.5, 2.5, 3.5, 4.5}",
        "n": "1024",
        "blockIdx": "{x = 3, y = 0, z = 0}",
        "blockDim": "{x = 256, y = 1, z = 1}",
    }
    log = offline.batch(
        None, SAXPY, "cuda block 3 thread 200", "bt", *(f"print {name}" for name in expected)
    )
    assert stack(log["bt"])[-1][0] == "saxpy"
    assert dict(zip(expected, log.values(), strict=True)) == expected


def test_the_focus_moves_and_stays_where_it_was_after_a_refusal(offline):
    log = offline.batch(
        None,
        SAXPY,
        "cuda block 3 thread 200",
        "cuda thread (7,0,0)",
        "print i",
        "cuda block 1",
        "print i",
        "cuda lane 9",
        "print i",
        "cuda block 9",
        "cuda thread 256",
        "cuda host",
        "print i",
        "cuda block",
        "info cuda kernels",
    )
    assert log.values() == ["775", "263", "265", "265"]
    assert "Block (9,0,0) is not resident" in log["cuda block 9"]
    assert "(256,0,0)" in log["cuda thread 256"]
    assert "block (1,0,0), thread (9,0,0)" in log["cuda block"]
    assert "saxpy" in log["info cuda kernels"]


@pytest.mark.parametrize("name", ["two  words é 核.nvcudmp", 'it\'s "$HOME" #1;.gz'])
def test_the_rest_of_the_line_is_the_path_and_gzip_is_known_by_content(offline, name):
    (offline.folder / name).write_bytes(unpacked())
    (offline.folder / f"{name}.packed").write_bytes(dump("saxpy").read_bytes())
    look = ("cuda block 3 thread 200", "print i")
    log = offline.batch(
        None, f"cuda core {name}", *look, f"cuda core {offline.folder}/{name}.packed", *look
    )
    assert log.values() == ["968", "968"]
    assert "Cannot open" not in log


def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(offline):
    whole, packed = unpacked(), dump("saxpy").read_bytes()
    files = {
        "empty": (b"", "empty"),
        "text": (b"Not a dump.\n" * 20, "not an ELF file"),
        "header": (whole[:30], "not an ELF file"),
        "half": (whole[: len(whole) // 2], "cut short"),
        "table": (whole[:0x28] + b"\xff" * 8 + whole[0x30:], "cut short"),
        "cut.gz": (packed[: len(packed) // 2], "is cut short"),
        "damaged.gz": (
            packed[:500] + b"\xa5" * 500 + packed[1000:],
            "is cut short",
        ),
        "dump.zst": (b"\x28\xb5\x2f\xfd" + whole[:99], "zstd"),
        "text.gz": (gzip.compress(b"Not a dump.\n" * 20), "not an ELF file"),
    }
    for name, (contents, _) in files.items():
        (offline.folder / name).write_bytes(contents)
    (offline.folder / "folder").mkdir()
    subprocess.run(["mkfifo", offline.folder / "pipe"], check=True)
    causes = {name: cause for name, (_, cause) in files.items()} | {
        host_core(offline).name: "host core file",
        host_program(offline.folder).name: "not a GPU core dump",
        "missing": "No such file",
        "folder": "not a regular file",
        "pipe": "empty",
    }
    log = offline.batch(
        None,
        *(f"cuda core {name}" for name in causes),
        "cuda core",
        SAXPY,
        "cuda block 3 thread 200",
        "print i",
    )
    for name, cause in causes.items():
        [line] = log[f"cuda core {name}"].splitlines()
        assert f'{name}"' in line
        assert cause in line
    assert "FILE" in log["cuda core"]
    assert log.values() == ["968"]


def test_a_module_with_damaged_dwarf_gets_one_warning(offline):
    image = bytearray(unpacked())
    modules = [at for _, at, size in sections(image) if size and image[at : at + 4] == b"\x7fELF"]
    spoiled = [row for at in modules for row in sections(image, at) if row[0] == ".debug_info"]
    assert spoiled
    for _, at, size in spoiled:
        image[at : at + size] = b"\xee" * size
    (offline.folder / "dump").write_bytes(image)
    log = offline.batch(
        None, "cuda core dump", "cuda block 3 thread 200", "bt", "print threadIdx.x"
    )
    assert len(re.findall(r"^cudaext: ", log.text, re.MULTILINE)) == 1
    assert "saxpy" in log["bt"]
    assert log.values() == ["200"]


def test_beside_a_host_core_file(offline):
    core = host_core(offline)
    log = offline.batch(
        host_program(offline.folder),
        f"core-file {core}",
        SAXPY,
        "cuda block 3 thread 200",
        "print i",
        "inferior 1",
        "bt",
        "print value",
        "cuda thread 201",
        "print i",
    )
    assert [name for name, _ in stack(log["bt"])] == ["twice", "main"]
    assert log.values() == ["968", "21", "969"]


def test_a_second_dump_replaces_the_first(offline):
    log = offline.batch(
        None,
        SAXPY,
        f"cuda core {dump('call_fault')}",
        "bt",
        "info cuda kernels",
        "print visits",
        "print table",
        SAXPY,
        "cuda block 3 thread 200",
        "print i",
        "info inferiors",
    )
    assert stack(log["bt"]) == [("load", 7), ("total", 13), ("reduce", 21)]
    assert "saxpy" not in log["info cuda kernels"]
    assert 'No symbol "table"' in log["print table"]
    assert log.values() == ["41", "968"]
    assert len(log["info inferiors"].splitlines()) == 3


def test_a_dump_cannot_be_run_or_changed(offline):
    log = offline.batch(
        None,
        SAXPY,
        "cuda block 3 thread 200",
        "continue",
        "next",
        "stepi",
        "set var i = 1",
        "set var x[968] = 1",
        "print i",
        "print x[968]",
    )
    for command in ("continue", "next", "stepi"):
        assert "dump cannot be run" in log[command]
    for command in ("set var i = 1", "set var x[968] = 1"):
        assert re.search("[Cc]annot|Could not", log[command])
    assert log.values() == ["968", "968"]
