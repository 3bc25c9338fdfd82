"""The `info cuda` lists."""

import re

from cudaext import table
from harness import dump, program


def cells(text):
    """The rows of a list as dictionaries. "*" says whether a row holds the focus."""
    heading, *lines = text.partition("[Inferior")[0].splitlines()
    return [
        {"*": line[0] == "*", **dict(zip(heading.split(), line[1:].split(), strict=False))}
        for line in lines
    ]


def column(text, *names):
    return [tuple(row[name] for name in names) for row in cells(text)]


def test_table_aligns_numbers_right_and_keeps_names_as_text():
    rows = [["7", "a\x1b[2J\nb{0}", "x"], ["1024", "n" * 60, "y"]]
    assert list(table.lines(["N", "Name", "End"], rows)) == [
        "   N Name           End",
        "   7 a\\x1b[2J\\nb{0} x",
        f"1024 {'n' * 60} y",
    ]


def test_every_list_at_a_live_stop(live):
    subjects = ["kernels", "blocks", "warps", "lanes", "sms", "devices", "contexts", "modules"]
    log = live.batch(
        [program("saxpy"), "4"], "break saxpy.cu:17", "run", "cuda thread 37", "print blockIdx.x",
        "info cuda threads warp", "info cuda threads breakpoint 1", "info cuda threads",
        "info cuda warps all", *(f"info cuda {subject}" for subject in subjects),
    )  # fmt: skip
    block = f"({log.values()[0].split()[0]},0,0)"
    assert column(log["info cuda kernels"], "*", "Kernel", "GridDim", "BlockDim", "Name") == [
        (True, "0", "(4,1,1)", "(256,1,1)", "saxpy")
    ]
    (kernel,) = cells(log["info cuda kernels"])
    assert sum(int(row["Count"]) for row in cells(log["info cuda threads"])) == int(
        kernel["Threads"]
    )
    assert sum(int(row["Count"]) for row in cells(log["info cuda blocks"])) == int(kernel["Blocks"])
    assert set(column(log["info cuda threads breakpoint 1"], "File", "Line")) == {
        ("saxpy.cu", "17")
    }
    assert column(log["info cuda threads warp"], "BlockIdx", "ThreadIdx", "To-ThreadIdx") == [
        (block, "(32,0,0)", "(63,0,0)")
    ]
    assert len(set(column(log["info cuda warps"], "SM"))) == 1
    assert (True, block, "(32,0,0)") in column(log["info cuda warps"], "*", "BlockIdx", "ThreadIdx")
    assert len(cells(log["info cuda lanes"])) == 32
    assert (True, "5", "(37,0,0)") in column(log["info cuda lanes"], "*", "Lane", "ThreadIdx")
    warps = sum(int(row["Warps"]) for row in cells(log["info cuda sms"]))
    assert warps == len(cells(log["info cuda warps all"]))
    assert re.search(r"^\* .* sm_\d+ ", log["info cuda devices"], re.MULTILINE)
    assert log["info cuda contexts"].count("* 0x") == 1
    assert re.search(r"^\* .* saxpy +sm_\d+ +full ", log["info cuda modules"], re.MULTILINE)


def test_runs_of_threads_merge_across_blocks_but_not_across_gaps(fake):
    log = fake.batch(
        [program("saxpy"), "4"], "break saxpy.cu:17", "run",
        "info cuda threads", "info cuda threads thread 3", "info cuda blocks",
    )  # fmt: skip
    assert column(log["info cuda threads"], "BlockIdx", "To-BlockIdx", "To-ThreadIdx", "Count") == [
        ("(0,0,0)", "(3,0,0)", "(255,0,0)", "1024")
    ]
    assert column(log["info cuda threads thread 3"], "Count") == [("1",)] * 4
    assert column(log["info cuda blocks"], "To-BlockIdx", "Count") == [("(3,0,0)", "4")]


def test_a_faulting_warp_is_listed_at_its_fault(offline):
    log = offline.batch(
        None, f"cuda core {dump('call_fault')}",
        "info cuda threads", "info cuda warps", "info cuda lanes", "info cuda modules",
    )  # fmt: skip
    for listing in (log[1], log[2]):
        assert column(listing, "*", "ThreadIdx", "Function", "Line") == [
            (True, "(0,0,0)", "load", "7"),
            (False, "(32,0,0)", "reduce", "21"),
        ]
    assert [(row["*"], row["Lane"]) for row in cells(log[3]) if "Fault" in row] == [(True, "9")]
    assert column(log[4], "Origin", "Debug-Info") == [("unknown", "full")]


def test_bad_filters_and_no_gpu_each_get_a_message(offline):
    expected = {
        "info cuda kernels": "No GPU is being debugged",
        f"cuda core {dump('call_fault')}": "GPU fault",
        "info cuda threads block 9": "No CUDA threads match the filter.",
        "info cuda threads kernel 3": "There is no kernel 3.",
        "info cuda threads blok 1": "Expected one of",
        "info cuda threads breakpoint 4": "There is no breakpoint 4.",
        "info cuda warps breakpoint all": 'Only "info cuda threads"',
        "info cuda lanes lane 99999999999": '"lane" takes a number',
        "info cuda devices block 0": 'only "device N"',
    }
    log = offline.batch(None, *expected)
    for command, message in expected.items():
        assert message in log[command]
