"""`cuda watch`, and `watch -l` on device memory."""

import functools
from typing import TYPE_CHECKING

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.core.session import GpuSession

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

    registry.command("cuda watch", cuda_watch, gdb.COMPLETE_EXPRESSION)
    registry.on_cuda.append(lambda: registry.hooks.after("watch", after_watch))
