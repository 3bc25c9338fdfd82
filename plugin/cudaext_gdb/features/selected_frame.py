"""The GPU's inferior must not cost the user the frame that they have selected."""

import gdb

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.frame_keeper import FrameKeeper
from cudaext_gdb.gdbx.output import guarded


def register(registry: Registry) -> None:
    keeper = FrameKeeper(registry.hooks)
    registry.on_begin.append(lambda _: keeper.start())
    registry.on_host_stop.append(lambda _: keeper.arm())  # A failed call stops in its caller.
    registry.on_resume.append(keeper.disarm)
    gdb.events.before_prompt.connect(guarded(lambda *_: keeper.at_prompt()))
