"""Commands and functions for the GPU's registers and instructions."""

import gdb

from cudaext_gdb.command import command
from cudaext_gdb.function import function
from cudaext_gdb.guest import guarded
from cudaext_gdb.session import current

_FILES = {"R": "register", "P": "predicate", "UR": "uniform register", "UP": "uniform predicate"}


@command("info cuda registers", lambda: _FILES)
def info_cuda_registers(argument: str) -> None:
    """Show the GPU registers of the selected frame.
    Usage: info cuda registers [R | P | UR | UP | REGISTER]...
    R is the thread's registers and P its predicates; UR and UP are the warp's uniform ones.
    A register, such as R4, is shown in hex, as an int and as a float. See also $R(N)."""
    from cudaext_gdb import registers

    registers.show(argument)


def _register_function(file: str, noun: str) -> None:
    def body(number: gdb.Value) -> gdb.Value:
        from cudaext_gdb import registers

        return registers.value(file, int(number))

    body.__doc__ = f"Return a {noun} of the selected GPU frame.\nUsage: ${file}(N)"
    function(file, 1)(body)


for _file, _noun in _FILES.items():
    _register_function(_file, _noun)


@guarded
def _offer_sass(_: object) -> None:
    if current.active or (current.gpu is not None and gdb.selected_inferior() == current.gpu):
        from cudaext_gdb import disassembly

        disassembly.register()


gdb.events.stop.connect(_offer_sass)
gdb.events.new_objfile.connect(_offer_sass)
