"""Names, paths and words as users and programs really have them."""

import gzip
import json
import lzma
import os
import shutil
import time

import pytest

from harness import PROGRAMS, cudaext, dump, program, stack


def in_c_locale(debugger):
    for name in [name for name in debugger.env if name.startswith(("LC_", "LANG"))]:
        del debugger.env[name]


@pytest.mark.parametrize("name", ["josé", os.fsdecode(b"jos\xe9")], ids=["UTF-8", "Latin-1"])
@pytest.mark.parametrize("locale", [{}, {"LC_ALL": "C"}], ids=["unset", "C"])
def test_a_program_in_a_folder_with_an_accent(fake, name, locale):
    in_c_locale(fake)
    fake.env |= locale
    (folder := fake.folder / name).mkdir()
    source = shutil.copy(PROGRAMS / "call_fault.cu", folder)
    binary = shutil.copy(
        program(
            folder / "call_fault.cu", ("-g", "-G", f"-DIN={len(name.encode('utf-8', 'replace'))}")
        ),
        folder,
    )
    assert os.path.exists(source)
    commands = ["tbreak call_fault.cu:13 if threadIdx.x == 2", "run", "next", "continue", "bt"]
    log = fake.batch(
        binary, *commands, "cuda report --json out.json", "cuda why", "info cuda modules"
    )
    assert "thread (2,0,0)" in log["run"] and "thread (9,0,0)" in log["continue"]
    assert [it for it, _ in stack(log["bt"])] == ["load", "total", "reduce"]
    assert "cudaext:" not in log and "codec" not in log
    report = json.loads((fake.folder / "out.json").read_bytes())
    assert report["program"] == binary
    assert cudaext(fake, "run", "--", binary).returncode == 3


def test_a_newline_in_a_source_name_runs_nothing(fake):
    source = fake.folder / "odd.cu"
    name = "x\\nshell touch ran\\n#.cu"
    source.write_text(f'#line 1 "{name}"\n' + (PROGRAMS / "saxpy.cu").read_text())
    commands = [
        "cuda break weigh if v > 1e30f || threadIdx.x == 2",
        "run",
        "cuda each i",
        "cuda report",
    ]
    log = fake.batch(program(source), *commands)
    assert "thread (2,0,0)" in log["run"]
    assert not (fake.folder / "ran").exists()


def test_if_inside_quotes_is_part_of_the_location(fake):
    source = fake.folder / "a if b.cu"
    source.write_text((PROGRAMS / "saxpy.cu").read_text())
    log = fake.batch(
        program(source, name="odd"), "cuda break 'a if b.cu':17 if i == 9", "run", "p i"
    )
    assert log.values() == ["9"]


@pytest.mark.parametrize("quote", ["'", '"', ""])
def test_quotes_around_a_file_name(offline, quote):
    (offline.folder / "a dump").write_bytes(
        lzma.compress(gzip.decompress(dump("hang").read_bytes()), preset=0)
    )
    log = offline.batch(
        None, f"cuda core {quote}a dump{quote}", f"target cudacore {quote}a dump{quote}",
        f"cuda report --json {quote}a report{quote}", f"cuda report --json {quote}a dump{quote}",
        "bt",
    )  # fmt: skip
    assert json.loads((offline.folder / "a report").read_text())["source"] == "dump"
    assert "would overwrite a dump" in log[3]
    assert stack(log["bt"])[-1][0] == "exchange"


def test_overwriting_an_open_dump_costs_only_the_dump(offline):
    (offline.folder / "dump").write_bytes(gzip.decompress(dump("saxpy").read_bytes()))
    log = offline.batch(
        None, "cuda core dump", "shell : > dump", "info cuda threads", "p *x", "p 6 * 7"
    )
    assert "has changed" in log["info cuda threads"]
    assert log.values() == ["42"]


def test_the_focus_takes_its_own_banner_and_hex(offline):
    banner = "[CUDA kernel saxpy<<<(4,1,1),(256,1,1)>>>, grid 1, block (2,0,0), thread (9,0,0)]"
    moves = [
        "cuda block (1,0,0), thread (9,0,0)",
        "cuda block 0x3 thread (0xc8,0)",
        f"cuda {banner[6:]}",
    ]
    commands = [line for move in moves for line in (move, "p blockIdx.x * 1000 + threadIdx.x")]
    log = offline.batch(None, f"cuda core {dump('saxpy')}", *commands)
    assert log.values() == ["1009", "3200", "2009"]


@pytest.mark.parametrize("word", ["ALL", "off"])
def test_a_near_miss_of_break_launch_is_pointed_out(offline, word):
    said = offline.batch(None, f"cuda break-launch {word}")[0]
    assert "regular expression" in said and '"all"' in said and '"none"' in said


def test_find_is_quick_with_hundreds_of_terms(offline):
    condition = " || ".join(f"x[i] == {3 * n}.0f || i == {3 * n + 1}" for n in range(150))
    start = time.monotonic()
    log = offline.batch(
        None,
        f"cuda core {dump('saxpy')}",
        f"cuda find {condition}",
        "cuda find i < 450 && i % 3 < 2",
    )
    assert log[1].splitlines()[0] == log[2].splitlines()[0]
    assert time.monotonic() - start < 10


def test_the_source_of_a_rebuilt_program_is_read_again(fake):
    text = (PROGRAMS / "saxpy.cu").read_text()
    source = fake.folder / "edited.cu"
    binaries = []
    for version in ("// new\n" * 3 + text.replace("int i =", "int i /*new*/ ="), text):
        source.write_text(version)
        binaries.append(program(source, ("-g", "-G", f"-DIN={fake.folder.name}{os.getpid()}")))
        shutil.copy(source, fake.folder / f"source{len(binaries)}")
    shutil.copy(binaries[1], fake.folder / "app")
    rebuild = f"shell cp source1 edited.cu; rm app; cp {binaries[0]} app; touch -d tomorrow app"
    log = fake.batch(fake.folder / "app", "break saxpy", "run", "kill", rebuild, "run")
    assert "13\t  int i =" in log[1]
    assert "16\t  int i /*new*/ =" in log[-1]


def test_a_cleaned_temporary_directory_is_made_again(fake):
    clean = "shell rm -r $TMPDIR/cudaext-*"
    log = fake.batch(
        program("saxpy"),
        "break saxpy",
        "run",
        clean,
        "run",
        "p n",
        clean,
        "kill",
        f"cuda core {dump('hang')}",
    )
    assert log.values() == ["1024"]
    assert "[CUDA kernel exchange" in log[-1]
