"""Explains why a breakpoint has not fired."""

import difflib
import os

import gdb

from cudaext import _native
from cudaext.placement import linespec
from cudaext_gdb import breakpoints, settings, symbols
from cudaext_gdb.breakpoints import Known
from cudaext_gdb.commands.control import kernel_names
from cudaext_gdb.guest import say, warn
from cudaext_gdb.session import current

#: Worked out as the program ended, while the engine still knew what had run.
_verdicts: dict[int, str] = {}
_NO_CUDA = 'the program has not initialised CUDA. If it tried to, "cuda doctor" says why it failed.'
_FLAGS = (
    "nvcc or NVRTC: -G or -lineinfo; CuPy: options=('-G',); PyCUDA: python -m pycuda.debug; "
    "Numba: @cuda.jit(debug=True, opt=False); PyTorch extensions: extra_cuda_cflags=['-G']"
)


def _silent() -> list[Known]:
    return [
        entry
        for entry in breakpoints.known.values()
        if entry.breakpoint.visible
        and entry.breakpoint.hit_count <= entry.hits_before_run
        and (entry.meant_for_gpu or entry.breakpoint.pending)
        and not _left_to_a_script(entry)
    ]


def _left_to_a_script(entry: Known) -> bool:
    """gdb counts no hit where a Python breakpoint chooses not to stop."""
    return (
        hasattr(entry.breakpoint, "stop")
        and current.state == "live"
        and current.engine.has_target()
        and any(current.engine.site_history(address)[1] for address in entry.gpu_locations)
    )


def _line(entry: Known, reason: str) -> str:
    spec = entry.spec
    place = entry.breakpoint.location
    if spec.file and spec.line:
        place = f"{os.path.basename(spec.file)}:{spec.line}"
    elif spec.offset is not None:
        place = f"{spec.function}+{spec.offset:#x}"
    return f"Breakpoint {entry.breakpoint.number} ({place}) {reason}"


def at_exit(tell: bool) -> None:
    _verdicts.clear()
    from cudaext_gdb.launch_stubs import embeds_gpu_code

    files = [objfile.filename for objfile in gdb.objfiles()]
    silent = _silent()
    if not (
        current.saw_cuda or any(map(embeds_gpu_code, files)) or any(e.gpu_only for e in silent)
    ):
        return  # Nothing to do with CUDA: leave gdb as it would be without us.
    tell = tell and settings.explain_at_exit.value
    for entry in silent:
        _verdicts[entry.breakpoint.number] = explain(entry)
        if tell and entry.breakpoint.enabled:
            warn(_line(entry, "never fired: " + _verdicts[entry.breakpoint.number]))
    if tell and (reason := _explain_launches()) and (current.saw_cuda or not silent):
        warn(reason)


def _explain_launches() -> str:
    setting = current.launch_breaks
    if setting == "none" or current.stopped_at_launch or current.failure:
        return ""
    if not current.saw_cuda:
        return "No launch was stopped at: " + _NO_CUDA
    return f'No launch was stopped at: none matched "cuda break-launch {setting}".'


def command(argument: str) -> None:
    if current.state == "dump":
        raise gdb.GdbError("A GPU core dump does not run, so no breakpoint fires in it.")
    if current.state == "live":
        symbols.sync()
    entries = _silent()
    if argument:
        if not argument.isdecimal() or int(argument) not in breakpoints.known:
            raise gdb.GdbError(f'There is no breakpoint {argument}. "info breakpoints" lists them.')
        entries = [breakpoints.known[int(argument)]]
    if not entries:
        say(_explain_launches() or "No GPU or pending breakpoint is still waiting to fire.")
    ended = not any(inferior.pid for inferior in gdb.inferiors())
    for entry in entries:
        if (hits := entry.breakpoint.hit_count - entry.hits_before_run) > 0:
            say(_line(entry, f"has fired {hits} time{'s' * (hits > 1)}."))
        elif ended and entry.breakpoint.number in _verdicts:
            say(_line(entry, "never fired: " + _verdicts[entry.breakpoint.number]))
        elif ended:
            say(_line(entry, "has not fired: the program has not been run since it was set."))
        else:
            say(_line(entry, "has not fired: " + explain(entry)))


