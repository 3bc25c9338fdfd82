"""Small floats, inherited members, and the types of CUDA's C++ libraries."""

import math
import re
import struct

from cudaext import small_floats
from harness import program

STOP = ("break library_values.cu:56 if threadIdx.x == 62", "run")


def test_what_print_shows(live):
    expected = {
        "e4m3": "1.75", "e5m2": "1.5", "e2m1": "-4", "e4m3fnuz": "0.875", "half": "1.5",
        "brain": "3.5", "pair8": "{1.75, -2}", "pair4": "{1.5, -6}", "four4": "{0.5, 1, 1.5, 2}",
        "other": "{lower = 5}", "half.x": "15872", "frag.x": "{0, 1, 2, 3, 4, 5, 6, 7}",
        "derived": "{<Base> = {id = 3}, <Other> = {weight = 0.5}, tag = 120 'x'}",
        "pair.second": "2.5", "array": "cuda::std::array of length 3 = {1, 2, 3}",
        "span": "cuda::std::span of length 2 = {1, 2}",
        "tuple": "cuda::std::tuple = {1, 2.5, 99 'c'}",
        "some": "cuda::std::optional = {4}", "none": "cuda::std::optional (empty)",
        "complex": "{real = 1, imag = -2}", "atomic": "cuda::std::atomic = {9}",
        "block": "block (0,0,0) of 256 threads", "tile": "tile of 16 threads",
    }  # fmt: skip
    commands = (f"print {name}" for name in expected)
    log = live.batch(
        program("library_values"), *STOP, *commands, "print/r e4m3", "info cuda managed"
    )
    assert dict(zip(expected, log.values(), strict=False)) == expected
    assert log.values()[-1] == "{__x = 62 '>'}"
    assert re.fullmatch(r"Dev .*\n +0 0x\w+ +4 total\n", log[-1])


def test_every_code_of_every_format_in_all_threads(live):
    names = list(small_floats.FORMATS)
    questions = [
        f"cuda find {question}"
        for name in names
        for question in (f"$isnan({name})", f"{name} > 1.25", f"{name} * 2 < -0.01")
    ]
    stop = "break library_values.cu:56"
    log = live.batch(
        program("library_values"), stop, "run", *questions, "cuda each thread 62 -- e4m3 * 2"
    )
    counts = []
    for name in names:
        numbers = small_floats.decode(bytes(range(256)), name)
        counts += [
            sum(map(math.isnan, numbers)),
            sum(it > 1.25 for it in numbers),
            sum(it * 2 < -0.01 for it in numbers),
        ]
    assert [int(re.match(r"True in (\d+) of 256", log[it])[1]) for it in questions] == counts
    assert log[-1].startswith("3.5  in 1 thread")


def test_arrays_of_them(live):
    log = live.batch(
        program("library_values"), "break library_values.cu:56", "run",
        "cuda stats (__nv_fp8_e4m3*)codes 256", "cuda save (__nv_fp4x2_e2m1*)codes 4 four.npy",
        "print $gpu((__nv_fp8_e5m2*)codes + 0x7b, 3)",
    )  # fmt: skip
    assert "min   -448 at [254]" in log[2] and "NaN   2, first at [127]" in log[2]
    saved = (live.folder / "four.npy").read_bytes()
    assert b"(4, 2)" in saved and struct.unpack("<8f", saved[-32:]) == (0, 0, 0.5, 0, 1, 0, 1.5, 0)
    assert log.values() == ["{57344, inf, nan}"]


def test_the_formats_agree_with_cudas_own_conversions(fake):
    with fake.start(program("small_floats", ())) as process:
        rows = [line.split() for line in process.stdout]
    assert len(rows) == 6
    for name, *theirs in rows:
        ours = small_floats.decode(bytes(range(len(theirs))), name)
        assert list(map(repr, ours)) == [repr(float.fromhex(it)) for it in theirs]
