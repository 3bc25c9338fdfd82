"""The immutable values that describe a GPU: to `info cuda`, to GDB/MI and to scripts.

`focused` says that a row holds the GPU thread in focus. `kernel` is a number in the kernel list,
which changes as kernels come and go. None is a fact that is not known.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple

from cudaext.coordinates import Dim3

if TYPE_CHECKING:
    from cudaext import report


class Code(NamedTuple):
    """A place in GPU code."""

    pc: int
    function: str | None
    file: str | None
    line: int | None


class Kernel(NamedTuple):
    """A launch that has threads on the GPU. `blocks` and `threads` count the resident ones."""

    focused: bool
    kernel: int
    device: int
    grid: int
    name: str
    grid_dim: Dim3
    block_dim: Dim3
    blocks: int
    threads: int


class Threads(NamedTuple):
    """Consecutive threads of one kernel that are at the same instruction."""

    focused: bool
    kernel: int
    block: Dim3
    thread: Dim3
    to_block: Dim3
    to_thread: Dim3
    threads: int
    code: Code


class Blocks(NamedTuple):
    """Consecutive resident blocks of one kernel."""

    focused: bool
    kernel: int
    block: Dim3
    to_block: Dim3
    blocks: int


class Clusters(NamedTuple):
    """Consecutive resident clusters of one kernel."""

    focused: bool
    kernel: int
    cluster: Dim3
    to_cluster: Dim3
    clusters: int
    cluster_dim: Dim3


class Launch(NamedTuple):
    """A kernel, and how it was launched. `parent` is a grid's id."""

    row: Kernel
    parent: int | None
    cluster_dim: Dim3 | None
    shared_bytes: int | None

    @property
    def focused(self) -> bool:
        return self.row.focused


class Barrier(NamedTuple):
    """A barrier that holds threads, in one block or in several that are in the same state."""

    kernel: int
    barrier: "report.Barrier"
    name: str
    state: str


class Warp(NamedTuple):
    """A resident warp. `thread` and `code` are those of its first active lane."""

    focused: bool
    device: int
    sm: int
    warp: int
    active: int
    divergent: int
    kernel: int
    block: Dim3
    thread: Dim3
    code: Code


class Lane(NamedTuple):
    """A thread that has not exited, in its place in a warp."""

    focused: bool
    device: int
    sm: int
    warp: int
    lane: int
    active: bool
    block: Dim3
    thread: Dim3
    code: Code
    fault: str | None


class Sm(NamedTuple):
    """A multiprocessor that has resident warps. `warps` is the mask of their slots."""

    focused: bool
    device: int
    sm: int
    warps: int
    blocks: int


class Device(NamedTuple):
    """A GPU. `active_sms` is the mask of the multiprocessors that have resident warps."""

    focused: bool
    device: int
    name: str
    architecture: str
    sms: int
    warps_per_sm: int
    active_sms: int


class Context(NamedTuple):
    """A CUDA context, and the host thread that made it."""

    focused: bool
    context: int
    device: int
    host_thread: int | None


class Module(NamedTuple):
    """GPU code that was loaded as a unit. With lazy loading, its functions arrive one by one."""

    focused: bool
    module: int
    device: int
    origin: str | None
    architecture: int
    level: Literal["none", "lines", "full"]
    loaded_functions: int
    functions: int
    first_kernel: str
    source: str | None
