"""Grouping the reports of many ranks."""

from cudaext.report import new_report
from cudaext.report.merge import Merger, render_merged


def frame(function, line=None, offset=0):
    return {"function": function, "file": line and "a.cu", "line": line, "offset": offset}


def waiting(rank, lines=(13, 14), host=("main",), state="running"):
    """A rank whose pid, counts and offsets are all its own."""
    own = rank or 0
    common = {"threads": own + 1, "ranges": [], "state": state, "barrier": None, "waits_for": []}
    groups = [{**common, "frames": [frame("reduce", line, own)]} for line in lines]
    shape = {"grid_dim": [own + 1, 1, 1], "block_dim": [32, 1, 1]}
    return {
        **new_report("live"),
        "rank": rank,
        "pid": 100 + own,
        "kernels": [{"name": "reduce", "device": own, "grid": own, **shape, "groups": groups}],
        "host_threads": [
            {"threads": [2], "frames": [frame(f"worker{own}")]},
            {"threads": [1], "frames": [frame(function) for function in host]},
        ],
    }


def faulted(rank, line=4, offset=0):
    fault = {
        "name": "illegal address",
        "code": 14,
        "kernel": "gather",
        "device": 0,
        "block": [rank, 0, 0],
        "thread": [rank, 0, 0],
        "certainty": "certain",
        "address": rank,
        "details": [f"Address {rank}."],
        "frames": [frame("get", line, offset)],
        "launch_site": [],
    }
    return {**waiting(rank), "outcome": "gpu-fault", "fault": fault}


def merge(*reports):
    merger = Merger()
    for number, report in enumerate(reports):
        merger.add(f"file{number}", report)
    return merger.merged()


def ranks(*reports):
    return [[member["rank"] for member in group["members"]] for group in merge(*reports)["groups"]]


def test_pids_counts_order_and_worker_threads_do_not_split_a_group():
    assert ranks(waiting(2), waiting(0), waiting(1, lines=(14, 13))) == [[0, 1, 2]]


def test_line_state_main_stack_and_outcome_each_split_a_group():
    odd = [
        waiting(2, lines=(13, 15)),
        waiting(3, state="barrier"),
        waiting(4, host=("load", "main")),
        {**waiting(5), "outcome": "timeout"},
    ]
    assert ranks(waiting(0), waiting(1), *odd) == [[5], [2], [3], [4], [0, 1]]


def test_spinning_inside_a_cuda_call_is_one_state():
    call = ("cudaDeviceSynchronize", "main")
    first = waiting(0, host=("sched_yield", None, *call))
    assert ranks(first, waiting(1, host=(None, None, "cuCtxSynchronize", *call))) == [[0, 1]]


def test_faults_come_before_smaller_groups():
    assert ranks(waiting(0), faulted(1), faulted(2), faulted(3, line=9)) == [[3], [1, 2], [0]]


def test_faults_without_lines_are_told_apart_by_offset():
    assert ranks(faulted(0, None, 16), faulted(1, None, 32), faulted(2, None, 16)) == [[1], [0, 2]]


def test_summary_names_the_odd_rank_and_the_missing_one():
    text = render_merged(merge(*map(waiting, [7, 0, 1, 2, 4, 6]), faulted(3)))
    assert text.splitlines()[:4] == [
        "7 reports in 2 states",
        "  rank 3: GPU fault, illegal address in get at a.cu:4",
        "  ranks 0-2, 4, 6-7: snapshot, GPU in reduce, host in main",
        "  rank 5: no report",
    ]
    assert "showing rank 0 (pid 100 on" in text


def test_reports_without_a_rank_go_by_name():
    assert "  file0, file1: snapshot" in render_merged(merge(waiting(None), waiting(None)))


def noted(rank, *notes):
    return {**waiting(rank), "notes": list(notes)}


def test_a_warning_from_a_rank_that_is_not_shown_is_kept():
    warning = "GPU 1 is not watched.\x1b[2J"
    merged = merge(noted(3, warning), noted(0, "Slow."), noted(1, "Slow.", warning), noted(2))
    (group,) = merged["groups"]
    notes = [member["notes"] for member in group["members"]]
    assert notes == [["Slow."], ["Slow.", warning], [], [warning]]
    text = render_merged(merged)
    assert text.splitlines()[-1].startswith("ranks 1, 3: GPU 1 is not watched.")
    assert text.count("Slow.") == 1 and "\x1b" not in text


def test_a_note_for_each_of_many_ranks_is_cut_short():
    text = render_merged(merge(*(noted(rank, f"Note {rank}.") for rank in range(100))))
    assert text.splitlines()[-2:] == ["rank 16: Note 16.", "and 83 more notes, which --json writes"]


def test_a_report_from_before_notes_merges():
    old = {key: value for key, value in waiting(1).items() if key != "notes"}
    assert merge(waiting(0), old)["groups"][0]["members"][1]["notes"] == []
