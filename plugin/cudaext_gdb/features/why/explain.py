"""Explains why a breakpoint has not fired."""

import difflib
import os
from collections.abc import Collection

import gdb

from cudaext import _native
from cudaext.placement import linespec
from cudaext_gdb.core import kernel_names, process, symbols
from cudaext_gdb.core.known import Known
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx import queries
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import say, warn

_NO_CUDA = 'the program has not initialised CUDA. If it tried to, "cuda doctor" says why it failed.'
_FLAGS = (
    "nvcc or NVRTC: -G or -lineinfo; CuPy: options=('-G',); PyCUDA: python -m pycuda.debug; "
    "Numba: @cuda.jit(debug=True, opt=False); PyTorch extensions: extra_cuda_cflags=['-G']"
)


def _silent(session: GpuSession) -> list[Known]:
    return [
        entry
        for entry in session.shared.known.values()
        if entry.breakpoint.visible
        and entry.explain is None
        and entry.breakpoint.hit_count <= entry.hits_before_run
        and (entry.meant_for_gpu or entry.breakpoint.pending)
        and not _left_to_a_script(session, entry)
    ]


def _left_to_a_script(session: GpuSession, entry: Known) -> bool:
    """gdb counts no hit where a Python breakpoint chooses not to stop."""
    return (
        hasattr(entry.breakpoint, "stop")
        and session.state == "live"
        and session.has_target
        and any(session.engine.site_history(address)[1] for address in entry.addresses(session.gpu))
    )


def _line(entry: Known, reason: str) -> str:
    spec = entry.spec
    place = entry.location
    if spec.file and spec.line:
        place = f"{os.path.basename(spec.file)}:{spec.line}"
    elif spec.offset is not None:
        place = f"{spec.function}+{spec.offset:#x}"
    return f"Breakpoint {entry.breakpoint.number} ({place}) {reason}"


def at_exit(session: GpuSession, tell: bool, verdicts: dict[int, str]) -> None:
    verdicts.clear()
    files = [text_of(objfile, "filename") for objfile in gdb.objfiles()]
    silent = _silent(session)
    if not (
        session.saw_cuda
        or any(map(process.embeds_gpu_code, files))
        or any(e.gpu_only for e in silent)
    ):
        return  # Nothing to do with CUDA: leave gdb as it would be without us.
    tell = tell and session.shared.settings.explain_at_exit.value
    for entry in silent:
        verdicts[entry.breakpoint.number] = explain(session, entry)
        if tell and entry.enabled:
            warn(_line(entry, "never fired: " + verdicts[entry.breakpoint.number]))
    if tell and (reason := _explain_launches(session)) and (session.saw_cuda or not silent):
        warn(reason)


def _explain_launches(session: GpuSession) -> str:
    setting = session.shared.launch_breaks
    if setting == "none" or session.stopped_at_launch or session.failure:
        return ""
    if not session.saw_cuda:
        return "No launch was stopped at: " + _NO_CUDA
    return f'No launch was stopped at: none matched "cuda break-launch {setting}".'


def command(session: GpuSession, argument: str, verdicts: dict[int, str]) -> None:
    if session.state == "dump":
        raise gdb.GdbError("A GPU core dump does not run, so no breakpoint fires in it.")
    if session.state == "live":
        symbols.sync(session)
    entries = _silent(session)
    if argument:
        if not argument.isdecimal() or int(argument) not in session.shared.known:
            raise gdb.GdbError(f'There is no breakpoint {argument}. "info breakpoints" lists them.')
        entries = [session.shared.known[int(argument)]]
    if not entries:
        say(_explain_launches(session) or "No GPU or pending breakpoint is still waiting to fire.")
    ended = not any(inferior.pid for inferior in gdb.inferiors())
    for entry in entries:
        if entry.explain:
            say(entry.explain())
            continue
        if (hits := entry.breakpoint.hit_count - entry.hits_before_run) > 0:
            say(_line(entry, f"has fired {hits} time{'s' * (hits > 1)}."))
        elif ended and entry.breakpoint.number in verdicts:
            say(_line(entry, "never fired: " + verdicts[entry.breakpoint.number]))
        elif ended:
            say(_line(entry, "has not fired: the program has not been run since it was set."))
        else:
            say(_line(entry, "has not fired: " + explain(session, entry)))
        if entry.condition and entry.enabled and session.state == "live" and session.has_target:
            places = (session.engine.site_detour(at)[1] for at in entry.addresses(session.gpu))
            for place in dict.fromkeys(places):
                say(f"  Its condition is tested {place}.")


def _always_false(session: GpuSession, entry: Known, addresses: Collection[int]) -> str:
    """Threads that a detour takes round the breakpoint are not counted."""
    start = f'its condition "{entry.condition}" was false in'
    if any(session.engine.site_detour(address)[0] for address in addresses):
        return f"{start} any thread that reached it, as tested on the GPU."
    tested = sum(session.engine.site_history(address)[1] for address in addresses)
    return f"{start} all {tested} threads that reached it." if tested else ""


