"""The answers to the `-cuda-` GDB/MI commands, under the names that cuda-gdb's clients read."""

import gdb

from cudaext.coordinates import parse_selection, show
from cudaext.text import printable
from cudaext_gdb.core import columns, filters, focus
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.names import text_of

Result = dict[str, object]


def info(session: GpuSession, subject: str, argument: str) -> Result:
    listing = columns.LISTINGS[subject]
    rows = listing.rows(session, filters.parse(session, argument))
    table = {
        "nr_rows": len(rows),
        "nr_cols": len(listing.columns),
        "hdr": [{"col_name": it.key, "colhdr": it.heading or it.key} for it in listing.columns],
        "body": [{it.key: printable(it.text(row)) for it in listing.columns} for row in rows],
    }
    return {listing.table: table}


def focus_query(session: GpuSession, argument: str) -> Result:
    words = parse_selection(argument)
    if any(value is not None for value in words.values()):
        raise gdb.GdbError("-cuda-focus-query takes no values. -cuda-focus-switch does.")
    engine = session.require()
    now = focus.position(session) if session.on_gpu() else None
    if now is None:
        raise gdb.GdbError("The focus is not on a GPU thread.")
    known = now.coordinates()
    for number, kernel in enumerate(engine.kernels()):
        if (kernel.grid.device, kernel.grid.id) == (now.grid.device, now.grid.id):
            known["kernel"] = number
    fields: Result = {}
    for word, value in known.items():
        if word in words or not words:
            if isinstance(value, tuple):
                fields[word + "Idx"] = show(value)
            else:
                fields[word] = value
    return {"CudaFocus": fields}


def focus_switch(session: GpuSession, argument: str) -> Result:
    given = {word: value for word, value in parse_selection(argument).items() if value is not None}
    if not given:
        raise gdb.GdbError('Usage: -cuda-focus-switch WORD VALUE..., as in "block 3 thread 200".')
    session.require()
    focus.move(session, focus.find(session, {**given}))
    return {**focus_query(session, ""), "frame": _frame(gdb.newest_frame())}


def _frame(frame: gdb.Frame) -> Result:
    fields: Result = {"level": 0, "addr": f"{frame.pc():#018x}", "func": frame.name() or "??"}
    where = frame.find_sal()
    if where.symtab is not None:
        file, fullname = (printable(text_of(where.symtab, it)) for it in ("filename", "fullname"))
        fields.update(file=file, fullname=fullname, line=where.line)
    return fields
