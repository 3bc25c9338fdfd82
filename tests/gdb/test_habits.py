"""What gdb's users do without thinking works as it does on the host."""

import re

import pytest

from harness import DEBUG, LINES, PROGRAMS, dump, program, source_line, stack


def kinds():
    return program("kinds", (*DEBUG, "--extended-lambda"))


def test_templates_in_namespaces_and_lambdas_stop_on_the_gpu_alone(live):
    commands = ["tbreak lib::fill<int>", "break kinds.cu:23", "run", "continue", "print i"]
    log = live.batch(kinds(), *commands, "continue")
    assert "[CUDA kernel lib::fill<int>" in log["run"]
    assert source_line(log[3]) == 23
    assert log.values() == ["0"]
    assert "exited normally" in log[-1]
    assert "warning:" not in log


def test_step_on_the_launch_of_a_template_in_a_namespace(live):
    log = live.batch(kinds(), "break kinds.cu:21", "run", "step", "bt")
    assert stack(log["bt"]) == [("lib::fill<float>", 5)]


def test_a_failed_launch_stops_in_its_caller(live):
    log = live.batch([kinds(), "too-large"], "set cuda api-failures stop", "run")
    assert source_line(log["run"]) == 20


def test_later_kernels_load_without_a_warning_while_one_is_stopped(live):
    commands = ["break kinds.cu:5", "run", "cuda each value", "cuda thread 3", "tbreak last"]
    log = live.batch(kinds(), *commands, "delete 1", "continue")
    assert "warning:" not in log
    assert "[CUDA kernel last" in log["continue"]


def test_a_condition_that_gdb_cannot_compile_still_waits_for_its_stop(live):
    log = live.batch(kinds(), "cuda break both if a == 7", "run", "print a")
    assert "thread (7,0,0)" in log["run"]
    assert log.values() == ["7"]


def test_dprintf_set_before_the_run_prints_once_for_each_thread(live):
    log = live.batch(kinds(), 'dprintf kinds.cu:15,"thread %d\\n", threadIdx.x', "run")
    assert sorted(map(int, re.findall(r"^thread (\d+)", log.text, re.MULTILINE))) == [*range(32)]
    assert "exited normally" in log
    assert "cudaext:" not in log


def test_dprintf_set_after_a_call_prints_too(live):
    """gdb 18 announces a resume for the call, and no stop."""
    log = live.batch(
        [program("saxpy"), "1", "2"], "tbreak saxpy.cu:30", "run", "print (int)getpid() > 0",
        'dprintf saxpy.cu:17,"i=%d\\n", i', "continue",
    )  # fmt: skip
    assert len(re.findall(r"^i=\d+$", log[-1], re.MULTILINE)) == 512


def test_a_python_breakpoint_logs_the_host_and_every_thread_while_kernels_load(live):
    (live.folder / "log.py").write_text(
        "class Log(gdb.Breakpoint):\n"
        "    def stop(self):\n"
        "        print('log', gdb.selected_inferior().num)\n"
        "Log('kinds.cu:5'), Log('kinds.cu:9'), Log('kinds.cu:21')\n"
    )
    log = live.batch(kinds(), "source log.py", "run")
    assert (log.text.count("log 1"), log.text.count("log 2")) == (2, 96)
    assert "exited normally" in log
    assert "cudaext:" not in log


def test_a_silent_breakpoint_is_silent(live):
    (live.folder / "script").write_text("cuda break both\ncommands\nsilent\nend\n")
    log = live.batch(kinds(), "source script", "run", "bt")
    assert "[CUDA kernel" not in log
    assert stack(log["bt"])[0] == ("both", 9)


def test_arguments_environment_and_file_from_a_gpu_thread_are_the_programs(live):
    log = live.batch(
        program("saxpy"),
        "break saxpy",
        "run",
        "set args 2",
        "set environment SEEN yes",
        "print n",
        "run",
        "print n",
        "show environment SEEN",
        f"file {kinds()}",
        "break last",
        "run",
    )
    assert log.values() == ["1024", "512"]
    assert "SEEN = yes" in log
    assert "[CUDA kernel last" in log[-1]


