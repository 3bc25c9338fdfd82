"""Front ends that speak GDB/MI, and gdb's own TUI."""

import os
import random
import signal

import pytest
from test_attach import start_hang

from harness import BROKEN, program
from mi_client import Client

PRINTER = """
class Params:
    def __init__(self, value):
        self.value = value

    def to_string(self):
        return f"times {self.value['scale']} plus {self.value['bias']}"

gdb.pretty_printers.append(lambda value: Params(value) if value.type.name == "Params" else None)
"""


def client(debugger, target):
    return Client(debugger, debugger.command_line("--interpreter=mi3", target))


def test_a_session_from_breakpoint_to_exit(live):
    (live.folder / "printer.py").write_text(PRINTER)
    with client(live, program("saxpy")) as mi:
        mi("source printer.py")
        assert "No GPU" in mi("-cuda-info-kernels", "error")["msg"]
        mi("-exec-arguments 1 >output")  # As in any client: or it could land inside a record.
        mi("-break-insert -f saxpy.cu:17")
        stop = mi.resume("-exec-run")
        assert (stop["reason"], stop["frame"]["line"]) == ("breakpoint-hit", "17")
        gpu = stop["thread-id"]
        assert "saxpy block (0,0,0) thread (" in mi(f"-thread-info {gpu}")["threads"][0]["name"]

        moved = mi("-cuda-focus-switch block (0,0,0) thread 37")
        assert (moved["CudaFocus"]["threadIdx"], moved["frame"]["func"]) == ("(37,0,0)", "saxpy")
        assert "not resident" in mi("-cuda-focus-switch block 9", "error")["msg"]
        assert mi("-cuda-focus-query kernel lane") == {"CudaFocus": {"kernel": "0", "lane": "5"}}
        assert mi(f"-thread-info {gpu}")["threads"][0]["name"].endswith("thread (37,0,0)")
        for subject in [
            "kernels",
            "threads",
            "blocks",
            "warps",
            "lanes",
            "sms",
            "devices",
            "contexts",
            "modules",
        ]:
            (table,) = mi(f"-cuda-info-{subject}").values()
            assert int(table["nr_rows"]) == len(table["body"])
            assert [row["current"] for row in table["body"]].count("*") == 1

        assert [it["func"] for it in mi(f"-stack-list-frames --thread {gpu}")["stack"]] == ["saxpy"]
        listed = mi(f"-stack-list-variables --thread {gpu} --frame 0 --all-values")["variables"]
        values = {it["name"]: it["value"] for it in listed}
        assert (values["i"], values["p"]) == ("37", "times 2 plus 7")
        assert mi("-var-create - * i")["value"] == "37"

        mi("-break-delete 1")
        line = int(moved["frame"]["line"])
        stop = mi.resume(f"-exec-next --thread {gpu}")
        assert (stop["reason"], stop["thread-id"]) == ("end-stepping-range", gpu)
        assert int(stop["frame"]["line"]) > line
        assert mi.resume("-exec-continue")["reason"] == "exited-normally"
        assert (live.folder / "output").read_text() == "y[5]=39828 err=0\n"
        assert mi("-data-evaluate-expression $_exitcode")["value"] == "0"
        assert [record["message"] for record in mi.records].count("stopped") == 3


def test_a_failing_programs_exit_code_is_reported_once(fake, tmp_path):
    source = tmp_path / "three.cu"
    source.write_text(
        "__global__ void k() {}\nint main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); return 3; }\n"
    )
    with client(fake, program(source)) as mi:
        assert mi.resume("-exec-run") == {"reason": "exited", "exit-code": "03"}
        mi("-list-thread-groups")
        assert [record["message"] for record in mi.records].count("stopped") == 1


def test_the_plugin_reads_a_commands_output_as_it_was_printed(offline):
    offline.env["LC_ALL"] = "C.UTF-8"
    pieces = ["a", "e", "é", " ", "\t", "\n", "\033", "\\", '"', '~"', "101"]
    text = "".join(random.Random(0).choices(pieces, k=500))
    (offline.folder / "read.py").write_text(
        "from cudaext_gdb.gdbx.commands import run\n"
        f"text = {text!a}\n"
        "gdb.set_convenience_variable('same', int(run('python gdb.write(text)') == text))\n"
    )
    with client(offline, program("saxpy")) as mi:
        mi("source read.py")
        assert mi("-data-evaluate-expression $same")["value"] == "1"


def test_the_tui_shows_a_gpu_frames_source(live):
    live.env["TERM"] = "xterm"
    with live.terminal(program("saxpy"), "1") as gdb:
        gdb("break saxpy.cu:17")
        gdb("run")
        gdb.child.sendline("layout src")
        gdb.child.expect_exact("__syncthreads")
        gdb.child.sendline("cuda thread 37")
        gdb.child.sendline("print i * 1001")
        gdb.child.expect_exact("37037")
        gdb.child.sendline("tbreak weigh")
        gdb.child.sendline("delete 1")
        gdb.child.sendline("continue")
        gdb.child.expect_exact("return scaled")
        assert not BROKEN.search(gdb.child.before)


