"""Breakpoints that the user does not see."""

from collections.abc import Callable

import gdb

Action = Callable[[], bool | None]


class Hidden(gdb.Breakpoint):
    """It stops only if `action` returns True."""

    def __init__(self, location: str, action: Action) -> None:
        self._action = action
        super().__init__(location, internal=True)
        self.silent = True

    def stop(self) -> bool:
        return bool(self._action())


class Hook(Hidden):
    """One at an address of the selected inferior."""

    def __init__(self, address: int, action: Action) -> None:
        self.address, self._inferior = address, gdb.selected_inferior().num
        super().__init__(f"*{address:#x}", action)

    def confine(self) -> None:
        """gdb copies a breakpoint at an address to every inferior, where it means nothing."""
        for location in self.locations:
            if location.enabled != (wanted := self._inferior in location.thread_groups):
                location.enabled = wanted


def remove(hooks: list[Hook]) -> None:
    while hooks:
        if (hook := hooks.pop()).is_valid():
            hook.delete()


def argument(index: int) -> int:
    """Return an integer or pointer argument, at the first instruction of an x86-64 function."""
    register = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")[index]
    return int(gdb.newest_frame().read_register(register)) % 2**64
