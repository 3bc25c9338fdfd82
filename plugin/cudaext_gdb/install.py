"""Registers the commands, settings and event handlers."""

import atexit
import sys

import gdb

from cudaext_gdb import (
    breakpoints,
    commands,
    gpu_inferior,
    lifecycle,
    old_locations,
    session,
    stops,
)
from cudaext_gdb.guest import define_hook, guarded


def install() -> None:
    commands.register()
    gpu_inferior.allow_non_stop_remotes()
    events = gdb.events
    for event in (events.new_objfile, events.free_objfile, events.exited):
        event.connect(old_locations.hold_all)
    events.new_objfile.connect(guarded(lifecycle.on_new_objfile))
    events.new_objfile.connect(guarded(breakpoints.on_new_objfile))
    events.new_thread.connect(guarded(gpu_inferior.on_new_thread))
    events.cont.connect(guarded(lifecycle.on_continue))
    events.cont.connect(guarded(stops.on_continue))
    events.stop.connect(guarded(stops.on_stop))
    events.before_prompt.connect(lambda *_: lifecycle.finish_attach())
    events.before_prompt.connect(guarded(stops.on_prompt))
    define_hook("hookpost-attach", "lifecycle.finish_attach")
    events.exited.connect(guarded(lifecycle.on_exited))
    events.exited.connect(stops.on_exited)
    events.inferior_call.connect(guarded(lifecycle.on_inferior_call))
    events.gdb_exiting.connect(guarded(lifecycle.on_gdb_exiting))
    events.breakpoint_created.connect(guarded(breakpoints.on_create))
    events.breakpoint_modified.connect(guarded(breakpoints.on_change))
    events.breakpoint_deleted.connect(guarded(breakpoints.on_delete))
    atexit.register(session.current.shut_down)
    # With -ex, or at the prompt, gdb has a program and perhaps a process already.
    for objfile in gdb.objfiles():
        guarded(breakpoints.prepare_for)(objfile)
    guarded(breakpoints.refresh)()
    guarded(lifecycle.adopt)()
    if "gdb.dap" in sys.modules:
        from cudaext_gdb import dap

        dap.install()
