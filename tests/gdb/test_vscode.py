"""The manual's launch.json, with the requests that VS Code's `cppdbg` adapter makes of gdb.

The adapter is Microsoft's MIEngine. It differs from a plain MI client in that it loads the plugin
late, runs gdb asynchronously, asks about threads while they run, and pauses with a SIGTRAP.
"""

import json
import os
import re
import signal

import pytest

from harness import GDB, LINES, PLUGIN, PROGRAMS, ROOT, program
from mi_client import Client

SOURCE = PROGRAMS / "saxpy.cu"


def configuration():
    manual = (ROOT / "docs/front-ends.md").read_text()
    (found,) = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])["configurations"]
    return found


class Adapter(Client):
    def __init__(self, debugger, target, arguments, *lines):
        """Launch `target` with breakpoints on `lines`, and get as far as `main`."""
        super().__init__(debugger, [GDB, "-nx", "--interpreter=mi"])
        self.seen = 0
        self("-gdb-set mi-async on")
        for command in configuration()["setupCommands"]:
            text = re.sub(r"/path/to/\S+", str(PLUGIN), command["text"])
            (self if text.startswith("-") else self.console)(text)
        self.console(f"directory {PROGRAMS}")
        self("-gdb-set stop-on-solib-events 1")
        self(f"-file-exec-and-symbols {json.dumps(str(target))}")
        self(f"-exec-arguments {arguments} >output")
        entry = self("-break-insert -f main")["bkpt"]["number"]
        self.numbers = [self.insert(line) for line in lines]
        assert self.go("-exec-run")["reason"] == "solib-event"
        self("-gdb-set stop-on-solib-events 0")
        assert self.go("-exec-continue")["bkptno"] == entry
        self(f"-break-delete {entry}")
        self.pid = int(self("-list-thread-groups")["groups"][0]["pid"])

    def console(self, command):
        start = len(self.records)
        self(f"-interpreter-exec console {json.dumps(command)}")
        return "".join(it["payload"] for it in self.records[start:] if it["type"] == "console")

    def insert(self, line):
        return self(f"-break-insert -f {json.dumps(f'{SOURCE}:{line}')}")["bkpt"]["number"]

    def next_stop(self):
        """Follow gdb's notifications, answering them as the adapter does, to a stop."""
        while True:
            record = self.wait(self.seen, lambda _: True)
            self.seen += 1
            if record["message"] == "thread-created":
                self(f"-thread-info {record['payload']['id']}")
            if record["message"] == "stopped":
                return record["payload"]

    def stop(self):
        stop = self.next_stop()
        if "frame" in stop:
            self.console("info sharedlibrary")
            for thread in self("-thread-info")["threads"]:
                assert thread["state"] == "stopped"
                assert self(f"-stack-list-frames --thread {thread['id']} 0 1000")["stack"]
        return stop

    def go(self, command):
        self(command, "running")
        return self.stop()

    def go_and_ask(self, command):
        """As `go`, with a question that gdb reads as soon as the program runs."""
        self.io.write([command, "-list-thread-groups"], read_response=False)
        return self.stop()

    def pause(self):
        os.kill(self.pid, signal.SIGTRAP)
        return self.stop()

    def value(self, stop, expression):
        scope = f"--thread {stop['thread-id']} --frame 0"
        return self(f"-var-create {scope} - * {json.dumps(expression)}")


def where(stop):
    return stop["reason"], stop["frame"]["func"], int(stop["frame"]["line"])


def test_a_breakpoint_the_variables_view_and_the_step_buttons(live):
    with Adapter(live, program("saxpy"), "1", 21) as code:
        stop = code.go("-exec-continue")
        assert where(stop) == ("breakpoint-hit", "saxpy", 21)
        assert [stop["bkptno"]] == code.numbers
        gpu = f"--thread {stop['thread-id']}"
        names = code(f"-stack-list-variables {gpu} --frame 0 0")["variables"]
        assert {"i", "p", "acc"} <= {it["name"] for it in names}
        members = code(f"-var-list-children --simple-values {code.value(stop, 'p')['name']} 0 1000")
        public = code(f"-var-list-children --simple-values {members['children'][0]['name']} 0 1000")
        assert [it["value"] for it in public["children"]] == ["2", "7"]
        assert "saxpy.cu" in code.console("info cuda threads")

        code(f"-break-delete {stop['bkptno']}")
        assert where(code.go(f"-exec-step {gpu}")) == ("end-stepping-range", "weigh", 8)
        assert where(code.go(f"-exec-next {gpu}")) == ("end-stepping-range", "weigh", 9)
        assert where(code.go(f"-exec-finish {gpu} --frame 0"))[:2] == ("function-finished", "saxpy")
        assert code.go("-exec-continue")["reason"] == "exited-normally"
        assert (live.folder / "output").read_text() == "y[5]=39828 err=0\n"


