"""The Python interface for scripts, and its worked examples."""

import textwrap

from harness import ROOT, dump, program

EXAMPLES = ROOT / "docs/examples"


def test_a_script_reads_kernels_threads_and_memory(fake):
    script = """
        import struct
        from cudaext_gdb import api

        def refused(call):
            try:
                call()
            except gdb.GdbError as error:
                return str(error)

        assert api.focus() is None and "No GPU" in refused(api.kernels)
        cancelled = []
        api.on_launch(cancelled.append)()
        api.break_on_launch("saxpy")
        gdb.execute("run")
        gdb.execute("break 17")
        gdb.execute("continue")
        (kernel,) = api.kernels()
        assert (kernel.name, kernel.grid_dim, kernel.threads) == ("saxpy", (4, 1, 1), 1024)
        (run,) = api.threads("block 3")
        assert (run.block, run.threads, run.code.line) == ((3, 0, 0), 256, 17)
        there = api.set_focus(block=3, thread=(200, 0, 0))
        assert gdb.parse_and_eval("i") == 968
        assert "not resident" in refused(lambda: api.set_focus(block=9))
        assert refused(lambda: api.set_focus(thread=-1)) and api.focus() == there
        x = int(gdb.parse_and_eval("x"))
        gdb.execute("cuda host")
        assert api.focus() is None and api.fault() is None
        assert struct.unpack("3f", api.read_memory(x + 20, 12)) == (5, 6, 7)
        assert refused(lambda: api.read_memory(8, 4)) and refused(lambda: api.read_memory(x, -1))
        gdb.execute("kill")
        assert kernel.name == "saxpy" and not cancelled
        print("all held")
    """
    (fake.folder / "script.py").write_text(textwrap.dedent(script))
    assert "all held" in fake.batch(program("saxpy"), "source script.py")


def test_the_launch_counting_example(live):
    log = live.batch([program("saxpy"), "2", "3", "crash"], f"source {EXAMPLES}/count_launches.py")
    assert "3 x saxpy, grid (2, 1, 1), block (256, 1, 1)\n1 x crash, grid (2, 1, 1)" in log
    assert "Stopped by a fault: Illegal address" in log


def test_the_fault_explaining_example(offline):
    log = offline.batch(
        None, f"cuda core {dump('call_fault')}", f"source {EXAMPLES}/explain_fault.py"
    )
    assert "Illegal address in reduce, block (1, 0, 0), thread (9, 0, 0)" in log[1]
    assert "who is 73; its neighbour has 72" in log[1]
