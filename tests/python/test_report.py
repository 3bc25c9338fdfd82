"""Reports on disk and as text."""

import bz2
import gzip
import json
import lzma
import os
import random
import tarfile
from pathlib import Path

import pytest

from cudaext.report import RANK_VARIABLES, ReportError, load, new_report, rank_in, save
from cudaext.report import file as report_file
from cudaext.report.render import format_frame, format_ranges, render, render_fault
from cudaext.text import printable


def frame(function, line=None, offset=None):
    return {"function": function, "file": line and "hang.cu", "line": line, "offset": offset}


def threads(first, last, block=2):
    place = [block, 0, 0]
    return {"block": place, "to_block": place, "thread": [first, 0, 0], "to_thread": [last, 0, 0]}


def fault(**fields):
    return {
        "name": "illegal address",
        "code": 14,
        "kernel": "gather",
        "device": 0,
        "block": [1, 0, 0],
        "thread": [13, 0, 0],
        "certainty": "certain",
        "address": 16,
        "details": ["Address 0x10 is not mapped."],
        "frames": [frame("get", 4)],
        "launch_site": [frame("main", 30)],
        **fields,
    }


def hang():
    spinning = {"threads": 32, "ranges": [threads(0, 31)], "state": "running", "barrier": None}
    waiting = {"threads": 96, "ranges": [threads(32, 127)], "state": "barrier", "barrier": 0}
    groups = [
        {**spinning, "waits_for": [], "frames": [frame("stuck", 13)]},
        {**waiting, "waits_for": [0], "frames": [frame("stuck", 14)]},
    ]
    shape = {"grid_dim": [4, 1, 1], "block_dim": [128, 1, 1]}
    return {
        **new_report("live"),
        "kernels": [{"name": "stuck", "device": 0, "grid": 1, **shape, "groups": groups}],
        "host_threads": [{"threads": [1, 2, 3, 5], "frames": [frame("poll", offset=79)]}],
    }


def test_hang_says_who_waits_for_whom():
    assert render(hang()).splitlines() == [
        "Kernel stuck<<<(4,1,1),(128,1,1)>>> on device 0, grid 1: 128 resident threads",
        "  Group 1: 32 threads running",
        "    block (2,0,0) threads (0,0,0)-(31,0,0)",
        "    #0  stuck at hang.cu:13",
        "  Group 2: 96 threads waiting at barrier 0 for group 1",
        "    block (2,0,0) threads (32,0,0)-(127,0,0)",
        "    #0  stuck at hang.cu:14",
        "",
        "Host threads 1-3, 5",
        "    #0  poll+0x4f",
    ]


def test_fault_comes_first():
    assert render({**hang(), "fault": fault()}).startswith(render_fault(fault()))


@pytest.mark.parametrize(
    ("certainty", "culprit"),
    [
        ("certain", "block (1,0,0) thread (13,0,0)"),
        ("likely", "block (1,0,0) likely thread (13,0,0)"),
        ("warp", "block (1,0,0) some thread of the warp of thread (13,0,0)"),
        ("none", "in a warp that has already exited"),
    ],
)
def test_headline_claims_no_more_than_is_known(certainty, culprit):
    assert render_fault(fault(certainty=certainty)).splitlines() == [
        f"GPU fault: illegal address in kernel gather, {culprit}",
        "  in get at hang.cu:4",
        "  Address 0x10 is not mapped.",
    ]


def test_fault_without_a_line_shows_function_and_offset():
    assert "in gather+0x1a0" in render_fault(fault(frames=[frame("gather", offset=0x1A0)]))


def test_code_with_no_name_is_not_called_the_kernel():
    assert "in ??+0x0" in render_fault(fault(frames=[frame(None, offset=0)]))


def test_long_lists_are_capped():
    assert format_ranges([threads(0, 0, n) for n in range(100)]).endswith("and 96 more ranges")
    text = render({**hang(), "fault": fault(frames=[frame("f", n) for n in range(1, 1001)])})
    assert "... 960 more frames" in text
    assert "#999 f" in text


