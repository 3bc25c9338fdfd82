"""Signals to gdb's own process."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def blocked(*signals: int) -> Iterator[None]:
    """Hold signals back from this thread, and for good from any thread that it starts."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def ctrl_c_passed_to(receiver: Callable[[], None]) -> Iterator[None]:
    """For work between two resumes. gdb would end it half done, and run the program on.

    tests/gdb/test_interrupts.py shows that on gdb 13.
    """
    try:
        with blocked(signal.SIGINT):
            try:
                yield
            finally:
                if signal.sigtimedwait([signal.SIGINT], 0):
                    receiver()
    except KeyboardInterrupt:  # It had come already.
        receiver()


def divert_ctrl_c(takes: Callable[[list[str]], bool]) -> None:
    """Offer each Ctrl-C to `takes`, with the modules on the stack, before Python raises it.

    One that has come just before gdb calls Python is raised where no `try` has begun, and gdb
    would print it and run the program on. A handler of the user's is left alone.
    """
    import ctypes

    def handler(number: int, frame: FrameType | None) -> None:
        modules = []
        while frame is not None:
            modules.append(frame.f_globals.get("__name__", ""))
            frame = frame.f_back
        if not takes(modules):
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # Only Python's own table is to change. The process's handler stays gdb's.
        sigaction, kept = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(256)
        with blocked(signal.SIGINT):
            sigaction(signal.SIGINT, None, kept)
            signal.signal(signal.SIGINT, handler)
            sigaction(signal.SIGINT, kept, None)
