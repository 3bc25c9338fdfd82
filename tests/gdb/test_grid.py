"""`cuda each` and `cuda find`."""

from harness import dump, program

OPEN = f"cuda core {dump('saxpy')}"


def test_find_selects_the_one_thread_and_each_keeps_the_focus(offline):
    log = offline.batch(
        None, OPEN, "cuda find i == 968", "cuda each block 3 thread 200 -- i",
        "cuda each all -- i / 512 * 1.5f", "cuda each threadIdx.x / 16", "cuda find i < 0", "p i",
    )  # fmt: skip
    assert log[1].startswith("True in 1 of 1024 threads:\n  block (3,0,0) thread (200,0,0)\n#0")
    assert log[2] == "968  in 1 thread: block (3,0,0) thread (200,0,0)\n"
    assert log[3].splitlines() == [
        "0  in 512 threads: blocks (0,0,0)-(1,0,0) threads (0,0,0)-(255,0,0)",
        "1.5  in 512 threads: blocks (2,0,0)-(3,0,0) threads (0,0,0)-(255,0,0)",
    ]
    assert log[4].splitlines() == [
        "12  in 16 threads: block (3,0,0) threads (192,0,0)-(207,0,0)",
        "13  in 16 threads: block (3,0,0) threads (208,0,0)-(223,0,0)",
    ]
    assert log[5] == "True in 0 of 1024 threads.\n"
    assert log.values() == ["968"]


def test_threads_without_a_value_are_counted(offline):
    log = offline.batch(
        None, OPEN, "cuda each all -- scaled", "cuda each all -- acc",
        "cuda find 8 / (i % 256) == 8", "cuda find i == 5 && acc > 1",
        "set print elements 3", "cuda each all -- i",
    )  # fmt: skip
    assert log[1].startswith("<out of scope>  in 1024 threads")
    assert log[2].startswith("<optimized out>  in 1024 threads")
    assert "True in 4 of 1024" in log[3] and "Not known in 4 threads: unavailable." in log[3]
    assert "True in 0 of 1024" in log[4] and "Not known in 1 thread" in log[4]
    assert log[6].count(" in 1 thread") == 3 and "1021 more values" in log[6]


def test_mistakes_are_refused(offline):
    refusals = {
        "cuda each": "Usage",
        "cuda each block 3 --": "Usage",
        "cuda find i = 3": "would change the program",
        "cuda each i++": "would change the program",
        "cuda each block 99 -- i": "No such thread",
        "cuda each block x -- i": "Expected one of",
        "cuda each i +": "syntax error",
        "cuda each p.nothing": "no member",
        "cuda find p": "Expected a number",
        "p $isnan(1, 2)": "Usage",
    }
    log = offline.batch(None, "cuda each 1", OPEN, "p i", *refusals, "p i")
    assert "No GPU is being debugged" in log[0]
    for command, complaint in refusals.items():
        assert complaint in log[command]
    before, after = log.values()
    assert before == after


def test_every_kind_of_number(live):
    log = live.batch(
        program("arrays"), "break arrays.cu:15", "run", "cuda find $isnan(f)",
        "cuda find $isinf(b[i])", "cuda find $isnan(h[i])", "cuda find h[i] > 31",
        "cuda find f == 0.1f", "cuda find f == 0.1", "cuda each block 0 thread 3 -- h[i]",
        "cuda each block 0 thread 3 -- u", "cuda each block 0 thread 3 -- alias + 1",
        "set $wanted = 33", "cuda find i == $wanted",
    )  # fmt: skip
    assert "True in 2 of 64" in log[2] and "thread (5,0,0)\n  block (0,0,0) thread (40," in log[2]
    for index, thread in {3: 3, 4: 7, 5: 63, 6: 21, 12: 33}.items():
        assert f"True in 1 of 64 threads:\n  block (0,0,0) thread ({thread},0,0)" in log[index]
    assert "True in 0 of 64" in log[7]
    assert [log[n].split()[0] for n in (8, 9, 10)] == ["1.5", "4294967291", "4"]
