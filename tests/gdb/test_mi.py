"""Front ends that speak GDB/MI, and gdb's own TUI."""

import subprocess
import time

from harness import BROKEN, TIMEOUT, program

PRINTER = """
class Params:
    def __init__(self, value):
        self.value = value

    def to_string(self):
        return f"times {self.value['scale']} plus {self.value['bias']}"

gdb.pretty_printers.append(lambda value: Params(value) if value.type.name == "Params" else None)
"""


class Client:
    def __init__(self, debugger, *target):
        from pygdbmi.IoManager import IoManager

        self.gdb = subprocess.Popen(
            debugger.command_line("--interpreter=mi3", "--args", *target),
            env=debugger.env, cwd=debugger.folder, bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        )  # fmt: skip
        self.io = IoManager(self.gdb.stdin, self.gdb.stdout, self.gdb.stderr, 0.01)
        self.records, self.token = [], 0

    def wait(self, start, wanted):
        deadline = time.monotonic() + TIMEOUT
        while not (found := [record for record in self.records[start:] if wanted(record)]):
            assert time.monotonic() < deadline and self.gdb.poll() is None
            for record in self.io.get_gdb_response(0.1, raise_error_on_timeout=False):
                print(record)
                assert not BROKEN.search(str(record))
                self.records.append(record)
        return found[0]

    def __call__(self, command, outcome="done"):
        self.token += 1
        self.io.write(f"{self.token}{command}", read_response=False)
        result = self.wait(0, lambda it: it["type"] == "result" and it["token"] == self.token)
        assert result["message"] == outcome
        return result["payload"]

    def resume(self, command):
        start = len(self.records)
        self(command, "running")
        return self.wait(start, lambda record: record["message"] == "stopped")["payload"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gdb.kill()
        self.gdb.wait()


def test_a_session_from_breakpoint_to_exit(live):
    (live.folder / "printer.py").write_text(PRINTER)
    with Client(live, program("saxpy")) as mi:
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
    with Client(fake, program(source)) as mi:
        assert mi.resume("-exec-run") == {"reason": "exited", "exit-code": "03"}
        mi("-list-thread-groups")
        assert [record["message"] for record in mi.records].count("stopped") == 1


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
