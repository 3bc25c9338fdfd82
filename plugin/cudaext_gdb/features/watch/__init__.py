"""`cuda watch`, and `watch -l` on device memory."""

import functools
from typing import TYPE_CHECKING

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.output import guarded, warn

if TYPE_CHECKING:
    from cudaext_gdb.features.watch.watchpoints import Watchpoints


def register(registry: Registry) -> None:
    @functools.cache
    def watchpoints() -> "Watchpoints":
        from cudaext_gdb.features.watch.watchpoints import Watchpoints

        return Watchpoints(registry)

    def cuda_watch(session: GpuSession, argument: str) -> None:
        """Stop at each thread of any kernel that writes to an array in device memory.
        Usage: cuda watch PTR COUNT [if CONDITION]
        PTR and COUNT are those of "cuda stats". CONDITION can use $old and $new, which are the
        element before and after the write, as in "cuda watch out n if $isnan($new)".
        Shared memory is watched in every block of the kernel in focus.
        Copies, cudaMemset, and asynchronous or bulk stores are not seen."""
        watchpoints().add(session, argument)

    def after_watch() -> None:
        if registry.live():
            watchpoints().adopt(registry.current())

    def on_created(made: gdb.Breakpoint) -> None:
        if not registry.busy and text_of(made, "location").startswith("'cuda watch "):
            warn(f'Breakpoint {made.number} was saved from a "cuda watch". It will not fire.')

    gdb.events.breakpoint_created.connect(guarded(on_created))
    registry.command("cuda watch", cuda_watch, gdb.COMPLETE_EXPRESSION)
    registry.on_cuda.append(lambda: registry.hooks.after("watch", after_watch))
