"""The types that get a printer.

nvcc leaves namespaces out of the names in GPU code, so a type must also have the right members:
asking for one that it lacks raises gdb.error.
"""

import math
import re

import gdb

from cudaext.coordinates import show
from cudaext_gdb.core import focus, mbarriers, scalars
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.printers import Sequence, Text

_CONTAINER = re.compile(r"(?:cuda::std::(?:\w+::)*)?(array|span|tuple|optional|complex|atomic)<.*>")
_TILE = re.compile(r"thread_block_tile<(\d+)u?, .*>")


def printer_for(session: GpuSession, value: gdb.Value) -> Text | None:
    kind = scalars.plain(value.type)
    name = kind.name or ""
    if small := scalars.small_reals(kind):
        text = ", ".join(f"{number:.5g}" for number in scalars.unpacked(value, small[0]))
        return Text(text if small[1] == 1 else f"{{{text}}}")
    if found := _CONTAINER.fullmatch(name):
        return _container(found[1], value)
    if not session.on_gpu():
        return None
    if kind.sizeof == 8 and mbarriers.TYPE.fullmatch(name):
        state = mbarriers.state_of(session, value)
        return Text(f"{{{state}}}") if state else None
    return _group(session, name, value)


def _container(name: str, value: gdb.Value) -> Text:
    title = "cuda::std::" + name
    if name == "complex":
        return Text(f"{{real = {value['__re_']}, imag = {value['__im_']}}}")
    if name == "atomic":
        return Sequence(title, 1, [value["__a"]["__a_value"]].__getitem__)
    if name == "optional":
        held = value["__storage_"]["__val_"]
        return (
            Sequence(title, 1, [held].__getitem__)
            if value["__engaged_"]
            else Text(title + " (empty)")
        )
    if name == "tuple":
        base = value["__base_"]
        items = [base[leaf]["__value_"] for leaf in base.type.fields() if leaf.is_base_class]
        return Sequence(title, len(items), items.__getitem__)
    if name == "array":
        elements = value["__elems_"]
        length = scalars.plain(elements.type).range()[1] + 1
    else:
        elements, length = value["__data_"], int(value["__size_"])
        if length:  # Before its constructor has run, it holds anything.
            elements[0].fetch_lazy()
            elements[length - 1].fetch_lazy()
    return Sequence(f"{title} of length {length}", length, elements.__getitem__)


def _group(session: GpuSession, name: str, value: gdb.Value) -> Text | None:
    """These groups hold nothing: what they are follows from the thread that has them."""
    tile = _TILE.fullmatch(name)
    if not tile and name not in ("thread_block", "cluster_group", "grid_group"):
        return None
    if not (now := focus.position(session)) or not (tile or value["_data"].type.sizeof):
        return None
    grid = now.grid
    if tile:
        return Text(f"tile of {tile[1]} threads")
    threads = math.prod(grid.block_size)
    if name == "thread_block":
        return Text(f"block {show(now.block)} of {threads} threads")
    if name == "cluster_group":
        return Text(
            f"cluster {show(now.cluster)} of {threads * math.prod(grid.cluster_size)} threads"
        )
    return Text(f"grid {grid.id} of {threads * math.prod(grid.size)} threads")
