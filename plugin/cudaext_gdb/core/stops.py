"""What is done when the program stops, and when it resumes."""

import contextlib
import functools
import re
from collections.abc import Sequence

import gdb

from cudaext import _native
from cudaext_gdb.core import breakpoints, gpu_inferior, lifecycle, loss, symbols
from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import hidden, mi_token, queries
from cudaext_gdb.gdbx.commands import speaks_mi
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import guarded, say, warn
from cudaext_gdb.gdbx.parameters import setting
from cudaext_gdb.gdbx.selection import forget_cached_state, selected_thread
from cudaext_gdb.gdbx.signals import divert_ctrl_c

_RESUMES = re.compile(r"^\s*(c|cont\w*)\s*$", re.MULTILINE)


class Stops:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._resumed = False
        self._in_background = False
        #: The program runs, or is at a breakpoint whose commands will resume it.
        self._under_way = False
        #: The calls into the program that are under way. gdb 18 tells of a resume for each, and of
        #: no stop when it returns.
        self._calls = 0
        registry.on_begin.append(lambda _: divert_ctrl_c(self._takes_ctrl_c))
        registry.on_end.append(lambda session: hidden.remove(session.marks))
        gdb.events.cont.connect(registry.in_flight(self._on_continue))
        gdb.events.inferior_call.connect(self._on_call)
        gdb.events.stop.connect(guarded(self._on_stop))
        gdb.events.before_prompt.connect(guarded(self._on_prompt))
        gdb.events.exited.connect(self._on_exited)
        self._before_report_safely = guarded(self._before_report)

    def _takes_ctrl_c(self, modules: list[str]) -> bool:
        ours = any(name.startswith("cudaext_gdb.") for name in modules)
        if takes := ours and self._under_way and not self._registry.busy:
            self._registry.interrupt_program()
        return takes

    def _on_call(self, event: object) -> None:
        begins = isinstance(event, gdb.InferiorCallPreEvent)
        self._calls = self._calls + 1 if begins else max(self._calls - 1, 0)

    def _on_continue(self, _: gdb.ContinueEvent) -> None:
        registry = self._registry
        if registry.busy or self._resumed or self._calls:
            return
        self._resumed = self._under_way = True
        registry.on_resume()
        registry.displays.before_resume()
        for session in registry.live():
            session.name_threads()  # gdb prints the name at a stop, before we can set it.
        if self._is_async() or (registry.knows_cuda and speaks_mi()):
            registry.hooks.before("stop", self._before_report_safely)

    def _on_prompt(self, *_: object) -> None:
        self._under_way = False
        self._in_background = self._resumed and any(
            thread.is_running() for inferior in gdb.inferiors() for thread in inferior.threads()
        )
        if self._in_background:
            self._registry.hooks.before("stop", self._before_report_safely)

    def _on_exited(self, _: gdb.ExitedEvent) -> None:
        self._resumed = self._in_background = self._under_way = False

    def _is_async(self) -> bool:
        """Return whether a resume returns at once, as it does after `&` and under most IDEs."""
        return self._in_background or bool(gdb.parameter("mi-async"))

    def _before_report(self) -> None:
        """Under MI, or where resumes return at once, go on unseen from a stop on the way.

        From the stop event it is too late: the front end has a stop to act on while the program
        runs, and gdb 13, which takes the command to be over, hangs or aborts.
        """
        is_async = self._is_async()
        if self._registry.busy or not (is_async or speaks_mi()) or selected_thread() is None:
            return
        session = self._registry.current()
        if not is_async:
            if not session.on_gpu():
                self._registry.on_host_settled(lambda: queries.why_stopped() == "step", "continue")
        elif session.on_gpu():
            _give_interrupt_a_thread(session)
        elif session.stopped_for_fault:
            self._handle("continue &", [], False, False)
        else:
            # A question, since any command that we run sets off a breakpoint's `commands`.
            stepped = functools.cache(lambda: queries.why_stopped() == "step")
            self._registry.on_host_settled(stepped, "continue &")

    def _on_stop(self, event: gdb.StopEvent) -> None:
        if self._registry.busy:
            return
        resume = None if self._is_async() else "continue"
        self._in_background = False
        hit = event.breakpoints if isinstance(event, gdb.BreakpointEvent) else []
        goes_on = any(it.is_valid() and _RESUMES.search(text_of(it, "commands")) for it in hit)
        self._under_way = goes_on
        (self._registry.in_flight(self._handle) if goes_on else self._handle)(
            resume,
            hit,
            getattr(event, "stop_signal", None) == "SIGINT",
            type(event) is gdb.StopEvent,
        )

    def _handle(
        self, resume: str | None, hit: Sequence[gdb.Breakpoint], interrupted: bool, stepped: bool
    ) -> None:
        """`resume` is the command with which to go on from here, if that can be done."""
        registry = self._registry
        self._resumed, self._calls = False, 0
        registry.on_stop()
        lifecycle.watch_selected(registry)
        lifecycle.notice_attach(registry)
        session = registry.current()
        if interrupted and session.state == "dormant":
            lifecycle.attach(registry, session)
        # gdb runs the selected thread's breakpoint commands after any command of ours. If they
        # resume the program from inside this event, it hangs.
        scripted = any(it.is_valid() and text_of(it, "commands") for it in hit)

        def aside() -> contextlib.AbstractContextManager[None]:
            events = gpu_inferior.events_thread_selected
            return events(active[0]) if scripted else contextlib.nullcontext()

        active = [it for it in registry.sessions if it.active]
        causes = {it: _take_stop(it, interrupted) for it in active}
        for each, cause in causes.items():
            if cause is not None:
                with aside():
                    symbols.sync(each, for_focus=bool(hit) and each is session and each.active)
                if each is not session or not each.on_gpu():
                    each.announced = None
        for each in registry.live() if not scripted and not interrupted else ():
            loss.settle(registry, each)
        if (cause := causes.get(session)) is not None:
            if session.on_gpu():
                _on_gpu(session, cause, hit)
            else:
                _on_host(session, interrupted, resume)
        if not scripted:
            registry.displays.restore()
        if active:
            with aside():
                registry.displays.note_disabled()
        if resume and not registry.is_gpu(gdb.selected_inferior()):
            registry.on_host_settled(lambda: stepped, resume)


