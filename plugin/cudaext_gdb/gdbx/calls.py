"""Calling a function in the program, with a deadline."""

import contextlib
import os
import signal
import threading

import gdb

from cudaext import _native
from cudaext_gdb.gdbx.commands import gdb_major, run
from cudaext_gdb.gdbx.mi_records import run_notifying
from cudaext_gdb.gdbx.parameters import setting
from cudaext_gdb.gdbx.program_signals import FAULTS
from cudaext_gdb.gdbx.signals import blocked


class Crashed(gdb.GdbError):
    """The program had a fault during a call. gdb has dropped it, if it was the calling thread's."""


def call(address: int, argument: int, seconds: float) -> None:
    """Call in the selected thread, while the others run. Raise TimeoutError or Crashed."""
    thread = gdb.selected_thread().ptid[1]
    vector_registers = _native.read_vector_registers(thread)

    # gdb 13 cannot write these back on processors with AMX. It does not try if they are unchanged.
    def restore(event: object) -> None:
        if isinstance(event, gdb.InferiorCallPostEvent):
            _native.write_vector_registers(thread, vector_registers)
            with contextlib.suppress(gdb.error):
                run("maint flush register-cache")
                gdb.newest_frame().read_register("mxcsr").fetch_lazy()

    faults = []

    def on_stop(event: gdb.StopEvent) -> None:
        if isinstance(event, gdb.SignalEvent) and event.stop_signal in FAULTS:
            faults.append(event.stop_signal)

    deadline = threading.Timer(seconds, os.kill, (gdb.selected_inferior().pid, signal.SIGINT))
    with blocked(*signal.valid_signals()):
        deadline.start()
    gdb.events.inferior_call.connect(restore)
    gdb.events.stop.connect(on_stop)
    try:
        with (
            setting("unwind-on-signal" if gdb_major() >= 15 else "unwindonsignal", True),
            setting("scheduler-locking", "off"),
            setting("follow-fork-mode", "parent"),
            setting("detach-on-fork", True),
            setting("schedule-multiple", False),
        ):
            # Before 18, gdb tells a front end that a thread which the call starts is running.
            execute = run if gdb_major() >= 18 else run_notifying
            execute(f"with language c -- call ((void (*)(unsigned)) {address:#x})({argument})")
    except gdb.error as error:
        # gdb 13 names the signal only in its event. Later ones, when they unwind, only here.
        faults += (name for name in FAULTS if f"signal {name}," in str(error))
        if faults:
            raise Crashed(
                f"the program had a {faults[0]} while the driver was being called"
            ) from None
        if not deadline.finished.wait(0.1):
            raise
        raise TimeoutError from None
    finally:
        deadline.cancel()
        gdb.events.inferior_call.disconnect(restore)
        gdb.events.stop.disconnect(on_stop)
