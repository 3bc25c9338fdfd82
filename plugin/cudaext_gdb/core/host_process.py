"""One image of a local process, and the hidden breakpoints that tell what it does with CUDA."""

import os
from collections.abc import Callable, Mapping

import gdb

from cudaext_gdb.core import process
from cudaext_gdb.core.process import Library
from cudaext_gdb.gdbx import hidden
from cudaext_gdb.gdbx.hidden import Action, Hook
from cudaext_gdb.gdbx.hooks import Hooks
from cudaext_gdb.gdbx.selection import select_inferior, selection_kept

_LIBRARIES = r"ld-|libc[.-]|libcuda\.so|libcudaext-recorder|libnvrtc[.-](?!builtins)"


class HostProcess:
    """`actions` gives what to do at each function, by name. Make it with `inferior` selected."""

    def __init__(
        self,
        inferior: gdb.Inferior,
        hooks: Hooks,
        actions: Callable[["HostProcess"], Mapping[str, Action]],
        on_change: Callable[["HostProcess"], None],
    ) -> None:
        self.inferior, self.pid, self.attached = inferior, inferior.pid, inferior.was_attached
        self.libcuda: Library | None = None
        #: It may have come from a fork, so what its libcuda says may be true of its parent.
        self.forked = False
        #: It has called `_exit`, so it has made its last CUDA call.
        self.ending = False
        self._commands, self._actions, self._on_change = hooks, actions, on_change
        self._libraries: dict[tuple[str, int], Library] = {}
        self._hooks: dict[tuple[str, int], dict[str, Hook]] = {}

    def lives(self) -> bool:
        return process.lives(self.pid)

    def scan(self) -> None:
        """Look for libraries that have come or gone."""
        found = {(it.path, it.base): it for it in process.libraries(self.pid, _LIBRARIES)}
        if found.keys() == self._libraries.keys():
            return
        for key in self._libraries.keys() - found.keys():
            del self._libraries[key]
            gone = list(self._hooks.pop(key, {}).values())
            self._commands.silently(lambda: hidden.remove(gone))  # noqa: B023
        self._libraries = found | self._libraries
        drivers = [it for it in self._libraries.values() if "/libcuda.so" in it.path]
        self.libcuda = drivers[-1] if drivers else self.libcuda
        self.update_hooks()

    def update_hooks(self) -> None:
        """Add those that are now wanted."""
        actions, added = self._actions(self), False
        for key, library in self._libraries.items():
            hooks = self._hooks.setdefault(key, {})
            names = [name for name in actions if name not in hooks and _belongs(name, library)]
            for name, address in library.addresses(names).items():
                with selection_kept(gdb.selected_inferior() != self.inferior):
                    select_inferior(self.inferior)
                    hooks[name], added = Hook(address, actions[name]), True
        if added:
            self._on_change(self)

    def replaced_bytes(self) -> dict[int, int]:
        """Return what each hook stands in place of."""
        with selection_kept(gdb.selected_inferior() != self.inferior):
            select_inferior(self.inferior)
            addresses = [hook.address for them in self._hooks.values() for hook in them.values()]
            return {at: bytes(self.inferior.read_memory(at, 1))[0] for at in addresses}

    def has_initialised_cuda(self) -> bool:
        """The driver's flag is set only with the first context, but its thread starts at cuInit."""
        from cudaext.batch import processes

        if processes.has_driver_thread(self.pid):
            return True
        flag = "cudbgAttachHandlerAvailable"
        libcuda = None if self.forked else self.libcuda
        return bool(libcuda and libcuda.addresses([flag]) and libcuda.read(flag))

    def close(self) -> None:
        for hooks in self._hooks.values():
            hidden.remove(list(hooks.values()))


def _belongs(function: str, library: Library) -> bool:
    prefixes = {"_dl_": "ld-", "cudaext_": "libcudaext-", "cu": "libcuda.", "nvrtc": "libnvrtc"}
    wanted = next((it for start, it in prefixes.items() if function.startswith(start)), None)
    return os.path.basename(library.path).startswith(wanted or ("libc.", "libc-"))