def explain(entry: Known) -> str:
    breakpoint = entry.breakpoint
    if not breakpoint.enabled:
        return f'it is disabled; "enable {breakpoint.number}" turns it on.'
    if not entry.meant_for_gpu and not breakpoint.pending:
        return "it is in host code, which has not been reached."
    if current.failure:
        return f"the GPU cannot be debugged: {current.failure}."
    if not current.saw_cuda:
        return _NO_CUDA
    if current.state == "live" and (withheld := current.engine.withheld()):
        return (
            f"its code may have run on GPU {withheld[0]}, which the driver withholds from "
            "debuggers. Choose another with CUDA_VISIBLE_DEVICES."
        )
    if addresses := [address for address, on in entry.gpu_locations.items() if on]:
        return _explain_resolved(entry, addresses)
    modules = [module for module in current.engine.modules() if not module.system]
    if entry.spec.file and entry.spec.line:
        return _explain_line(entry, modules)
    return _explain_function(entry, modules)


def _explain_resolved(entry: Known, addresses: list[int]) -> str:
    condition = entry.breakpoint.condition
    history = [current.engine.site_history(address) for address in addresses]
    place = current.engine.place(addresses[0])
    name = place.function if place else "its code"
    if condition and _all_invalid(entry):
        if any(
            m.level != "full" for m in current.engine.modules() if place and m.id == place.module
        ):
            return f'its condition "{condition}" needs variables, and {name} was built without -G.'
        return f'its condition "{condition}" has no meaning there; check the names in it.'
    if condition and (tested := sum(count for _, count in history)):
        return f'its condition "{condition}" was false in all {tested} threads that reached it.'
    if _is_running(name):
        return f"{name} is running, but no thread has reached that place since it was set."
    if any(ran for ran, _ in history):
        return f"a kernel was launched, but no thread reached that place in {name}."
    if entry.set_late:
        return f"no thread has reached that place in {name} since it was set."
    return f"{name} is loaded but was never launched, unless from a CUDA graph."


def _is_running(kernel: str) -> bool:
    host = current.host
    if host is None or not host.threads() or current.gpu_thread().is_running():
        return False
    return any(resident.name == kernel for resident in current.engine.kernels())


def _all_invalid(entry: Known) -> bool:
    table = gdb.execute(f"info breakpoints {entry.breakpoint.number}", to_string=True)
    rows = [row for row in table.splitlines() if any(f"{a:x}" in row for a in entry.gpu_locations)]
    return all(" N* " in row for row in rows)


def _not_launched(function: _native.Function, module: _native.Module) -> str:
    if function.address and module.unloaded:
        return f"no thread stopped in {function.name} before its module was unloaded."
    if function.kernel:
        return f"{function.name} is loaded but was never launched."
    return f"{function.name} is loaded, but no kernel that calls it was launched."


def _template_arguments(name: str) -> str:
    return name.partition("<")[2].rpartition(">")[0].replace(" ", "")


def _explain_function(entry: Known, modules: list[_native.Module]) -> str:
    wanted = entry.spec.function or ""
    names = {linespec.last_identifier(name) or "" for name in kernel_names()}
    arguments = _template_arguments(entry.breakpoint.location or "")
    others = set()
    for module in modules:
        for function in current.engine.functions(module.id):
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


def _explain_line(entry: Known, modules: list[_native.Module]) -> str:
    file, number = os.path.basename(entry.spec.file or ""), entry.spec.line or 0
    rows = [(row, module) for module in modules for row in current.engine.lines(module.id, file)]
    if exact := [(row, module) for row, module in rows if row.line == number]:
        return _not_launched(exact[0][0].function, exact[0][1])
    if rows:
        near = sorted(
            sorted({row.line for row, _ in rows}, key=lambda line: abs(line - number))[:2]
        )
        listed = " and ".join(map(str, near))
        return f"line {number} of {file} has no GPU code; the nearest that do are {listed}."
    if any(module.level == "none" for module in modules):
        flags = (
            _FLAGS
            if "python" in (gdb.selected_inferior().progspace.filename or "")
            else "rebuild with nvcc -g -G, or -lineinfo"
        )
        return f"the GPU code was built without -G or -lineinfo, so it has no lines ({flags})."
    if entry.meant_for_gpu and any(entry.false_on_host.values()):
        return f"no kernel from {file} was launched."
    return f"no GPU module has code from {file}."