def test_a_breakpoint_that_is_set_while_the_program_runs_then_the_stop_button(live):
    with Adapter(live, program("saxpy"), "1 1000000", 21) as code:
        # By now the libraries have loaded, which a pause must not meet: see docs/support.md.
        assert where(code.go("-exec-continue")) == ("breakpoint-hit", "saxpy", 21)
        code(f"-break-delete {code.numbers[0]}")
        code("-exec-continue", "running")
        assert code.pause()["signal-name"] == "SIGTRAP"
        number = code.insert(17)
        stop = code.go("-exec-continue")
        assert (where(stop), stop["bkptno"]) == (("breakpoint-hit", "saxpy", 17), number)
        assert code.value(stop, "n")["value"] == "256"

        code("kill")
        assert not [it for it in code("-list-thread-groups")["groups"] if "pid" in it]
        code("-gdb-exit", "exit")
        assert code.gdb.wait(10) == 0
    assert not list((live.folder / "tmp").glob("cudaext*"))


def test_a_fault_is_shown_in_the_guilty_thread(live):
    with Adapter(live, program("saxpy"), "1 1 crash") as code:
        stop = code.go("-exec-continue")
        assert where(stop) == ("signal-received", "crash", 24)
        assert code.value(stop, "threadIdx.x")["value"] == "5"


def test_a_fault_that_is_found_as_the_program_exits_is_one_stop(live):
    with Adapter(live, program("late_fault", LINES), "") as code:
        assert where(code.go("-exec-continue")) == ("signal-received", "put", 5)
        assert code.go("-exec-continue")["reason"] == "exited-signalled"


@pytest.mark.parametrize("step", ["-exec-step --thread 1", "-interpreter-exec console step"])
def test_step_into_on_a_launch_is_one_stop_in_the_kernel(live, step):
    with Adapter(live, program("saxpy"), "1", 31) as code:
        code.go("-exec-continue")
        code(f"-break-delete {code.numbers[0]}")
        stop = code.go(step)
        assert where(stop)[1:] == ("saxpy", 13)
        assert code("-thread-info")["current-thread-id"] == stop["thread-id"]
        gpu = f"--thread {stop['thread-id']}"
        assert where(code.go(f"-exec-next {gpu}")) == ("end-stepping-range", "saxpy", 14)
        assert code.go("-exec-continue")["reason"] == "exited-normally"


def test_a_question_just_before_the_gpu_joins(live):
    with Adapter(live, program("saxpy"), "1", 21) as code:
        assert where(code.go_and_ask("-exec-continue")) == ("breakpoint-hit", "saxpy", 21)


def test_a_question_just_before_a_fault_is_found_at_exit(live):
    with Adapter(live, program("late_fault", LINES), "") as code:
        code.console("tbreak cudaMemcpy")
        code.go("-exec-continue")
        assert where(code.go_and_ask("-exec-continue")) == ("signal-received", "put", 5)


def test_a_question_during_step_into_on_a_launch(live):
    with Adapter(live, program("saxpy"), "1", 31) as code:
        code.go("-exec-continue")
        code(f"-break-delete {code.numbers[0]}")
        assert where(code.go_and_ask("-exec-step --thread 1"))[1:] == ("saxpy", 13)


def test_with_the_users_own_stop_hook_step_into_stays_in_the_stub(fake):
    (fake.folder / "hook.gdb").write_text("define hook-stop\nset $stops = $stops + 1\nend\n")
    with Adapter(fake, program("saxpy"), "1", 31) as code:
        code.console("set $stops = 0")
        code.console("source hook.gdb")
        code.go("-exec-continue")
        code(f"-break-delete {code.numbers[0]}")
        assert where(code.go("-exec-step --thread 1")) == ("end-stepping-range", "saxpy", 11)
        assert code.console("output $stops") == "2"
        assert code.go("-exec-continue")["reason"] == "exited-normally"
