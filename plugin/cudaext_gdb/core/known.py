"""What is remembered of the user's breakpoints."""

from collections.abc import Callable

import gdb

from cudaext.placement import linespec

#: The number of a GPU inferior, and an address in it.
Site = tuple[int, int]


class Known:
    def __init__(self, breakpoint: gdb.Breakpoint, location: str, set_late: bool) -> None:
        self.breakpoint, self.location = breakpoint, location
        self.spec = linespec.parse(location)
        self.condition: str | None = None
        #: It is pending and enabled as far as the user knows, though gdb may have it disabled.
        self.held = False
        self.gpu_only = False
        #: If it only stands for a watchpoint, what `cuda why` says of that.
        self.explain: Callable[[], str] | None = None
        #: Whether it has had a location on the GPU, or in a host stub that stands for one.
        self.meant_for_gpu = False
        self.hits_before_run = 0
        #: Launches may have gone by unseen before it was set, or before the driver was engaged.
        self.set_late = set_late
        #: Its locations on the GPUs, and whether each is enabled.
        self.sites: dict[Site, bool] = {}
        #: The addresses of those that have gone with their modules, in this run.
        self.past: set[int] = set()
        self.disabled_by_user: set[Site] = set()
        #: How far gdb has moved each from the line that was asked for: 0, within its function, or
        #: into another.
        self.slides: dict[Site, int] = {}
        self.false_on_host: dict[int, bool] = {}
        self.filters: dict[Site, bytes] = {}

    @property
    def enabled(self) -> bool:
        return self.held or self.breakpoint.enabled

    def addresses(self, gpu: gdb.Inferior | None) -> list[int]:
        """Return those of its enabled locations in a GPU inferior."""
        number = gpu.num if gpu else None
        return [address for (where, address), on in self.sites.items() if on and where == number]
