"""Signals to gdb's own process."""

import contextlib
import signal
from collections.abc import Callable, Iterator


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
