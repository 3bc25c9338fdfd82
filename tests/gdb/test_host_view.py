"""Device memory and device variables, read in a host frame by gdb's own commands."""

import struct

from harness import program
from mi_client import Client

AT_INSPECT = ("break inspect", "run", "up")


def test_variables_and_memory_have_the_devices_values(live):
    expected = {
        "launches": "42",
        "taps": "{0.5, 1.5, 2.5}",
        "budget": "7",
        "launches + taps[1]": "43.5",
        "samples[0] + samples[1]": "50.5",
        "samples[2000000]": "1 <device memory>",
    }
    others = ["x/2f samples", 'printf "%g %d\\n", samples[0], launches', "x/d &launches"]
    dumping = "dump binary memory out samples samples + 2900000"
    log = live.batch(
        program("host_view"), *AT_INSPECT, *(f"p {it}" for it in expected), *others, dumping,
        "info mem", "show dcache line-size",
    )  # fmt: skip
    assert log.values() == list(expected.values())
    assert [log[it].split()[-2:][-n:] for it, n in zip(others, (2, 2, 1), strict=True)] == [
        ["49.5", "1"],
        ["49.5", "42"],
        ["42"],
    ]
    assert (live.folder / "out").read_bytes() == struct.pack("f", 49.5) + struct.pack(
        "f", 1
    ) * 2899999
    assert "not the device's" not in log
    assert "no memory regions" in log["info mem"] and " 64" in log[-1]


def test_the_last_partial_page_of_a_large_allocation_is_never_wrong(live):
    commands = ["p samples[2999000]", "p samples[3000000]", "x/f samples + 3000000"]
    log = live.batch(program("host_view"), *AT_INSPECT, *commands)
    assert log.values()[0] == "1 <device memory>"
    # Driver 580 refuses it through every call that it has.
    assert all("last whole 4 kB" in log[it] or " 99" in log[it].expandtabs() for it in commands[1:])


def test_a_value_that_is_not_the_devices_is_said_to_be_so(live):
    far = "p samples[2000000] + 1"
    log = live.batch(
        program("host_view"), "p launches", "tbreak main", "run", "p launches + 1",
        "break inspect", "continue", "up", far, far,
    )  # fmt: skip
    assert "<not the device's value" in log[0]
    assert "launches is not the device's value" in log["p launches + 1"]
    assert "is not the device's value. Repeat" in log[-2]
    assert log[-1].endswith(" = 2\n")


def test_a_write_is_refused_and_the_program_sees_nothing_of_ours(live):
    shadow = (
        "python import os; print(os.pread(os.open(f'/proc/{gdb.selected_inferior().pid}/mem', 0), "
        "4, int(gdb.parse_and_eval('&launches'))))"
    )
    writes = ["set var launches = 3", "set var samples[0] = 3"]
    log = live.batch(
        program("host_view"), *AT_INSPECT, "p launches", shadow, *writes, "x/f samples"
    )
    assert log[shadow] == f"{bytes(4)}\n"
    assert all("Nothing was written" in log[it] for it in writes)
    assert log[-1].endswith("49.5\n")


def test_a_write_to_a_page_that_the_host_has_protected_stays(live):
    (source := live.folder / "closed.cu").write_text(
        "#include <sys/mman.h>\n__global__ void idle() {}\nint main() {\n  idle<<<1, 1>>>();\n"
        "  int *page = (int *) mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
        "  cudaDeviceSynchronize();\n  return !page;\n}\n"
    )
    log = live.batch(program(source), "break closed.cu:7", "run", "set var *page = 5", "p *page")
    assert "cudaext" not in log
    assert log.values() == ["5"]


def test_a_front_ends_views_have_the_devices_values(live):
    with Client(live, live.command_line("-i=mi", program("host_view"))) as mi:
        mi("-break-insert host_view.cu:17")
        mi.resume("-exec-run")
        (block,) = mi("-data-read-memory-bytes samples 8")["memory"]
        assert block["contents"] == struct.pack("2f", 49.5, 1).hex()
        assert mi("-data-evaluate-expression launches+1")["value"] == "43"
        mi("-data-read-memory-bytes samples+2000000 4")
        mi.wait(0, lambda record: "is not the device's value" in str(record["payload"]))
        (block,) = mi("-data-read-memory-bytes samples+2000000 4")["memory"]
        assert block["contents"] == struct.pack("f", 1).hex()
