"""The native core. A request waits for the engine, and raises Busy if Ctrl-C ends the wait."""

from typing import Literal, TypeAlias

_Dim3: TypeAlias = tuple[int, int, int]
_Level: TypeAlias = Literal["none", "lines", "full"]
_Cause: TypeAlias = Literal[
    "none", "step", "breakpoint", "launch", "exited", "fault", "failure", "killed", "dump", "write"
]
#: Device, grid id, flattened block, first and last flattened thread, and their common answer.
_Run: TypeAlias = tuple[int, int, int, int, int, bytes | None]

FOCUS_THREAD: int
#: Addresses from here up are made up for gdb: register variables, parameters, built-ins.
INVENTED_ADDRESSES: int
#: Where bytecode finds threadIdx and its kin, 16 bytes apart.
BUILTINS: int
#: Where a watchpoint's filter finds the element before and after a write.
OLD_VALUE: int
NEW_VALUE: int
#: Of the generic addresses of a thread's local memory, and of a block's shared memory.
WINDOW_SIZE: int

class Error(Exception): ...
class Unavailable(Error): ...
class Busy(Error): ...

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
    cluster: _Dim3 | None
    block: _Dim3 | None
    thread: _Dim3 | None

class Grid:
    device: int
    id: int
    entry: int
    size: _Dim3
    block_size: _Dim3
    #: In blocks. Without clusters, each block is one.
    cluster_size: _Dim3
    clustered: bool
    #: The id of the grid that launched it, if the host did not.
    parent: int | None
    host_thread: int
    def cluster_of(self, block: _Dim3, /) -> _Dim3: ...

class Mbarrier:
    pending: int
    expected: int
    bytes: int
    phase: int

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
    linkage_name: str
    kernel: bool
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

class Variable:
    name: str
    device: int
    address: int
    size: int
    sources: list[str]

class Driver:
    version: str
    #: The devices that it will not let us debug.
    withheld: list[int]
    #: Whether it tells of every launch outside a graph.
    announces_all: bool

class DriverInProcess:
    def __init__(self, path: str, base: int, record_launch_stacks: bool, /) -> None: ...

class Errand:
    done: bool
    #: To be called in the process. With 0, the process is to run for a moment.
    function: int
    #: The driver may be waiting for a lock that the calling thread has.
    stalled: bool

class Wishes:
    def __init__(
        self,
        *,
        timeout: float,
        trace_file: str,
        launch_breaks: str,
        log_launches: bool,
        uses_graphs: bool,
        watching: bool,
        bystander: bool,
        mark_launches: bool,
        detours: bool | None,
        precise_faults: bool,
    ) -> None: ...

class Interest:
    """What the user's breakpoints could match: names, files, addresses and labelled offsets."""

    def __init__(
        self,
        words: list[str],
        files: list[str],
        addresses: list[int],
        labels: list[tuple[str, int]],
        /,
    ) -> None: ...

class Watch:
    def __init__(
        self, number: int, start: int, count: int, size: int, kernel: int | None, filter: bytes, /
    ) -> None:
        """With a kernel's entry, `start` is an offset in the shared memory of its blocks."""

class Write:
    watch: int
    pc: int
    atomic: bool
    index: int
    #: The whole element; empty if it is not known.
    old_value: bytes
    new_value: bytes

class Work:
    warnings: list[str]
    log: list[str]
    #: The symbol files that gdb should have; None if symbols can wait.
    files: list[str] | None
    #: The modules that have symbols to publish, with their source files.
    pending: dict[int, list[str]]
    #: Where a launch is about to stop, if a breakpoint is wanted there.
    launch_mark: int | None
    #: A write that is about to stop, and where its breakpoint is wanted.
    write_mark: tuple[Write, int] | None

class Status:
    #: Of the engine's process; 0 if there is none.
    pid: int
    has_target: bool
    #: Why GPU debugging ended early, or an empty string.
    failure: str
    #: It has yet to finish something that the user would not wait for.
    busy: bool
    lost: bool
    connecting: bool
    detached: bool
    #: The GPU has a fault that the program has not seen.
    doomed: bool
    #: The engine has the GPU suspended, with no breakpoints.
    held: bool
    #: A GPU thread could be at one of the engine's breakpoints, or meet one.
    planted: bool
    #: gdb has both threads stopped, and neither is part-way through a step.
    at_rest: bool

