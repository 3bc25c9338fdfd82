"""Follows each process from its start to its end, and brings its GPU in and out with it."""

import contextlib
import functools
import importlib
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext_gdb.core import breakpoints, driver_link, gpu_inferior, process
from cudaext_gdb.core.host_process import HostProcess
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.commands import run
from cudaext_gdb.gdbx.hidden import Action
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import EXPECTED, guarded, say, warn
from cudaext_gdb.gdbx.parameters import set_to
from cudaext_gdb.gdbx.selection import (
    first_inferior,
    select_inferior,
    selected_thread,
    selection_kept,
)

#: One resume must cover both the host and the GPU, which has no hardware watchpoints.
_LIVE_SETTINGS = (("schedule-multiple", True), ("remote hardware-watchpoint-limit", 0))
_GRAPH_MAKERS = (
    "cuGraphInstantiate",
    "cuGraphInstantiate_v2",
    "cuGraphInstantiateWithFlags",
    "cuGraphInstantiateWithParams",
    "cuGraphInstantiateWithParams_ptsz",
)


def watch_selected(registry: Registry) -> None:
    inferior = gdb.selected_inferior()
    native = inferior.connection is not None and inferior.connection.type == "native"
    if not inferior.pid or inferior.num in registry.processes or not native:
        return
    if "x86-64" not in inferior.architecture().name():
        return  # While attaching with no executable, gdb would cut addresses to 32 bits.
    if (session := registry.owner(inferior)) and session.state == "none":
        session.forget_run()
    if not registry.processes:
        registry.sources.forget_run()
        breakpoints.start_run(registry)
    actions, on_change = functools.partial(_actions, registry), functools.partial(_guard, registry)
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has died already.
        host = HostProcess(inferior, registry.hooks, actions, on_change)
        host.forked = process.parent_of(host.pid) in (it.pid for it in gdb.inferiors())
        registry.processes[inferior.num] = host
        host.scan()


def _actions(registry: Registry, host: HostProcess) -> dict[str, Action]:
    def on_unlink(at: bool) -> None:
        path, session = registry.sources.on_unlink(host.pid, at), registry.owner(host.inferior)
        if path and session and session.state == "live":
            session.engine.refresh_source(path)

    def on_graph() -> None:
        session = registry.claim(host.inferior)
        session.uses_graphs = True
        session.configure()
        if session.state == "live":
            session.engine.catch_up()

    def on_exit(last: bool) -> bool:
        host.ending |= last
        return _on_program_exit(registry.current(), host)

    actions: dict[str, Action] = {"_dl_debug_state": host.scan}
    if host.libcuda:
        actions["cuInit"] = lambda: _on_cuda_init(registry, host)
    # gdb can resume nothing once a process has been killed on a hook, as a pool's idle workers are.
    owner = registry.owner(host.inferior)
    if host.libcuda and (not host.forked or host.attached or (owner and owner.host)):
        actions |= {"exit": lambda: on_exit(False), "_exit": lambda: on_exit(True)}
    if registry.launch_line:
        from cudaext_gdb.core import launch_line

        actions |= launch_line.actions(registry, host)
    # A job that meets one of these as its debugger dies goes with it, and they can be frequent.
    if not host.attached or _is_wanted(registry):
        actions["nvrtcCreateProgram"] = lambda: registry.sources.on_nvrtc_program(host.pid)
        if host.libcuda:
            actions |= {"unlink": lambda: on_unlink(False), "unlinkat": lambda: on_unlink(True)}
            actions |= dict.fromkeys(_GRAPH_MAKERS, on_graph)
    return {name: registry.in_flight(action) for name, action in actions.items()}


def _guard(registry: Registry, host: HostProcess) -> None:
    """An attached job outlives a gdb that is killed, so an engine must take our hooks out then."""
    if host.attached and host.libcuda:
        session = registry.claim(host.inferior)
        session.process = host
        if not session.failure:
            session.spawn(host.pid)
            session.engine.guard(host.replaced_bytes())


