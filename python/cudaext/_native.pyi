"""The native core. Every Engine method is answered by the engine's thread and yields to Ctrl-C."""

from collections.abc import Callable
from typing import Literal, TypeAlias

_Dim3: TypeAlias = tuple[int, int, int]
_Level: TypeAlias = Literal["none", "lines", "full"]
_Cause: TypeAlias = Literal[
    "none", "step", "breakpoint", "launch", "exited", "fault", "failure", "killed", "dump"
]
#: Device, grid id, flattened block, first and last flattened thread, and their common answer.
_Run: TypeAlias = tuple[int, int, int, int, int, bytes | None]

FOCUS_THREAD: int
#: A capability bit, and an error code, of the driver's.
RECORD_LAUNCH_STACKS: int
ATTACH_NOT_POSSIBLE: int
#: Addresses from here up are made up for gdb: register variables, parameters, built-ins.
INVENTED_ADDRESSES: int

class Error(Exception): ...
class Unavailable(Error): ...

class Lane:
    device: int
    sm: int
    warp: int
    lane: int

class Warp:
    grid: int
    block: _Dim3
    first_thread: int
    valid: int
    active: int
    leader: Lane
    def lane(self, index: int, /) -> Lane: ...

class Filter:
    device: int | None
    sm: int | None
    warp: int | None
    lane: int | None
    grid: int | None
    block: _Dim3 | None
    thread: _Dim3 | None

class Grid:
    device: int
    id: int
    entry: int
    size: _Dim3
    block_size: _Dim3
    host_thread: int

class Kernel:
    grid: Grid
    name: str
    blocks: int
    threads: int

class Fault:
    name: str
    code: int
    certainty: Literal["certain", "likely", "warp", "none"]
    lane: Lane
    pc: int | None
    address: int | None
    details: list[str]

class Place:
    module: int
    function: str
    entry: int
    architecture: int
    file: str | None
    line: int

class Function:
    name: str
    linkage_name: str
    kernel: bool
    address: int

class Line:
    line: int
    function: Function

class Module:
    id: int
    device: int
    context: int
    system: bool
    unloaded: bool
    architecture: int
    level: _Level
    functions: int
    loaded_functions: int
    first_kernel: str
    source: str | None

class Device:
    index: int
    name: str
    architecture: str
    sms: int
    warps_per_sm: int

class Context:
    device: int
    id: int
    host_thread: int

class Handshake:
    version: tuple[int, int, int]
    client_pid: int
    session: int
    capabilities: int

