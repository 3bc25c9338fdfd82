"""A thread's stack, as a report gives it."""

import contextlib
import itertools

import gdb

from cudaext import _native
from cudaext.report import Frame
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of
from cudaext_gdb.gdbx.selection import frames

#: As many as are read of a GPU thread, so only a host stack can be cut.
MAX_FRAMES = 4096


def selected(session: GpuSession) -> list[Frame]:
    result: list[Frame] = []
    # What was unwound before a frame that cannot be read is still true.
    with contextlib.suppress(gdb.error):
        for frame in itertools.islice(frames(), MAX_FRAMES):
            if (pc := frame.pc()) >= _native.INVENTED_ADDRESSES:
                break
            line, place = frame.find_sal(), None
            if session.on_gpu():
                place = session.engine.place(max(0, pc - bool(result))) or session.engine.place(pc)
            function = text_of(frame, "name") or None
            file = text_of(line.symtab, "filename") if line.symtab else ""
            if not (function or file or session.on_gpu()):
                file = text_of(gdb.selected_inferior().progspace, "solib_name", pc)
            offset = pc - place.entry if place else None
            result.append(
                Frame(function=function, file=file or None, line=line.line or None, offset=offset)
            )
    return result
