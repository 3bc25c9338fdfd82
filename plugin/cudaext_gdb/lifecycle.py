"""Follows a program from its start to its end, and brings the GPU in and out with it."""

import contextlib
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb import breakpoints, driver_link, gpu_inferior, process, settings, sources, symbols
from cudaext_gdb.guest import (
    EXPECTED,
    as_gdb_errors,
    first_inferior,
    guarded,
    run,
    select_inferior,
    selection_kept,
    set_to,
    warn,
    yield_to_ctrl_c,
)
from cudaext_gdb.session import current
from cudaext_gdb.watch import Watch

#: No process has this id, so no front end can signal one by mistake.
_DUMP_PID = 2**22 + 1

_watches: dict[int, Watch] = {}
#: One resume must cover both the host and the GPU, which has no hardware watchpoints.
_LIVE_SETTINGS = {"schedule-multiple": True, "remote hardware-watchpoint-limit": 0}
_settings_before: dict[str, object] = {}
_exiting = False
_attach_owed = False
#: The host has been stopped on its way out, because the GPU has a fault to report.
stopped_for_fault = False


def _watch_selected() -> None:
    inferior = gdb.selected_inferior()
    native = inferior.connection is not None and inferior.connection.type == "native"
    if not inferior.pid or inferior.num in _watches or not native:
        return
    if "x86-64" not in inferior.architecture().name():
        return  # While attaching with no executable, gdb would cut addresses to 32 bits.
    if current.state == "none":
        current.saw_cuda, current.start_failure, current.late_fault = False, None, None
        current.stopped_at_launch = False
        sources.forget_run()
        breakpoints.start_run()
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has died already.
        _watches[inferior.num] = Watch(inferior.pid, _on_cuda_init, _on_program_exit)
        _watches[inferior.num].scan()


def adopt() -> None:
    """Take over a process that gdb had before the plugin was loaded."""
    _watch_selected()
    notice_attach()
    finish_attach()


def on_new_objfile(event: gdb.NewObjFileEvent) -> None:
    inferior = gdb.selected_inferior()
    objfile = event.new_objfile
    if (
        objfile.owner is None
        and objfile.filename == inferior.progspace.filename
        and inferior.num in _watches
    ):
        # A new executable: the process has called exec, or the user has given it another `file`.
        watch = _watches.pop(inferior.num)
        watch.close()
        if inferior == current.host and not process.libraries(watch.pid, r"libcuda\.so"):
            _finish()
    _watch_selected()


def on_continue(_: gdb.ContinueEvent) -> None:
    _watch_selected()  # A fork that gdb has followed brings no new objfile.


def _claim() -> bool:
    """Make the selected inferior the host, unless the GPU is spoken for."""
    inferior = gdb.selected_inferior()
    watch = _watches[inferior.num]
    if current.state != "none" and inferior != current.host and not watch.refused:
        watch.refused = True
        other = "an open GPU dump" if current.state == "dump" else "another process"
        warn(
            f"Process {watch.pid} uses CUDA, but the GPU is being debugged in {other}. One gdb "
            "debugs the GPU in one process at a time; start another gdb for this one."
        )
    if current.state != "none" or watch.refused or current.start_failure:
        return False
    with selection_kept(False):
        gpu_inferior.end()  # An exec leaves it behind.
    current.host, current.libcuda, current.saw_cuda = inferior, watch.libcuda, True
    current.host_thread = gdb.selected_thread()
    return True


def _on_cuda_init() -> None:
    if not _claim() or current.libcuda is None:
        return
    breakpoints.note_dprintfs()
    needed = (
        current.launch_breaks != "none" or breakpoints.wants_gpu() or settings.kernel_events.value
    )
    if (
        settings.engage.value == "on-demand"
        and not needed
        and settings.api_failures.value == "hide"
    ):
        current.state = "dormant"
        return
    with _starting(graphs=False):
        driver_link.start(current.engine, current.libcuda)
        current.state = "live"
        gpu_inferior.announce(current.libcuda.pid)
        if current.engine.failure():  # Or the program would wait for us to take its events.
            current.libcuda.write("cudbgIpcFlag", 0)


def notice_attach() -> None:
    """At a stop: note a process that was using CUDA before gdb came."""
    global _attach_owed
    inferior = gdb.selected_inferior()
    libcuda = _watches[inferior.num].libcuda if inferior.num in _watches else None
    if (
        libcuda
        and inferior.was_attached
        and inferior != current.host
        and driver_link.is_initialised(libcuda)
        and _claim()
    ):
        current.state = "dormant"
        _attach_owed = True


@guarded
def finish_attach() -> None:
    """After `attach`, or at the prompt. gdb crashes if the process runs inside the stop event."""
    global _attach_owed
    owed, _attach_owed = _attach_owed, False
    wanted = settings.engage.value == "always" or current.launch_breaks != "none"
    if owed and current.state == "dormant" and (wanted or breakpoints.wants_gpu()):
        attach()


