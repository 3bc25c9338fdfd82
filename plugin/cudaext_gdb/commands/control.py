"""Commands that choose where to stop and which thread to look at."""

import re
from collections.abc import Iterator

import gdb

from cudaext import _native
from cudaext.coordinates import WORDS, Selection
from cudaext_gdb import announce, breakpoints, launch_stubs
from cudaext_gdb.command import command, refuse_arguments
from cudaext_gdb.guest import run, say
from cudaext_gdb.session import current

_LAUNCH_WORDS = ("all", "application", "system", "none")


def kernel_names() -> Iterator[str]:
    """Yield the kernels of loaded modules, and those that the host's code can launch."""
    for module in current.engine.modules() if current.started else ():
        if not module.system:
            yield from (f.name for f in current.engine.functions(module.id) if f.kernel)
    if not launch_stubs.embeds_gpu_code(gdb.selected_inferior().progspace.filename):
        return  # Searching every library of a framework would take seconds.
    for stub in re.findall(r"__device_stub_(_Z\w+)", run("info functions -q __device_stub__Z")):
        yield _native.plain_name(stub)


@command("cuda break-launch", lambda: (*_LAUNCH_WORDS, *kernel_names()))
def break_launch(argument: str) -> None:
    """Stop once at the start of each kernel launch.
    Usage: cuda break-launch [all | application | system | none | REGEX]
    "system" is the driver's own kernels. REGEX is searched for in the kernel's name.
    With no argument, show the setting."""
    if not argument:
        say(f"Break on kernel launch: {current.launch_breaks}.")
        return
    current.break_on_launch(argument)


@command("cuda break", kernel_names, gdb.COMPLETE_LOCATION)
def cuda_break(argument: str) -> None:
    """Set a breakpoint on the GPU alone, pending until its code is loaded.
    Usage: cuda break LOCATION [if CONDITION]
    LOCATION is anything that "break" takes, or KERNEL+OFFSET. CONDITION can name the kernel's
    variables before the program runs; it is checked when the code is loaded."""
    location, *condition = re.split(r"\s+if\b\s*", argument, maxsplit=1)
    if not location or "\n" in argument or condition == [""]:
        raise gdb.GdbError("Usage: cuda break LOCATION [if CONDITION]")
    made = breakpoints.create_on_gpu(location, condition[0] if condition else None)
    places = sum(breakpoints.known[made.number].gpu_locations.values())
    state = f"at {places} GPU location{'s' * (places > 1)}" if places else "pending on the GPU"
    say(f"Breakpoint {made.number} ({location}) {state}.")


@command("cuda why", lambda: map(str, breakpoints.known))
def cuda_why(argument: str) -> None:
    """Explain why a breakpoint has not fired.
    Usage: cuda why [BREAKPOINT]
    With no argument, explain every GPU or pending breakpoint that has not fired in this run."""
    from cudaext_gdb import why

    why.command(argument)


def _focus_command(word: str) -> None:
    def body(argument: str) -> None:
        from cudaext_gdb import focus

        selection = focus.parse(f"{word} {argument}")
        current.require()
        given: Selection = {name: value for name, value in selection.items() if value is not None}
        if given:
            focus.move(focus.find(given))
            gdb.execute("frame")
        elif not current.on_gpu() or focus.position() is None:
            raise gdb.GdbError(
                f'The focus is not on a GPU thread. "cuda {word} 0" moves it to one.'
            )
        announce.position(always=True)

    body.__doc__ = f"""Show the GPU focus, or move it to another {word}.
    Usage: cuda {word} [{"N | (X,Y,Z)" if word in ("block", "thread") else "N"}] [WORD VALUE]...
    The words kernel, grid, block, thread, device, sm, warp and lane combine, as in
    "cuda block 3 thread (8,1)". What is left out stays as it is, where it can."""
    command(f"cuda {word}", lambda: WORDS)(body)


for _word in WORDS:
    _focus_command(_word)


@command("cuda host")
def cuda_host(argument: str) -> None:
    """Go back to the host thread.
    That is the one that launched the focused kernel, or else the one last used."""
    from cudaext_gdb import focus

    refuse_arguments("cuda host", argument)
    focus.select_host()
    gdb.execute("frame")