def test_saved_breakpoints_fire_in_another_gdb(live):
    saving = live.batch(kinds(), "break last", "run", "save breakpoints saved", "run")
    assert "[CUDA kernel last" in saving[-1]
    assert "[CUDA kernel last" in live.batch(kinds(), "source saved", "run")["run"]


def test_watch_follows_a_gpu_threads_variable(live):
    commands = ["tbreak saxpy.cu:19", "run", "watch acc", "continue", "continue"]
    log = live.batch([program("saxpy"), "1"], *commands, "delete", "continue")
    assert re.findall(r"New value = (.*)", log.text) == ["3.5", "5.5"]
    assert "y[5]=39828 err=0" in log[-1]


def test_a_software_watchpoint_on_the_host_is_not_disturbed_by_the_gpu(live):
    commands = ["break saxpy.cu:31", "run", "set can-use-hw-watchpoints 0", "watch reps"]
    log = live.batch(program("saxpy"), *commands, "stepi 30")
    assert "Thread 2." not in log["stepi 30"]


def test_writing_device_memory_from_the_host_is_refused(live):
    log = live.batch(program("saxpy"), "break saxpy.cu:31", "run", "set var x[5] = 9", "p x[5]")
    assert "Nothing was written" in log
    assert log.values() == ["5 <device memory>"]


def test_device_memory_is_no_silent_zero_before_the_driver_is_engaged(live):
    commands = ["set cuda engage on-demand", "break saxpy.cu:31", "run", "p x[5]", "p $gpu(x, 3)"]
    first, second = live.batch(program("saxpy"), *commands).values()
    assert "probably device memory" in first
    assert second == "{0, 1, 2}"


def test_accents_in_the_path_and_name_of_a_source(live):
    source = live.folder / "josé/ké ü.cu"
    source.parent.mkdir()
    # Programs are cached by their text, and this one holds its path.
    source.write_text((PROGRAMS / "saxpy.cu").read_text() + f"// {source}\n")
    for flags in (DEBUG, LINES):
        log = live.batch(program(source, flags), "cuda break 'ké ü.cu':15", "run")
        assert re.search(r"josé/ké ü.cu:15\n15\t  tile", log["run"])
        assert "\\303" not in log


def test_a_focus_word_takes_a_convenience_variable(offline):
    commands = ["set $t = 200", "cuda block 3 thread $t", "print i"]
    assert offline.batch(None, f"cuda core {dump('saxpy')}", *commands).values() == ["968"]


def test_a_mistyped_dump_leaves_the_open_one(offline):
    log = offline.batch(None, f"cuda core '{dump('saxpy')}'", "cuda core nope", "print n")
    assert "No such file" in log["cuda core nope"]
    assert log.values() == ["1024"]


def test_each_falls_back_on_the_function_that_the_user_went_up_to(offline):
    commands = ["cuda each block 1 thread 9 -- who", "up", "cuda each block 1 thread 9 -- who"]
    log = offline.batch(None, f"cuda core {dump('call_fault')}", *commands)
    assert "No thread knows those names" in log[1]
    assert log[3].startswith("73  in 1 thread")


def test_stepping_the_host_over_launches_loses_none_of_their_stops(live):
    script = "define go\nif $_inferior == 1\nnext\nelse\ncuda host\nnext\nend\nend\n"
    (live.folder / "go").write_text(script)
    commands = ["source go", "cuda break-launch all", "tbreak kinds.cu:20", "run", *["go"] * 4]
    log = live.batch(kinds(), *commands, *["continue"] * 5)
    assert re.findall(r"\[CUDA kernel .*, grid (\d+)", log.text) == ["1", "2", "3", "4"]


def test_frame_function_works_beside_the_gpu(live):
    log = live.batch(kinds(), "cuda break both", "run", "frame function last", "frame function no")
    assert source_line(log["frame function last"]) == 15
    assert '"no"' in log[-1]


