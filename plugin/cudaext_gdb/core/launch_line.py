"""Stops in the kernels that are launched from one Python line.

The recorder announces each such launch, with the GPU idle before and after it.
"""

import os

import gdb

from cudaext import _native
from cudaext.launches import folder
from cudaext.text import decoded
from cudaext_gdb.core import launch_sites, process
from cudaext_gdb.core.host_process import HostProcess
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx import hidden
from cudaext_gdb.gdbx.parameters import set_to

_LONGEST_NAME = 1 << 17


def choose(registry: Registry, file: str, line: int) -> None:
    running = [it for it in registry.processes.values() if it.lives()]
    if not all(launch_sites.recording_folder(it.pid) for it in running):
        raise gdb.GdbError('This run is not recorded. "kill" it, and give this command again.')
    if not running and not registry.settings.record_launches.value:
        set_to("cuda record-launches", True)
    registry.break_on_launch("none")
    registry.launch_line = os.path.normpath(file), line
    for host in running:
        host.update_hooks()
    for session in registry.sessions:
        if session.state == "dormant":
            session.require()


def actions(registry: Registry, host: HostProcess) -> dict[str, hidden.Action]:
    """Tell the process's recorder the line, and return what to do at its announcements."""

    def tell(file: str, line: int) -> None:
        if path := launch_sites.recording_folder(host.pid):
            folder.stop_at(path, file, line)

    def arm(kernel: str) -> None:
        if (session := registry.owner(host.inferior)) and session.state == "live":
            session.engine.break_at_next_launch(kernel)
            session.engine.catch_up()

    def before() -> None:
        if not registry.launch_line:
            return tell("", 0)
        name = process.read_string(host.pid, hidden.argument(0), _LONGEST_NAME)
        return arm(_native.plain_name(decoded(name or b"")))

    tell(*registry.launch_line or ("", 0))
    return {"cudaext_before_launch": before, "cudaext_after_launch": lambda: arm("")}