def _is_wanted(registry: Registry) -> bool:
    return (
        registry.launch_breaks != "none"
        or bool(registry.launch_line)
        or breakpoints.wants_gpu(registry)
    )


def adopt(registry: Registry) -> None:
    """Take over a process that gdb had before the plugin was loaded."""
    inferior = gdb.selected_inferior()
    if inferior.was_attached and not registry.remotes.ready():
        _attach_again(registry, inferior)
    watch_selected(registry)
    notice_attach(registry)
    finish_attach(registry)


def _attach_again(registry: Registry, inferior: gdb.Inferior) -> None:
    """gdb can be made ready for a GPU only while it has no process."""
    pid, others = inferior.pid, [it for it in gdb.inferiors() if it.pid and it != inferior]
    cuda = process.embeds_gpu_code(f"/proc/{pid}/exe") or process.libraries(pid, r"libcuda\.so")
    if cuda and not others and queries.why_stopped() == "attach":
        say(f"Attaching to process {pid} again, to reach its GPU.")
        run("detach")
        registry.remotes.make_ready()
        run(f"attach {pid}")


def on_new_objfile(registry: Registry, event: gdb.NewObjFileEvent) -> None:
    inferior, objfile = gdb.selected_inferior(), event.new_objfile
    if queries.is_executable(objfile):
        # In the child of a fork, gdb has yet to move the breakpoints to where the program is.
        if inferior.num not in registry.processes or objfile.owner is not None:
            return
        # A new executable: the process has called exec, or the user has given it another `file`.
        registry.processes.pop(inferior.num).close()
        session = registry.owner(inferior)
        if session and session.process and not process.libraries(inferior.pid, r"libcuda\.so"):
            finish(registry, session)
    watch_selected(registry)


def _on_continue(registry: Registry) -> None:
    """A fork that gdb has followed can bring no new objfile.

    But `attach` also begins by continuing. gdb has yet to read the libraries then, and would forget
    a breakpoint that it had inserted, and leave it in the program.
    """
    inferior = gdb.selected_inferior()
    if inferior.pid and inferior.num not in registry.processes and not registry.is_gpu(inferior):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            loaders = process.libraries(inferior.pid, "ld-")
            # The first page has no code, and gdb counts only sections.
            if any(text_of(inferior.progspace, "solib_name", it.base + 0x2000) for it in loaders):
                watch_selected(registry)


def _claim(registry: Registry, host: HostProcess) -> GpuSession | None:
    """Return the process's session, unless that has had its start."""
    session = registry.claim(host.inferior)
    if session.host is not None:
        return None
    with selection_kept(False):
        gpu_inferior.end(session)  # An exec leaves it behind.
    session.host, session.process, session.saw_cuda = host.inferior, host, True
    session.host_thread = selected_thread()
    session.uses_graphs |= host.attached
    if host.forked:
        host.update_hooks()
    session.state = "dormant"
    registry.note_cuda()
    return session


def _on_cuda_init(registry: Registry, host: HostProcess) -> None:
    session, settings = _claim(registry, host), registry.settings
    if session is None or host.libcuda is None:
        return
    if settings.engage.value == "on-demand" or host.has_initialised_cuda():
        with registry.own_doing():
            breakpoints.note_dprintfs(registry)
        listens = settings.kernel_events.value or settings.api_failures.value != "hide"
        if host.has_initialised_cuda() or not (listens or _is_wanted(registry)):
            return registry.on_begin(session)
    with _starting(registry, session, can_retry=True):
        session.spawn(host.pid)
        session.engine.rehearse(driver_link.describe(session, host.libcuda))
        gpu_inferior.prepare(registry, session)  # Meanwhile the driver starts.
        importlib.import_module("cudaext_gdb.core.announce")
        session.engine.start()
        session.state = "live"
        gpu_inferior.announce(session, host.pid, host.attached)
    return None


