"""Announces `finish` in an inlined call: to the engine, its single steps look like `stepi`'s."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.output import guarded
from cudaext_gdb.gdbx.selection import stopped_thread


def register(registry: Registry) -> None:
    def tell(on: bool) -> None:
        session = registry.current()
        if session.state == "live" and session.on_gpu():
            session.engine.finish_inlined(on)

    @guarded
    def withdraw() -> None:
        """The next stop ends it too, but a `finish` that gdb refuses has none."""
        tell(False)

    @guarded
    def announce() -> None:
        if (
            registry.current().on_gpu()
            and stopped_thread()
            and gdb.selected_frame().type() == gdb.INLINE_FRAME
            and gdb.parameter("range-stepping")
        ):
            for command in ("stepi", "nexti"):
                registry.hooks.before(command, withdraw)
            tell(True)

    registry.on_begin.append(lambda _: registry.hooks.before("finish", announce))