class Engine:
    """Requests go to the process that spawn() starts, and with none are answered in place."""

    def listen(self, directory: str, /) -> str:
        """Return the path of a socket for gdb to connect to."""

    def status(self) -> Status: ...
    def spawn(self, executable: str, program: int, /) -> None: ...
    def hand_over(self) -> None:
        """Have the process answer gdb's packets."""

    def dismiss(self) -> None: ...
    def guard(self, replaced: dict[int, int], /) -> None:
        """Give the bytes that are to be put back in the program if gdb dies."""

    def settle_loss(self, doomed: bool, /) -> None: ...
    def hurry(self, on: bool, /) -> None: ...

    # Nothing waits for these.
    def configure(self, wishes: Wishes, /) -> None: ...
    def set_breakpoints(self, sites: dict[int, tuple[bool, bytes]], wanted: Interest, /) -> None:
        """Give each user breakpoint's address: whether gdb judges each lane, and a filter."""

    def set_watches(self, watches: list[Watch], /) -> None: ...
    def rehearse(self, driver: DriverInProcess, /) -> None:
        """Load the driver of a process that is held at cuInit. start() tells of a failure."""

    def pause(self, on: bool, /) -> None: ...
    def finish_inlined(self, on: bool, /) -> None: ...
    def request_service(self) -> None: ...
    def break_at_next_launch(self, kernel: str, /) -> None: ...
    def refresh_source(self, path: str, /) -> None: ...

    # A run or a dump, from start to end.
    def open_dump(self, path: str, /) -> None: ...
    def start(self) -> None: ...
    def begin_attach(self, driver: DriverInProcess, /) -> None: ...
    def begin_detach(self) -> None: ...
    def next_errand(self) -> Errand: ...
    def present(self, pid: int, attached: bool, stopped: bool, /) -> None:
        """Give gdb the process: now, or if `stopped` when it next connects."""

    def close_target(self) -> None: ...
    def shown(self, on_gpu: bool, interrupted: bool, /) -> tuple[_Cause, bool]:
        """Note that the user sees a stop, and suspend the GPU.

        Return why its thread stopped, and whether a hit waits for the next resume.
        """

    def final_fault(self) -> Fault | None: ...
    def catch_up(self) -> None: ...
    def stop_waiting(self) -> bool: ...
    def select(self, lane: Lane | None, /) -> None:
        """None is the thread that has faulted."""

    def work(self, for_focus: bool, /) -> Work: ...
    def publish(self, module: int, path: str, sources: dict[str, str], /) -> str:
        """Write a symbol file, and return a complaint or an empty string."""

    def write_dump(self, path: str, /) -> None: ...

    # Questions.
    def driver(self) -> Driver: ...
    def site_detour(self, address: int, /) -> tuple[bool, str]:
        """Return whether threads have passed there unseen, and where its condition is tested."""

    def watched_stores(self) -> dict[str, int]:
        """Return how many stores are tested in each place, for watchpoints."""

    def site_history(self, address: int, /) -> tuple[bool, int]:
        """Return whether its code may have run, and how many lanes were tested there."""

    def variables(self, linkage_name: str, /) -> list[Variable]: ...
    def managed_variables(self) -> list[Variable]: ...
    def devices(self) -> list[Device]: ...
    def contexts(self) -> list[Context]: ...
    def kernels(self) -> list[Kernel]:
        """Return those that have resident threads, then their ancestors that have none."""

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
        """Answer with u64s: the fields of query/waits.h's Wait, faulted, each frame's PC."""

    def barriers_ahead(self, device: int, pcs: list[int], /) -> int:
        """Return where such a stack may yet arrive: bit N is barrier N, and 16 any mbarrier."""

    def parameters(self, lane: Lane, /) -> list[bytes]: ...
    def shared_size(self, lane: Lane, /) -> int: ...
    def space_base(self, shared: bool, /) -> int:
        """Return the generic address of the focus's shared memory, or else of its local memory."""

    def constant_bank(self, bank: int, /) -> tuple[int, int]:
        """Return the global addresses at which a bank of the focus's grid starts and ends."""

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

def trace_to(path: str, /) -> None: ...
def trace(kind: str, text: str, /) -> None: ...
def check_launch_breaks(setting: str, /) -> None: ...
def name_declarations(names: set[str], /) -> bytes: ...
def idle_symbols() -> bytes: ...
def empty_symbols() -> bytes: ...
def builtin_declarations() -> bytes: ...
def mbarrier(architecture: int, word: int, /) -> Mbarrier | None: ...
def plain_name(linkage_name: str, /) -> str: ...
def full_name(linkage_name: str, /) -> str: ...
def exported_symbols(path: str, names: set[str], /) -> dict[str, int]: ...
def embeds_gpu_code(path: str, /) -> bool: ...
def load_libdwarf() -> str: ...
def call_in_process(pid: int, function: int, timeout: float, /) -> None: ...
def read_vector_registers(thread: int, /) -> bytes: ...
def write_vector_registers(thread: int, contents: bytes, /) -> None: ...
def signal_thread(pid: int, thread: int, signal: int, /) -> None: ...