def notice_attach(registry: Registry) -> None:
    """At a stop: note a process that was using CUDA before gdb came."""
    host = registry.processes.get(gdb.selected_inferior().num)
    session = registry.owner(gdb.selected_inferior())
    if host and host.attached and host.libcuda and not (session and session.host):
        session = _claim(registry, host) if host.has_initialised_cuda() else None
        if session:
            session.attach_owed = True
            registry.on_begin(session)


def finish_attach(registry: Registry) -> None:
    """After `attach`, or at the prompt. gdb crashes if the process runs inside the stop event."""
    for session in registry.sessions:
        owed, session.attach_owed = session.attach_owed, False
        wanted = registry.settings.engage.value == "always" or _is_wanted(registry)
        if owed and wanted and session.state == "dormant":
            attach(registry, session)


def attach(registry: Registry, session: GpuSession) -> None:
    """Engage the driver in a host that is stopped and has already initialised CUDA."""
    host = session.process
    if not host or not host.libcuda or any(it.is_running() for it in host.inferior.threads()):
        raise gdb.GdbError('The program must be stopped first, with Ctrl-C or "interrupt -a".')
    if not host.has_initialised_cuda():
        return
    session.uses_graphs = True
    with (
        registry.own_doing(),
        _starting(registry, session, can_retry=False),
        driver_link.calling_into(registry, host),
    ):
        gpu_inferior.require_non_stop(registry)
        select_inferior(host.inferior)
        session.spawn(host.pid)
        driver_link.attach(session, host.libcuda)
        session.state = "live"
        gpu_inferior.attach(registry, session, host.pid, host.attached)
        driver_link.lift_breakpoints(session, host.pid)


@contextlib.contextmanager
def _starting(registry: Registry, session: GpuSession, can_retry: bool) -> Iterator[None]:
    try:
        yield
    except (*EXPECTED, KeyboardInterrupt) as error:
        session.dismiss_engine(at_once=isinstance(error, _native.Busy))
        driver_link.silence(session)
        if can_retry and isinstance(error, _native.Busy) and session.state == "dormant":
            warn(f'Interrupted while {error}. A GPU breakpoint or a "cuda" command tries again.')
        else:
            session.state, session.past_failure = "none", str(error).rstrip(".") or "interrupted"
            warn(f"The GPU cannot be debugged: {session.past_failure}. Host debugging goes on.")
        return
    apply_live_settings(registry)
    breakpoints.refresh(registry)
    registry.on_begin(session)


def apply_live_settings(registry: Registry) -> None:
    registry.any_live = bool(registry.live())
    registry.configure()
    for name, value in _LIVE_SETTINGS if registry.any_live else ():
        registry.settings_before.setdefault(name, gdb.parameter(name))
        set_to(name, value)
    while registry.settings_before and not registry.any_live:
        set_to(*registry.settings_before.popitem())


def on_inferior_call(registry: Registry, event: object) -> None:
    """A call in the host must not resume the GPU."""
    if registry.any_live and not registry.busy:
        set_to("schedule-multiple", isinstance(event, gdb.InferiorCallPostEvent))


def _on_program_exit(session: GpuSession, host: HostProcess) -> bool:
    """A fault in a warp that has exited raises no event, so look before it is too late."""
    if session.state == "live" and session.host == host.inferior and session.engine.final_fault():
        from cudaext_gdb.core import reporting

        session.stopped_for_fault = True
        session.late_fault = reporting.fault(session, with_stacks=False)
        return True
    return False


def finish(registry: Registry, session: GpuSession) -> None:
    """Take the GPU out, whichever side has ended."""
    registry.on_end(session)
    host, was_live = session.process, session.state == "live"
    session.state, session.host, session.process = "none", None, None
    try:
        if was_live and host and process.runs_untraced(host.pid):
            _let_go(session, host)
    finally:
        session.dismiss_engine()
        apply_live_settings(registry)
        if not registry.exiting:
            breakpoints.end_gpu_watchpoints(session)
            gpu_inferior.end(session, host_died=host is not None and not host.lives())