class Engine:
    def __init__(self, directory: str, /) -> None: ...
    def socket_path(self) -> str: ...
    def set_timeout(self, seconds: float, /) -> None: ...
    def open_dump(self, path: str, /) -> None: ...
    def load_driver(self, library: str, /) -> Handshake: ...
    def initialize_driver(self, pid: int, attaching: bool, /) -> bool:
        """Return False if the process is not ready yet."""

    def prepare(self, pid: int, attached: bool, stopped: bool, /) -> None:
        """Name the process that announce(), or if `stopped` the next connection, brings."""

    def announce(self) -> None: ...
    def close_target(self) -> None: ...
    def has_target(self) -> bool: ...
    def withheld(self) -> list[int]:
        """Return the devices that the driver will not let us debug."""

    def was_detached(self) -> bool: ...
    def failure(self) -> str:
        """Return why GPU debugging ended early, or an empty string."""

    def start_attach_stub(self) -> None: ...
    def attach_complete(self) -> bool: ...
    def finish_attach(self) -> None: ...
    def begin_detach(self) -> None: ...
    def request_cleanup(self, flags: int, /) -> None: ...
    def release_devices(self) -> None: ...
    def detach_complete(self) -> bool: ...
    def write_dump(self, path: str, /) -> None: ...
    def shown(self, on_gpu: bool, /) -> _Cause:
        """Note that the user sees a stop, suspend the GPU, and return why its thread stopped."""

    def check_faults(self) -> None: ...
    def stop_waiting(self) -> bool: ...
    def select(self, lane: Lane, /) -> None: ...
    def select_fault(self) -> None: ...
    def set_launch_breaks(self, setting: str, /) -> None: ...
    def set_watching(self, on: bool, /) -> None:
        """Say whether there is a software watchpoint."""

    def set_launch_log(self, on: bool, /) -> None: ...
    def break_at_next_launch(self, kernel: str, /) -> None: ...
    def set_uses_graphs(self, on: bool, /) -> None: ...
    def set_sites(self, sites: dict[int, tuple[bool, bytes]], /) -> None:
        """Give each user breakpoint's address: whether gdb judges each lane, and a filter."""

    def site_history(self, address: int, /) -> tuple[bool, int]:
        """Return whether its code may have run, and how many lanes were tested there."""

    def set_interest(
        self,
        words: list[str],
        files: list[str],
        addresses: list[int],
        labels: list[tuple[str, int]],
        /,
    ) -> None: ...
    def focus_has_symbols(self) -> bool: ...
    def request_service(self, on: bool, /) -> None: ...
    def refresh_source(self, path: str, /) -> None: ...
    def pending_modules(self) -> dict[int, list[str]]:
        """Return the modules that have symbols to publish, with their source files."""

    def publish(self, module: int, path: str, sources: dict[str, str], /) -> str:
        """Write a symbol file, and return a complaint or an empty string."""

    def take_stale_files(self) -> list[str]: ...
    def take_messages(self) -> tuple[list[str], list[str]]:
        """Return the warnings and the log lines."""

    def devices(self) -> list[Device]: ...
    def contexts(self) -> list[Context]: ...
    def kernels(self) -> list[Kernel]: ...
    def kernel_of(self, device: int, grid: int, /) -> tuple[Grid, str]: ...
    def warp_count(self) -> int: ...
    def warps(self, filter: Filter, limit: int, /) -> list[tuple[Warp, int]]:
        """Return resident warps in launch order, each with the mask of its matching lanes."""

    def focus(self) -> tuple[Warp, int] | None: ...
    def fault(self) -> Fault | None: ...
    def launch_stack(self, grid: Grid, /) -> list[int]: ...
    def scan_pcs(self, filter: Filter, warps: tuple[int, int], /) -> list[_Run]:
        """Answer with the PC, a u64, for the resident warps with indices in that range."""

    def scan_stacks(self, filter: Filter, warps: tuple[int, int], /) -> list[_Run]:
        """Answer with u64s: barrier + 2 (1 if unnumbered, 0 for none), faulted, each frame's PC."""

    def scan_values(
        self, filter: Filter, warps: tuple[int, int], probes: dict[int, tuple[bytes, int]], /
    ) -> list[_Run]:
        """Run the bytecode for each thread's PC. With a size, read that much at its result."""

    def read_global(self, address: int, size: int, /) -> bytes: ...
    def registers(self, stack_pointer: int, file: int, /) -> list[int | None]:
        """Return a frame's registers: file 0 is R, 1 is P, 2 is UR, 3 is UP."""

    def place(self, address: int, /) -> Place | None: ...
    def ptx(self, address: int, /) -> tuple[list[str], int]: ...
    def code(self, address: int, /) -> bytes:
        """Return the instructions of the whole function around `address`."""

    def modules(self) -> list[Module]: ...
    def functions(self, module: int, /) -> list[Function]: ...
    def lines(self, module: int, file: str, /) -> list[Line]: ...

def set_interrupt_check(check: Callable[[], object], /) -> None: ...
def idle_symbols() -> bytes: ...
def empty_symbols() -> bytes: ...
def builtin_declarations() -> bytes: ...
def plain_name(linkage_name: str, /) -> str: ...
def exported_symbols(path: str, names: set[str], /) -> dict[str, int]: ...
def embeds_gpu_code(path: str, /) -> bool: ...
def call_in_process(pid: int, function: int, timeout: float, /) -> None: ...
def read_vector_registers(thread: int, /) -> bytes: ...
def write_vector_registers(thread: int, contents: bytes, /) -> None: ...
def has_unseen_interrupt(pid: int, /) -> bool: ...
