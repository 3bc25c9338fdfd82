"""cuda-gdb's GDB/MI commands."""

import functools
from collections.abc import Callable

import gdb

from cudaext_gdb.commands import info
from cudaext_gdb.guest import as_gdb_errors


class _MiCommand(gdb.MICommand):
    def __init__(self, name: str, answer: Callable[[str], dict[str, object]]) -> None:
        self._answer = answer
        super().__init__(name)

    def invoke(self, arguments: list[str]) -> dict[str, object]:
        with as_gdb_errors():
            return self._answer(" ".join(arguments))


def _mi_info(subject: str, argument: str) -> dict[str, object]:
    from cudaext_gdb import mi

    return mi.info(subject, argument)


def _mi_focus(switch: bool, argument: str) -> dict[str, object]:
    from cudaext_gdb import mi

    return mi.focus_switch(argument) if switch else mi.focus_query(argument)


for _subject in info.SUBJECTS:
    _MiCommand(f"-cuda-info-{_subject}", functools.partial(_mi_info, _subject))
_MiCommand("-cuda-focus-query", functools.partial(_mi_focus, False))
_MiCommand("-cuda-focus-switch", functools.partial(_mi_focus, True))