def _let_go(session: GpuSession, host: HostProcess) -> None:
    try:
        try:
            if session.has_target:
                driver_link.detach(session, host.pid)
        finally:  # The engine can also be lost as it detaches.
            if (status := session.engine.status()).lost and not status.doomed:
                driver_link.rescue(session, host, traced=False)
    except EXPECTED:
        if process.runs_untraced(host.pid):
            raise
    finally:
        driver_link.end_if_doomed(session, host.pid)


def on_exited(registry: Registry, event: gdb.ExitedEvent) -> None:
    inferior = event.inferior
    host, session = registry.processes.pop(inferior.num, None), registry.owner(inferior)
    if host is not None:
        host.close()
    if session and session.active and inferior == session.gpu:
        if not registry.exiting:
            _gpu_ended(registry, session)
    elif host is not None:
        try:
            # One of a job's other processes has nothing to do with its GPU breakpoints.
            if not registry.exiting and not any(
                it.host for it in registry.sessions if it != session
            ):
                explained = session if session and session.state != "dump" else registry.current()
                if explained.state != "dump" and (explained.host or not registry.processes):
                    registry.on_exit(explained, hasattr(event, "exit_code"))
        finally:
            if session and session.process:
                finish(registry, session)
            if not registry.exiting and session and session.gpu:
                select_inferior(inferior)


def _gpu_ended(registry: Registry, session: GpuSession) -> None:
    """`kill`, `detach` or `run` in a GPU thread, or a fault passed on, is meant for the program."""
    host = session.host
    if host is None:  # A dump.
        finish(registry, session)
        home = session.home
        select_inferior(home if home and home.is_valid() else first_inferior())
        return
    set_to("schedule-multiple", False)
    select_inferior(host)
    if host.pid:
        from cudaext_gdb.gdbx.kills import strays_reaped

        verb = "detach" if session.engine.status().detached else "kill"
        with strays_reaped(host.pid):
            text = run(f"{verb} inferiors {host.num}")
        for line in text.splitlines():
            if line.startswith("cudaext: "):
                warn(line.removeprefix("cudaext: "))
    select_inferior(host)


def connect(registry: Registry) -> None:
    def on_resume() -> None:
        for host in registry.processes.values():
            session = registry.owner(host.inferior)
            if host.attached and session and session.failure:
                host.close()  # No engine guards them any more.
            elif host.attached:
                host.update_hooks()

    def on_new_thread(event: gdb.NewThreadEvent) -> None:
        if registry.is_gpu(event.inferior_thread.inferior):
            event.inferior_thread.name = "GPU" + " events" * (
                event.inferior_thread.ptid[1] != _native.FOCUS_THREAD
            )

    def on_gdb_exiting(_: gdb.GdbExitingEvent) -> None:
        registry.exiting = True

    events = gdb.events
    events.new_objfile.connect(guarded(functools.partial(on_new_objfile, registry)))
    events.new_thread.connect(guarded(on_new_thread))
    events.cont.connect(registry.in_flight(lambda _: _on_continue(registry)))
    events.before_prompt.connect(guarded(lambda *_: finish_attach(registry)))
    registry.hooks.after("attach", guarded(lambda: finish_attach(registry)))
    events.exited.connect(guarded(functools.partial(on_exited, registry)))
    events.inferior_call.connect(guarded(functools.partial(on_inferior_call, registry)))
    events.inferior_deleted.connect(
        guarded(lambda event: gpu_inferior.on_inferior_deleted(registry, event.inferior))
    )
    events.gdb_exiting.connect(on_gdb_exiting)
    registry.on_demand.append(functools.partial(attach, registry))
    registry.on_resume.append(on_resume)