def explain(session: GpuSession, entry: Known) -> str:
    breakpoint = entry.breakpoint
    if not entry.enabled:
        return f'it is disabled; "enable {breakpoint.number}" turns it on.'
    if not entry.meant_for_gpu and not breakpoint.pending:
        return "it is in host code, which has not been reached."
    if session.failure:
        return f"the GPU cannot be debugged: {session.failure}."
    if not session.saw_cuda:
        return _NO_CUDA
    if session.state == "live" and (withheld := session.engine.driver().withheld):
        return (
            f"its code may have run on GPU {withheld[0]}, which the driver withholds from "
            "debuggers. Choose another with CUDA_VISIBLE_DEVICES."
        )
    if addresses := entry.addresses(session.gpu):
        return _explain_resolved(session, entry, addresses)
    past = entry.past if session.state == "live" else ()
    if entry.condition and (reason := _always_false(session, entry, past)):
        return reason
    modules = [module for module in session.engine.modules() if not module.system]
    if entry.spec.file and entry.spec.line:
        return _explain_line(session, entry, modules)
    return _explain_function(session, entry, modules)


def _explain_resolved(session: GpuSession, entry: Known, addresses: list[int]) -> str:
    condition = entry.condition
    history = [session.engine.site_history(address) for address in {*addresses, *entry.past}]
    place = session.engine.place(addresses[0])
    name = place.function if place else "its code"
    if condition and queries.condition_is_invalid(entry.breakpoint.number, addresses):
        if any(
            m.level != "full" for m in session.engine.modules() if place and m.id == place.module
        ):
            return f'its condition "{condition}" needs variables, and {name} was built without -G.'
        return f'its condition "{condition}" has no meaning there; check the names in it.'
    if condition and (reason := _always_false(session, entry, {*addresses, *entry.past})):
        return reason
    if _is_running(session, name):
        return f"{name} is running, but no thread has reached that place since it was set."
    if any(ran for ran, _ in history):
        return f"a kernel was launched, but no thread reached that place in {name}."
    if entry.set_late or not session.engine.driver().announces_all:
        return f"no thread has reached that place in {name} since it was set."
    return f"{name} is loaded but was never launched, unless from a CUDA graph."


def _is_running(session: GpuSession, kernel: str) -> bool:
    host = session.host
    if host is None or not host.threads() or session.gpu_thread().is_running():
        return False
    return any(resident.name == kernel for resident in session.engine.kernels())


def _not_launched(function: _native.Function, module: _native.Module) -> str:
    if function.address and module.unloaded:
        return f"no thread stopped in {function.name} before its module was unloaded."
    if function.kernel:
        return f"{function.name} is loaded but was never launched."
    return f"{function.name} is loaded, but no kernel that calls it was launched."


def _template_arguments(name: str) -> str:
    return name.partition("<")[2].rpartition(">")[0].replace(" ", "")


def _explain_function(session: GpuSession, entry: Known, modules: list[_native.Module]) -> str:
    wanted = entry.spec.function or ""
    names = {linespec.last_identifier(name) or "" for name in kernel_names.known(session)}
    arguments = _template_arguments(entry.location)
    others = set()
    for module in modules:
        for function in session.engine.functions(module.id):
            names.add(name := linespec.last_identifier(function.name) or "")
            if wanted not in (name, function.linkage_name):
                continue
            if arguments and arguments != _template_arguments(function.name):
                others.add(function.name)
                continue
            if function.address and not module.unloaded:
                return f"{function.name} is loaded, but has no such place in it."
            return _not_launched(function, module)
    if others:
        return f"{wanted} has no such instance. There is {' and '.join(sorted(others)[:4])}."
    if entry.spec.address is not None:
        return "no GPU code is at that address; addresses change from run to run."
    if any(entry.false_on_host.values()) or wanted in names:
        return f"{wanted} is in the program, but was never launched."
    reason = f"no kernel or device function is called {wanted}."
    if near := difflib.get_close_matches(wanted, names):
        return f"{reason} Did you mean {' or '.join(near)}?"
    if any(module.level == "none" for module in modules):
        reason += f" If it is inlined, it was built without debug information ({_FLAGS})."
    return reason


def _explain_line(session: GpuSession, entry: Known, modules: list[_native.Module]) -> str:
    file, number = os.path.basename(entry.spec.file or ""), entry.spec.line or 0
    rows = [(row, module) for module in modules for row in session.engine.lines(module.id, file)]
    if exact := [(row, module) for row, module in rows if row.line == number]:
        function, module = exact[0][0].function, exact[0][1]
        if function.address and not module.unloaded:
            return (
                f"{function.name} is loaded and has line {number} of a {file}, but gdb does not "
                f"find it. Check the folder, and any earlier message about GPU module {module.id}."
            )
        return _not_launched(function, module)
    if rows:
        near = sorted(
            sorted({row.line for row, _ in rows}, key=lambda line: abs(line - number))[:2]
        )
        listed = " and ".join(map(str, near))
        return f"line {number} of {file} has no GPU code; the nearest that do are {listed}."
    if any(module.level == "none" for module in modules):
        flags = (
            _FLAGS
            if "python" in text_of(gdb.selected_inferior().progspace, "filename")
            else "rebuild with nvcc -g -G, or -lineinfo"
        )
        return f"the GPU code was built without -G or -lineinfo, so it has no lines ({flags})."
    if entry.meant_for_gpu and any(entry.false_on_host.values()):
        return f"no kernel from {file} was launched."
    return f"no GPU module has code from {file}."
