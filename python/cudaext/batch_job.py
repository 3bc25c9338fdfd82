"""The private directory through which the `cudaext` command and its gdb talk."""

import json
import os
from pathlib import Path
from typing import Literal, TypedDict, cast

#: Names the directory in gdb's environment. The program never sees it.
VARIABLE = "CUDAEXT_JOB"


class Request(TypedDict, total=False):
    action: Literal["run", "attach", "dump"]
    pid: int
    path: str


class Job:
    """The files of one gdb run. A marker counts as set while its file exists."""

    def __init__(self, directory: str) -> None:
        self.directory = Path(directory)
        self.log = self.directory / "gdb.log"
        #: From the command: how to start the program. Only batch_starter reads it.
        self.program = self.directory / "program.json"
        #: Marker from the command: report on the program at its next stop, and end it.
        self.stop = self.directory / "stop"
        #: From batch_starter: the program's process id.
        self.pid = self.directory / "pid"
        #: Marker from gdb: the program is not running, so gdb is on the clock.
        self.busy = self.directory / "busy"
        #: From gdb: the best report so far.
        self.result = self.directory / "result.json"
        #: Marker from gdb: the result's error is about the input, not the debugger.
        self.refused = self.directory / "refused"
        #: Marker from gdb: it has let go of the program.
        self.done = self.directory / "done"
        self._request = self.directory / "request.json"

    @classmethod
    def from_environment(cls) -> "Job":
        return cls(os.environ[VARIABLE])

    def write_request(self, request: Request) -> None:
        self._request.write_text(json.dumps(request))

    def read_request(self) -> Request:
        return cast(Request, json.loads(self._request.read_text()))
