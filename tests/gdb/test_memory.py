"""Device memory from host frames."""

import pytest

from harness import dump, program


def test_arrays_from_a_host_frame(live):
    numpy = pytest.importorskip("numpy")
    user_printer = (
        "python gdb.pretty_printers.append("
        "lambda v: type('P', (), {'to_string': lambda _: 'mine'})()"
        " if str(v.type) == 'int *' else None)"
    )
    log = live.batch(
        program("arrays"), "break arrays.cu:39", "run", "p $gpu(d_n + 1, 3)", "p d_x", "p on_host",
        "p *d_n", "p *on_host", "cuda stats d_x 64", "cuda stats d_n + 2 (30 + 2)",
        "cuda stats d_h 64", "cuda save d_x 64 x.npy", "cuda save d_h 64 'two words.npy'",
        "cuda save d_b 64 b.npy", "cuda save (int(*)[8])d_n 8 n.npy",
        "cuda save (float*)16 4 x.npy", user_printer, "p d_n",
    )  # fmt: skip
    assert log["p $gpu(d_n + 1, 3)"].endswith("= {97, 94, 91}\n")
    assert "<device memory>" in log["p d_x"]
    assert log["p *d_n"].endswith("= 100 <device memory>\n")
    assert "device" not in log["p on_host"] and log["p *on_host"].endswith("= -2\n")
    for line in ("min   -2 at [0]", "at [63]", "NaN   2, first at [5]", "Inf   1, first at [9]"):
        assert line in log["cuda stats d_x 64"]
    assert "min   1 at [31]\nmax   94 at [0]\nmean  47.5\n" in log["cuda stats d_n + 2 (30 + 2)"]
    assert "max   31.5 at [63]" in log["cuda stats d_h 64"]
    assert "as float32" in log["cuda save d_b 64 b.npy"]
    assert "Cannot read" in log["cuda save (float*)16 4 x.npy"]
    assert log[-1].endswith("= mine\n")
    x, h, b, n = (numpy.load(live.folder / f"{name}.npy") for name in ("x", "two words", "b", "n"))
    assert (x.dtype, h.dtype, b.dtype, n.dtype) == ("f4", "f2", "f4", "i4")
    assert x[21] == numpy.float32(0.1) and numpy.isnan(h[7]) and h[9] == 4.5
    assert b[:5].tolist() == [0, -1, -2, numpy.inf, -4]
    assert n.shape == (8, 8) and n[1, 2] == 70
    assert not list(live.folder.glob("*.part"))


def test_printing_an_array_calls_nothing_in_the_program(live):
    log = live.batch(
        program("arrays"), "break arrays.cu:39", "run",
        "python gdb.events.inferior_call.connect(lambda _: print('a call'))",
        "p $gpu(d_n, 3)", "p $gpu((int(*)[2])d_n, 2)", "p {1, 2}", 'p "text"', "p *d_n@2",
        "p $gpu(*d_n@3, 2)", "p $gpu($gpu(d_n, 3), 2)",
    )  # fmt: skip
    assert "a call" not in log
    assert 'Expected a typed pointer, not "int [3]"' in log[-1]
    assert log.values() == [
        "{100, 97, 94}",
        "{{100, 97}, {94, 91}}",
        "{1, 2}",
        '"text"',
        "{100, 97} <device memory>",
        "{100, 97}",
    ]


def test_a_dump_has_arrays_too(offline):
    refusals = {
        "p $gpu(x, 0)": "Cannot read 0 elements",
        "p $gpu(n, 1)": "Expected a typed pointer",
        "p $gpu((void*)x, 1)": "Expected a typed pointer",
        "p $gpu(x, 100000000)": "max-value-size",
        "cuda stats x": "Usage",
        "cuda stats x 1000000000000": "Cannot read",
        "cuda stats &p 1": "not a number",
        "cuda save x 4 missing/x.npy": "Cannot write",
    }
    log = offline.batch(
        None, f"cuda core {dump('saxpy')}", "cuda stats x n", "p $gpu(x + 5, 2)",
        "p $gpu(local, 3)", *refusals,
    )  # fmt: skip
    assert "min   0 at [0]\nmax   1023 at [1023]\nmean  511.5\nNaN   none" in log[1]
    assert log.values() == ["{5, 6}", "{1, 2, 3}"]
    for command, complaint in refusals.items():
        assert complaint in log[command]


def test_a_device_vector_prints_its_elements(live):
    log = live.batch(
        program("vector"), "break vector.cu:10", "run", "p numbers", "p empty",
        "p $gpu(numbers, 2)", "set print elements 2", "p numbers",
    )  # fmt: skip
    assert log.values() == [
        "thrust::device_vector of length 4 = {3, 1, 4, 1}",
        "thrust::device_vector of length 0",
        "{3, 1}",
        "thrust::device_vector of length 4 = {3, 1...}",
    ]