def _take_stop(session: GpuSession, interrupted: bool) -> str | None:
    """Suspend the GPU, and return why its thread stopped; None if the user would not wait."""
    try:
        with session.hurry() if interrupted else contextlib.nullcontext():
            cause, session.hit_pending = session.engine.shown(session.on_gpu(), interrupted)
    except _native.Busy as error:
        warn(f'The GPU has not stopped yet: {error}. A "cuda" command waits for it.')
        return None
    return cause


def _give_interrupt_a_thread(session: GpuSession) -> None:
    """`interrupt` with the GPU selected stops it with no thread in focus."""
    from cudaext_gdb.core import focus

    if gdb.newest_frame().name() == "no_gpu_thread" and queries.why_stopped() == "interrupt":
        with contextlib.suppress(_native.Busy):
            with session.hurry():
                any_warp = session.has_target and session.engine.warp_count()
            if any_warp:
                focus.move(session, focus.find(session, {}))


def _on_gpu(session: GpuSession, cause: str, hit: Sequence[gdb.Breakpoint]) -> None:
    from cudaext_gdb.core import announce, focus

    if cause == "dump":
        say("A GPU core dump cannot be run.")
    elif cause in ("exited", "failure") or not session.has_target:
        if cause == "exited":
            say("[The GPU thread has exited; switching to the host.]")
            breakpoints.end_gpu_watchpoints(session)
        _go_to_host(session)
    elif cause == "fault":
        session.late_fault = None
        forget_cached_state()
        announce.fault(session)
    elif hit and all(map(_is_silent, hit)):
        focus.rename(session)
    else:
        announce.position(session, always=cause == "launch" or bool(hit))
    hidden.remove(session.marks)
    session.stopped_at_launch |= cause == "launch"
    session.shared.on_gpu_stop(session, cause)


def _go_to_host(session: GpuSession) -> None:
    from cudaext_gdb.core import focus

    thread = selected_thread()
    try:
        focus.select_host(session)
        gdb.execute("frame")
    except gdb.error:
        # An exit that races with a stop is reported at the next resume. Until then gdb lists the
        # dead thread, and can evaluate nothing in it.
        if session.process is None or session.process.lives():
            raise
        if thread is not None:
            thread.switch()
        say('[The program has ended; "continue" says how.]')


def _is_silent(breakpoint: gdb.Breakpoint) -> bool:
    return breakpoint.is_valid() and (
        breakpoint.silent or text_of(breakpoint, "commands").startswith("silent\n")
    )


def _on_host(session: GpuSession, interrupted: bool, resume: str | None) -> None:
    from cudaext_gdb.core import announce, focus

    if session.host not in (None, gdb.selected_inferior()):
        return
    session.host_thread = selected_thread()
    session.shared.on_host_stop(session)
    if session.state != "live" or not session.has_target or session.gpu_thread().is_running():
        return
    session.name_threads()
    fault = session.engine.fault()
    if fault is not None and session.stopped_for_fault and resume:
        session.stopped_for_fault = False
        focus.move(session, None)
        with setting("scheduler-locking", "on"):
            mi_token.execute(resume)
    elif fault is not None:
        warn(f'The GPU has a fault ({fault.name}). "continue" goes to it.')
    elif interrupted and session.hit_pending:
        say('[The GPU is at a breakpoint. "continue" goes to it.]')
    elif interrupted and session.engine.warp_count():
        focus.move(session, focus.find(session, {}))
        gdb.execute("frame")
        announce.position(session, always=True)
