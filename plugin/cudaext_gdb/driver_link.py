"""Connects the engine to the CUDA driver in a process, and disconnects it."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

import gdb

from cudaext import _native
from cudaext_gdb import process, settings
from cudaext_gdb.guest import blocked, gdb_major, run, setting
from cudaext_gdb.launch_stubs import embeds_gpu_code
from cudaext_gdb.process import Library
from cudaext_gdb.session import current

#: A Ctrl-C waits this long for the driver to start, rather than cost the run its GPU.
_START_SECONDS = 3
_INTERNAL_ERROR = "cudbgReportedDriverInternalErrorCode"


def _introduce(engine: _native.Engine, libcuda: Library) -> None:
    # gdb loads this library too, and root must not run another user's code.
    trusted = (0, os.geteuid())
    if (
        os.stat(f"/proc/{libcuda.pid}").st_uid not in trusted
        and os.stat(libcuda.path).st_uid not in trusted
    ):
        raise gdb.GdbError(f"{libcuda.path} belongs to another user; run gdb as that user")
    handshake = engine.load_driver(libcuda.path)
    choice = settings.launch_sites.value
    if choice is None:
        choice = embeds_gpu_code(gdb.selected_inferior().progspace.filename)
    unwanted = 0 if choice else _native.RECORD_LAUNCH_STACKS
    values = {
        "cudbgApiClientPid": handshake.client_pid,
        "cudbgApiClientRevision": handshake.version[2],
        "cudbgSessionId": handshake.session,
        "cudbgDebuggerCapabilities": handshake.capabilities & ~unwanted,
    }
    libcuda.addresses([*values, "cudbgIpcFlag"])
    for name, value in values.items():
        libcuda.write(name, value)


def start(engine: _native.Engine, libcuda: Library) -> None:
    """Connect at the process's first cuInit."""
    _introduce(engine, libcuda)
    # The program has the terminal, so Ctrl-C goes to it, and it is held until we return.
    overdue = time.monotonic() + _START_SECONDS
    current.interrupted = lambda: (
        time.monotonic() > overdue and _native.has_unseen_interrupt(libcuda.pid)
    )
    try:
        started = engine.initialize_driver(libcuda.pid, False)
    finally:
        current.interrupted = None
    if not started:
        raise gdb.GdbError('the driver\'s debugger did not start; "cuda doctor" checks the set-up')
    libcuda.write("cudbgIpcFlag", 1)


def is_initialised(libcuda: Library) -> bool:
    name = "cudbgAttachHandlerAvailable"
    return bool(libcuda.addresses([name])) and libcuda.read(name) != 0


def _until(done: Callable[[], bool], pause: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + max(1, settings.driver_timeout.value)
    while not done():
        if time.monotonic() > deadline:
            raise gdb.GdbError(f'the driver did not {what} within "set cuda driver-timeout"')
        pause()


def _call(address: int, argument: int = 0) -> None:
    """Call a function in the selected thread, while all the process's other threads run too."""
    import threading

    thread = gdb.selected_thread().ptid[1]
    vector_registers = _native.read_vector_registers(thread)

    # gdb 13 cannot write these back on processors with AMX. It does not try if they are unchanged.
    def restore(event: object) -> None:
        if isinstance(event, gdb.InferiorCallPostEvent):
            _native.write_vector_registers(thread, vector_registers)
            with contextlib.suppress(gdb.error):
                run("maint flush register-cache")
                gdb.newest_frame().read_register("mxcsr").fetch_lazy()

    pid = gdb.selected_inferior().pid
    deadline = threading.Timer(max(1, settings.driver_timeout.value), os.kill, (pid, signal.SIGINT))
    with blocked(*signal.valid_signals()):
        deadline.start()
    unwind = "unwind-on-signal" if gdb_major() >= 15 else "unwindonsignal"
    gdb.events.inferior_call.connect(restore)
    try:
        with setting(unwind, True):
            run(f"with language c -- call ((void (*)(unsigned)) {address:#x})({argument})")
    except gdb.error:
        if not deadline.finished.wait(0.1):
            raise
        raise gdb.GdbError('the driver did not answer within "set cuda driver-timeout"') from None
    finally:
        deadline.cancel()
        gdb.events.inferior_call.disconnect(restore)


def attach(engine: _native.Engine, libcuda: Library) -> None:
    """Connect to a stopped process that has already initialised CUDA. It runs for a moment."""
    usleep = process.libraries(libcuda.pid, r"libc[.-]")[0].address("usleep")

    def run_briefly() -> None:
        _call(usleep, 10_000)

    def asked() -> bool:
        libcuda.write(_INTERNAL_ERROR, 0)
        _call(libcuda.address("cudbgApiAttach"))
        if (code := libcuda.read(_INTERNAL_ERROR)) not in (0, _native.ATTACH_NOT_POSSIBLE):
            raise gdb.GdbError(f"the driver refuses to attach (error {code:#x})")
        return code == 0

    _introduce(engine, libcuda)
    with (
        setting("scheduler-locking", "off"),
        setting("follow-fork-mode", "parent"),
        setting("detach-on-fork", True),
    ):
        _until(asked, run_briefly, "allow attaching")
        _until(lambda: engine.initialize_driver(libcuda.pid, True), run_briefly, "start")
        engine.start_attach_stub()
        if libcuda.read("cudbgResumeForAttachDetach"):
            _until(engine.attach_complete, run_briefly, "finish attaching")
    libcuda.write("cudbgIpcFlag", 1)
    engine.finish_attach()


def detach(engine: _native.Engine, libcuda: Library) -> None:
    """Leave a process that gdb has already let go, so that it runs as it would have alone."""
    try:
        engine.begin_detach()
        _native.call_in_process(
            libcuda.pid, libcuda.address("cudbgApiDetach"), max(1, settings.driver_timeout.value)
        )
        if flags := libcuda.read("cudbgResumeForAttachDetach"):
            engine.request_cleanup(flags)
        libcuda.write("cudbgDebuggerCapabilities", 0)
        libcuda.write("cudbgDebuggerInitialized", 0)
        engine.release_devices()
        if flags:
            _until(
                lambda: not process.runs_untraced(libcuda.pid) or engine.detach_complete(),
                lambda: time.sleep(0.002),
                "finish detaching",
            )
    finally:
        with contextlib.suppress(OSError):  # It may have exited by now.
            libcuda.write("cudbgIpcFlag", 0)