def test_a_line_of_a_kernel_not_yet_loaded_is_not_taken_for_an_inlined_function(live):
    source = live.folder / "later.cu"
    source.write_text(
        "template <class G> __global__ void first(G g, int *p) { p[0] = g(p[1]); }\n"
        "__global__ void second(int *p) {\n  p[2] = 9;\n}\n"
        "struct F {\n  __device__ int operator()(int v) {\n    return v * 3 + 1;\n  }\n};\n"
        "int main() { int *p; cudaMalloc(&p, 64); first<<<1, 1>>>(F{}, p);\n"
        "  cudaDeviceSynchronize(); second<<<1, 1>>>(p); cudaDeviceSynchronize(); }\n"
    )
    commands = ["cuda break later.cu:3", "run", "delete", "cuda break later.cu:6", "run"]
    log = live.batch(program(source, LINES), *commands)
    assert "[CUDA kernel second" in log[1]
    assert "[CUDA kernel first" in log[-1]


def test_static_kernels_have_their_names_under_rdc(live):
    source = live.folder / "private.cu"
    source.write_text(
        "static __global__ void one(int *p) { *p = 1; }\n"
        "namespace { __global__ void two(int *p) { *p = 2; } }\n"
        "int main() { int *p; cudaMalloc(&p, 4); one<<<1, 1>>>(p); two<<<1, 1>>>(p);\n"
        "  cudaDeviceSynchronize(); }\n"
    )
    commands = ["break one", "cuda break-launch ::two$", "run", "continue"]
    log = live.batch(program(source, (*DEBUG, "-rdc=true")), *commands)
    assert "[CUDA kernel one<<<" in log["run"]
    assert "[CUDA kernel (anonymous namespace)::two<<<" in log["continue"]
    assert "__nv_static" not in log


def test_a_watchpoint_that_steps_ends_with_its_thread(live):
    commands = ["tbreak lib::fill<int>", "run", "set $out = out", "watch *$out"]
    log = live.batch(kinds(), *commands, "continue", "continue", "continue")
    assert "New value = 3" in log[4]
    assert "deleted because its GPU thread has ended" in log[5]
    assert "exited normally" in log[-1]


def test_dprintf_engages_the_driver_on_demand(live):
    commands = ["set cuda engage on-demand", 'dprintf lib::fill<int>,"got %d\\n", value', "run"]
    assert live.batch(kinds(), *commands).text.count("got 3\n") == 32


def test_a_display_outlives_a_stop_on_the_other_side(live):
    commands = ["break kinds.cu:20", "break last", "break kinds.cu:29", "run", "display k"]
    log = live.batch(kinds(), *commands, "continue", "continue")
    assert "[CUDA kernel last" in log[-2]
    assert "k = 4" in log[-1]


@pytest.mark.parametrize("engage", ["always", "on-demand"])
def test_and_the_coming_of_the_gpu(live, drive, engage):
    log = drive(
        live, program("saxpy"), f"set cuda engage {engage}", "tbreak saxpy.cu:29", "run",
        "display/x blocks", "display reps", "disable display 2", "next", "info cuda devices",
        "next", "info display",
    )  # fmt: skip
    assert all(it.count(": /x blocks = 0x4") == 1 for it in log.all("next"))
    assert re.findall(r"^\d+: +([yn]) +(.*\w)", log[-1], re.M) == [
        ("y", "/x blocks"),
        ("n", "reps"),
    ]


def test_x_goes_on_from_where_it_was_after_a_step(fake):
    log = fake.batch(
        program("saxpy"), "break saxpy.cu:30", "run", "x/1fw h._M_impl._M_start + 5", "next",
        "print *(float *)$_", "x",
    )  # fmt: skip
    assert log.values() == ["5"] and log["x"].split()[-1] == "6"


def test_cuda_break_completes_kernels_and_files(offline):
    log = offline.batch(kinds(), "complete cuda break las", "complete cuda break kinds.c")
    assert "cuda break last" in log[0]
    assert "cuda break kinds.cu" in log[1]
