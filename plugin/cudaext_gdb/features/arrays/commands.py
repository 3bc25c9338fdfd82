"""What `cuda stats` and `cuda save` do."""

import os
import re

import gdb

from cudaext import arrays, npy
from cudaext.files import writing
from cudaext.text import plural
from cudaext_gdb.core import scalars
from cudaext_gdb.core.device_memory import named_array
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.output import say
from cudaext_gdb.gdbx.quoting import path_argument


def stats(session: GpuSession, argument: str) -> None:
    array = named_array(session, argument, "Usage: cuda stats PTR COUNT")
    form, _ = array.layout()
    found = arrays.Statistics()
    for piece in array.pieces():
        found.add(arrays.decode(piece, form))
    say(f"{plural(found.count, 'number')} at {array.address:#x}, as {array.element}")
    digits = {"f8": ".17g", "f4": ".9g"}.get(form, ".5g" if form in scalars.REALS else "d")
    if found.minimum and found.maximum:
        note = " (of the finite ones)" if found.nan.count or found.inf.count else ""
        say(f"min   {found.minimum[0]:{digits}} at [{found.minimum[1]}]{note}")
        say(f"max   {found.maximum[0]:{digits}} at [{found.maximum[1]}]{note}")
        say(f"mean  {found.mean:.9g}{note}")
    for name, tally in (("NaN", found.nan), ("Inf", found.inf)) if form in scalars.REALS else ():
        say(f"{name}   " + (f"{tally.count}, first at [{tally.first}]" if tally.count else "none"))


def save(session: GpuSession, argument: str) -> None:
    usage = "Usage: cuda save PTR COUNT FILE.npy"
    parts = re.fullmatch(r"""(.*?)\s+("[^"]+"|'[^']+'|(?:\\.|\S)+)""", argument)
    if not parts:
        raise gdb.GdbError(usage)
    array, path = named_array(session, parts[1], usage), path_argument(parts[2])
    form, shape = array.layout()
    if os.path.exists(path) and not os.path.isfile(path):
        raise gdb.GdbError(f'"{path}" is not a regular file.')
    try:
        with writing(path) as file:
            file.write(npy.header("<" + arrays.portable(b"", form)[1], shape))
            for piece in array.pieces():
                file.write(arrays.portable(piece, form)[0])
    except OSError as error:
        raise gdb.GdbError(f'Cannot write "{path}": {error.strerror}.') from None
    note = f", as float32 because NumPy has no {form}" if form in arrays.WIDENED else ""
    say(f"Saved {plural(array.count, 'element')} of {array.element} to {path}{note}.")
