"""Drives gdb over GDB/MI, through pygdbmi."""

import subprocess
import time

from harness import BROKEN, TIMEOUT


class Client:
    def __init__(self, debugger, command_line):
        from pygdbmi.IoManager import IoManager

        self.gdb = subprocess.Popen(
            command_line, env=debugger.env, cwd=debugger.folder, bufsize=0,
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