def test_names_from_a_program_stay_text():
    assert printable("é\x1b[2J\n\x9b\u202e\udcff") == "é\\x1b[2J\\n\\x9b\\u202e\\udcff"
    assert format_frame(frame("a\rb")) == "a\\rb"


def test_rank_comes_from_the_innermost_launcher():
    assert [rank_in({name: "3"}) for name in RANK_VARIABLES] == [3] * 4
    assert rank_in({"SLURM_PROCID": "1", "RANK": "0"}) == 0
    assert rank_in({"RANK": "../x"}) is None


@pytest.mark.parametrize("name", ["r.json", "r.json.gz"])
def test_saved_report_loads_unchanged(tmp_path, name):
    report = {**hang(), "fault": fault(kernel="\udcff")}
    save(report, tmp_path / name)
    assert load(tmp_path / name) == report
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_report_loads_as_editors_and_archivers_leave_it(tmp_path, encoding, pack):
    report = {**hang(), "program": "/home/josé/a"}
    (tmp_path / "r").write_bytes(pack(json.dumps(report, ensure_ascii=False).encode(encoding)))
    assert load(tmp_path / "r") == report


def test_report_of_the_first_release_loads_whole():
    path = Path(__file__).parents[1] / "reports/a0dbf2b.json"
    report = load(path)
    assert report == json.loads(path.read_text())
    assert "Illegal address in kernel reduce, block (1,0,0) thread (9,0,0)" in render(report)


def test_failed_save_names_the_file(tmp_path):
    with pytest.raises(ReportError, match=r"r\.json: cannot write"):
        save(hang(), tmp_path / "absent" / "r.json")


def changed(**fields):
    return json.dumps({**hang(), **fields}).encode()


BAD_FILES = {
    "the file is empty": b"",
    "not valid JSON": changed()[:50],
    "nested too deeply|not valid JSON": b"[" * 500_000,
    "not a report": b"[]",
    "gzip data is cut short": gzip.compress(changed())[:40],
    "xz data is cut short": lzma.compress(changed())[:40],
    "zstd -d": b"\x28\xb5\x2f\xfd" + bytes(20),
    "bzip2 -d": bz2.compress(changed()),
    "zip archive": b"PK\x03\x04" + bytes(20),
    "tar archive": gzip.compress(tarfile.TarInfo("r.json").tobuf()),
    "a merged report": changed(schema="cudaext.merged"),
    "version 2 is newer": changed(version=2),
    "rank must be a 64-bit integer": changed(rank=True),
    r"fault\.block must be a list of 3": changed(fault=fault(block=[1])),
    "names no group": changed().replace(b'"waits_for": [0]', b'"waits_for": [2]'),
    "larger than a report may be": gzip.compress(b" " * (2 << 20)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, monkeypatch, cause):
    monkeypatch.setattr(report_file, "SIZE_LIMIT", 1 << 20)
    (tmp_path / "bad").write_bytes(BAD_FILES[cause])
    with pytest.raises(ReportError, match=f"/bad: .*({cause})"):
        load(tmp_path / "bad")


def test_pipe_with_no_writer_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ReportError, match="empty"):
        load(tmp_path / "pipe")


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_whatever_loads_renders_as_plain_text(tmp_path):
    chance = random.Random(1)
    for _ in range(500):
        report = json.loads(changed(fault=fault()))
        parent, key = chance.choice(list(slots(report)))
        parent[key] = chance.choice([None, -1, 1 << 70, 0.5, "", "\x1b\udc80", [], {}, [[]]])
        (tmp_path / "r").write_text(json.dumps(report))
        try:
            loaded = load(tmp_path / "r")
        except ReportError:
            continue
        assert render(loaded).replace("\n", "").isprintable()


def test_a_long_name_loses_its_innermost_template_arguments():
    deep = f"ns::run<Outer<{'Inner<int, long>, ' * 20}char> >::operator<<(a<b>)"
    assert format_frame(frame(deep)) == "ns::run<Outer<...> >::operator<<(a<b>)"
    for kept in ("f<g<int> >", "x" * 300, "f<(1>2)>" * 40):
        assert format_frame(frame(kept)) == kept