def attach() -> None:
    """Engage the driver in a host that is stopped and has already initialised CUDA."""
    host, libcuda = current.host, current.libcuda
    if host is None or libcuda is None or any(thread.is_running() for thread in host.threads()):
        raise gdb.GdbError('The program must be stopped first, with Ctrl-C or "interrupt -a".')
    with current.own_doing(), _starting(graphs=True), selection_kept():
        select_inferior(host)
        driver_link.attach(current.engine, libcuda)
        current.state = "live"
        gpu_inferior.attach(libcuda.pid, host.was_attached)


@contextlib.contextmanager
def _starting(graphs: bool) -> Iterator[None]:
    from cudaext_gdb import api_failures

    try:
        current.engine.set_uses_graphs(graphs)
        yield
    except (*EXPECTED, KeyboardInterrupt) as error:
        current.state, current.start_failure = "none", str(error).rstrip(".") or "interrupted"
        current.engine.close_target()
        warn(f"The GPU cannot be debugged: {current.start_failure}. Host debugging goes on.")
        return
    for name, value in _LIVE_SETTINGS.items():
        _settings_before[name] = gdb.parameter(name)
        set_to(name, value)
    breakpoints.refresh()
    api_failures.update()


def on_inferior_call(event: object) -> None:
    """A call in the host must not resume the GPU."""
    if current.state == "live" and not current.busy:
        set_to("schedule-multiple", isinstance(event, gdb.InferiorCallPostEvent))


def _on_program_exit() -> bool:
    """A fault in a warp that has exited raises no event, so look before it is too late."""
    global stopped_for_fault
    if (
        current.state != "live"
        or gdb.selected_inferior() != current.host
        or not current.engine.has_target()
    ):
        return False
    current.engine.check_faults()
    stopped_for_fault = current.engine.fault() is not None
    if stopped_for_fault:
        from cudaext_gdb import reporting

        current.late_fault = reporting.fault(with_stacks=False)
    return stopped_for_fault


def _finish() -> None:
    """Take the GPU out, whichever side has ended."""
    from cudaext_gdb import api_failures

    state, current.state = current.state, "none"
    libcuda, current.libcuda, current.host = current.libcuda, None, None
    api_failures.update()
    try:
        if (
            state == "live"
            and libcuda
            and process.runs_untraced(libcuda.pid)
            and current.engine.has_target()
        ):
            driver_link.detach(current.engine, libcuda)
    except EXPECTED:
        if libcuda and process.runs_untraced(libcuda.pid):
            raise
    finally:
        if state in ("live", "dump"):
            current.engine.close_target()
        while _settings_before:
            set_to(*_settings_before.popitem())
        if not _exiting:
            breakpoints.end_gpu_watchpoints()
            gpu_inferior.end()


def on_exited(event: gdb.ExitedEvent) -> None:
    inferior = event.inferior
    watch = _watches.pop(inferior.num, None)
    if watch is not None:
        watch.close()
    if _exiting:
        if inferior == current.host:
            _finish()
    elif current.active and inferior == current.gpu:
        _gpu_ended()
    elif watch is not None and current.host in (None, inferior) and current.state != "dump":
        try:
            if hasattr(event, "exit_code") and breakpoints.known or current.launch_breaks != "none":
                from cudaext_gdb import why

                why.at_exit(hasattr(event, "exit_code"))
        finally:
            _finish()
            if current.gpu is not None and current.gpu.is_valid():
                select_inferior(inferior)


def _gpu_ended() -> None:
    """`kill`, `detach` or `run` in a GPU thread, or a fault passed on, is meant for the program."""
    host = current.host
    if host is None:  # A dump.
        _finish()
        select_inferior(first_inferior())
        return
    set_to("schedule-multiple", False)
    select_inferior(host)
    if host.pid:
        run(f"{'detach' if current.engine.was_detached() else 'kill'} inferiors {host.num}")
    select_inferior(host)


def on_gdb_exiting(_: gdb.GdbExitingEvent) -> None:
    global _exiting
    _exiting = True


def open_dump(path: str) -> None:
    if current.state in ("live", "dormant"):
        raise gdb.GdbError('A CUDA program is being debugged. "kill" or "detach" it first.')
    from cudaext import inputs

    try:
        with (
            inputs.opened(path, yield_to_ctrl_c) as file,
            file.dump_path(current.directory) as plain,
        ):
            _finish()  # Not sooner: a slip of the finger should not cost the dump that is open.
            if gdb.selected_inferior() == current.gpu:
                select_inferior(first_inferior())
            current.start_failure = current.late_fault = None
            current.engine.open_dump(plain)
    except (_native.Error, inputs.InputError) as error:
        with as_gdb_errors():
            raise ValueError(f'Cannot open GPU core dump "{path}": {error}') from None
    with as_gdb_errors():
        gpu_inferior.attach(_DUMP_PID, False)
        current.state = "dump"
        symbols.sync()
        current.gpu_thread().switch()