def test_an_interrupt_with_the_gpu_selected_stops_in_a_running_thread(live):
    with client(live, program("hang")) as mi:
        mi("-gdb-set mi-async on")
        mi("-exec-arguments >output")
        mi("cuda break-launch all")
        launch = mi.resume("-exec-run")
        assert (launch["reason"], launch["frame"]["func"]) == ("breakpoint-hit", "exchange")
        assert mi("-break-list")["BreakpointTable"]["body"] == []
        gpu = launch["thread-id"]
        mi("-exec-continue", "running")
        start = len(mi.records)
        mi("-exec-interrupt")
        stop = mi.wait(start, lambda record: record["message"] == "stopped")["payload"]
        assert (stop["signal-name"], stop["thread-id"]) == ("SIGINT", gpu)
        assert stop["frame"]["file"].endswith("hang.cu")
        assert mi(f"-stack-list-frames --thread {gpu}")["stack"][-1]["func"] == "exchange"
        mi("kill")


def test_step_on_a_launch_is_one_stop_without_mi_async(live):
    with client(live, program("saxpy")) as mi:
        mi("-exec-arguments 1 >output")
        mi("-break-insert -t saxpy.cu:31")
        mi.resume("-exec-run")
        stop = mi.resume("-exec-step")
        assert (stop["frame"]["func"], stop["frame"]["line"]) == ("saxpy", "13")
        assert mi.resume(f"-exec-next --thread {stop['thread-id']}")["frame"]["line"] == "14"
        assert mi.resume("-exec-continue")["reason"] == "exited-normally"
        assert [record["message"] for record in mi.records].count("stopped") == 4


@pytest.mark.parametrize("mi_async", ["on", "off"])
@pytest.mark.parametrize("first", ["-cuda-info-kernels", "-break-insert -f hang.cu:15"])
def test_an_attach_is_one_stop_and_the_gpus_threads_are_announced(live, mi_async, first):
    live.env["FAKE_CUDA_ATTACH_THREAD"] = "1"
    with start_hang(live, 40) as process, client(live, program("hang")) as mi:
        try:
            mi(f"-gdb-set mi-async {mi_async}")
            mi(f"-target-attach {process.pid}")
            attached = mi.wait(0, lambda record: record["message"] == "stopped")
            start = mi.records.index(attached) + 1
            mi(first)
            threads = mi("-thread-info")["threads"]
            news = [it for it in mi.records[start:] if it["type"] == "notify"]
            assert not {"running", "stopped"} & {it["message"] for it in news}
            assert {it["state"] for it in threads} == {"stopped"}
            gpu = {it["id"] for it in threads if it.get("name", "").startswith("GPU")}
            created = {it["payload"]["id"] for it in news if it["message"] == "thread-created"}
            assert len(gpu) == 2 and gpu <= created
            groups = [it["message"] for it in news if it["message"].startswith("thread-group")]
            assert groups == ["thread-group-added", "thread-group-started"]

            mi("-cuda-focus-switch block 2 thread 0")
            mi("-break-insert -f hang.cu:15")
            mi('-data-evaluate-expression "*flag = 1"')
            stop = mi.resume("-exec-continue")
            assert (stop["reason"], stop["frame"]["line"]) == ("breakpoint-hit", "15")
            mi("-target-detach")
            assert process.communicate(timeout=10)[0] == "cudaSuccess\n"
        finally:
            process.kill()


def test_joining_on_demand_adds_no_stop(live):
    with client(live, program("saxpy")) as mi:
        mi("-gdb-set mi-async on")
        mi("-gdb-set cuda engage on-demand")
        mi("-exec-arguments 1 >output")
        mi("-break-insert -t saxpy.cu:31")
        mi.resume("-exec-run")
        assert len(mi("-list-thread-groups")["groups"]) == 1
        mi("-break-insert -t -f weigh")
        assert mi.resume("-exec-continue")["frame"]["func"] == "weigh"
        assert mi.resume("-exec-continue")["reason"] == "exited-normally"
        assert [record["message"] for record in mi.records].count("stopped") == 3


def test_an_interrupt_that_brings_the_gpu_in_is_one_stop(live):
    with client(live, program("hang")) as mi:
        mi("-gdb-set mi-async on")
        mi("-gdb-set cuda engage on-demand")
        mi("-exec-arguments 40 >output")
        mi("-break-insert -t -f cudaDeviceSynchronize")
        mi.resume("-exec-run")
        assert len(mi("-list-thread-groups")["groups"]) == 1
        mi("-exec-continue", "running")
        start = len(mi.records)
        os.kill(int(mi("-list-thread-groups")["groups"][0]["pid"]), signal.SIGINT)
        stop = mi.wait(start, lambda record: record["message"] == "stopped")["payload"]
        assert stop["signal-name"] == "SIGINT"
        assert len(mi("-list-thread-groups")["groups"]) == 2
        assert [record["message"] for record in mi.records[start:]].count("stopped") == 1
        mi("kill")
