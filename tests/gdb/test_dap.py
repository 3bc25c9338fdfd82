"""Front ends that speak the Debug Adapter Protocol to gdb's own server."""

import json
import queue
import subprocess
import threading

import pytest

from harness import BROKEN, GDB, PROGRAMS, TIMEOUT, dump, program


@pytest.fixture(autouse=True)
def needs_a_dap_server():
    version = subprocess.check_output([GDB, "-nx", "-batch", "-ex", "output $_gdb_major"])
    if int(version) < 15:
        pytest.skip("the DAP server needs gdb 15 or later")


class Client:
    def __init__(self, debugger):
        self.gdb = subprocess.Popen(
            debugger.command_line("--interpreter=dap"), env=debugger.env, cwd=debugger.folder,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        )  # fmt: skip
        self.incoming, self.messages, self.seq = queue.Queue(), [], 0
        threading.Thread(target=self._read, daemon=True).start()
        self("initialize", adapterID="gdb", supportsInvalidatedEvent=True)

    def _read(self):
        while header := self.gdb.stdout.readline():
            self.gdb.stdout.readline()
            self.incoming.put(json.loads(self.gdb.stdout.read(int(header.split(b":")[1]))))
        self.incoming.put(None)

    def wait(self, wanted, start=0):
        while not (found := [message for message in self.messages[start:] if wanted(message)]):
            message = self.incoming.get(timeout=TIMEOUT)
            print(message)
            assert message and not BROKEN.search(str(message))
            self.messages.append(message)
        return found[0]

    def send(self, command, **arguments):
        self.seq += 1
        request = {"seq": self.seq, "type": "request", "command": command, "arguments": arguments}
        text = json.dumps(request).encode()
        self.gdb.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(text), text))
        self.gdb.stdin.flush()

    def __call__(self, command, **arguments):
        self.send(command, **arguments)
        response = self.wait(lambda message: message.get("request_seq") == self.seq)
        assert response["success"]
        return response.get("body")

    def until(self, event, command, **arguments):
        start = len(self.messages)
        self.send(command, **arguments)
        return self.wait(lambda message: message.get("event") == event, start).get("body")

    def launch(self, binary, *args):
        """gdb 15 starts the program at `launch`, and later ones at `configurationDone`."""
        self.send("launch", program=str(binary), args=args)
        return self.until("stopped", "configurationDone")

    def events(self, name):
        return [message.get("body") for message in self.messages if message.get("event") == name]

    def frames(self, thread):
        return self("stackTrace", threadId=thread)["stackFrames"]

    def variables(self, thread):
        scopes = self("scopes", frameId=self.frames(thread)[0]["id"])["scopes"]
        return {
            variable["name"]: variable["value"]
            for scope in scopes
            if scope["name"] != "Registers"
            for variable in self("variables", variablesReference=scope["variablesReference"])[
                "variables"
            ]
        }

    def names(self):
        return {thread["id"]: thread["name"] for thread in self("threads")["threads"]}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gdb.kill()
        self.gdb.wait()


def test_a_session_from_breakpoint_to_exit(live, tmp_path):
    text = (PROGRAMS / "saxpy.cu").read_text().rstrip().removesuffix("}") + "  return 3;\n}\n"
    (tmp_path / "exits_with_3.cu").write_text(text)
    binary = program(tmp_path / "exits_with_3.cu")
    source = {"path": "exits_with_3.cu"}
    with Client(live) as dap:
        dap("setBreakpoints", source=source, breakpoints=[{"line": 17}])
        stop = dap.launch(binary, "1")
        gpu = stop["threadId"]
        assert (stop["reason"], stop["hitBreakpointIds"]) == ("breakpoint", [1])
        assert dap.events("breakpoint")[-1]["breakpoint"]["line"] == 17
        assert {event["breakpoint"]["id"] for event in dap.events("breakpoint")} == {1}
        names = dap.names()
        assert names[gpu].startswith("saxpy block (0,0,0) thread (")
        assert "GPU events" not in names.values()
        assert dap.frames(min(names))  # The host's stack, which selects the other inferior.
        assert [(it["name"], it["line"]) for it in dap.frames(gpu)] == [("saxpy", 17)]
        first = dap.variables(gpu)
        assert first["n"] == "256"

        other = int(first["i"]) + 5
        dap.until("invalidated", "evaluate", expression=f"cuda thread {other}", context="repl")
        assert dap.names()[gpu].endswith(f"thread ({other},0,0)")
        assert dap.variables(gpu)["i"] == str(other)

        dap("setBreakpoints", source=source, breakpoints=[])
        stop = dap.until("stopped", "next", threadId=gpu)
        assert (stop["reason"], stop["threadId"], dap.frames(gpu)[0]["line"]) == ("step", gpu, 18)
        dap.until("terminated", "continue", threadId=gpu)
        dap("disconnect")
        assert dap.events("exited") == [{"exitCode": 3}]
        assert (len(dap.events("stopped")), len(dap.events("terminated"))) == (2, 1)


def test_stepping_into_a_launch_stops_once_in_the_kernel(fake):
    with Client(fake) as dap:
        dap("setBreakpoints", source={"path": "call_fault.cu"}, breakpoints=[{"line": 29}])
        host = dap.launch(program("call_fault"))["threadId"]
        gpu = dap.until("stopped", "stepIn", threadId=host)["threadId"]
        assert gpu != host and dap.frames(gpu)[0]["name"] == "reduce"
        assert dap.until("stopped", "continue", threadId=gpu)["threadId"] == gpu
        assert [it["name"] for it in dap.frames(gpu)] == ["load", "total", "reduce"]
        dap.until("terminated", "terminate")
        dap("disconnect")
        assert (len(dap.events("stopped")), len(dap.events("exited"))) == (3, 1)


def test_a_dump_opened_from_the_console_is_a_stop(offline):
    with Client(offline) as dap:
        command = f"cuda core {dump('call_fault')}"
        gpu = dap.until("stopped", "evaluate", expression=command, context="repl")["threadId"]
        assert dap.names() == {gpu: "reduce block (1,0,0) thread (9,0,0)"}
        assert dap.frames(gpu)[0]["line"] == 7
