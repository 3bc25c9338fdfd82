"""The hidden breakpoints that tell of what a host process does with CUDA."""

import os

from cudaext_gdb import process, sources
from cudaext_gdb.process import Action, Hook, Library
from cudaext_gdb.session import current

_GRAPH_MAKERS = (
    "cuGraphInstantiate",
    "cuGraphInstantiate_v2",
    "cuGraphInstantiateWithFlags",
    "cuGraphInstantiateWithParams",
    "cuGraphInstantiateWithParams_ptsz",
)


class Watch:
    """Watches one image of the selected inferior's process."""

    def __init__(self, pid: int, on_cuda_init: Action, on_exit: Action) -> None:
        self.pid = pid
        self.libcuda: Library | None = None
        #: It has been told that the GPU is being debugged elsewhere.
        self.refused = False
        self._on_cuda_init, self._on_exit = on_cuda_init, on_exit
        self._hooks: dict[tuple[str, int], list[Hook]] = {}
        self._own: list[Hook] = []
        for loader in process.libraries(pid, r"ld-"):
            self._own += _hook(loader, {"_dl_debug_state": self.scan})

    def scan(self) -> None:
        found = {
            (it.path, it.base): it
            for it in process.libraries(self.pid, r"libcuda\.so|libnvrtc[.-](?!builtins)")
        }
        for key in self._hooks.keys() - found.keys():
            process.remove_unmapped(self._hooks.pop(key))
        for key in found.keys() - self._hooks.keys():
            library = found[key]
            actions: dict[str, Action] = {"nvrtcCreateProgram": sources.on_nvrtc_program}
            if "libcuda.so" in os.path.basename(library.path):
                actions = {"cuInit": self._on_cuda_init, **dict.fromkeys(_GRAPH_MAKERS, _on_graph)}
                if self.libcuda is None:
                    self._watch_libc()
                self.libcuda = library
            self._hooks[key] = _hook(library, actions)

    def _watch_libc(self) -> None:
        actions: dict[str, Action] = {
            "unlink": sources.on_unlink,
            "unlinkat": sources.on_unlinkat,
            "exit": self._on_exit,
            "_exit": self._on_exit,
        }
        for libc in process.libraries(self.pid, r"libc[.-]")[:1]:
            self._own += _hook(libc, actions)

    def close(self) -> None:
        for hooks in (self._own, *self._hooks.values()):
            process.remove(hooks)


def _hook(library: Library, actions: dict[str, Action]) -> list[Hook]:
    return [Hook(at, actions[name]) for name, at in library.addresses(actions).items()]


def _on_graph() -> None:
    current.engine.set_uses_graphs(True)
