"""The Python stacks of the selected inferior's threads."""

import gdb

from cudaext import cpython
from cudaext.report import Frame


def _address(name: str) -> int | None:
    try:
        return int(gdb.parse_and_eval(f"(unsigned long) &{name}"))
    except gdb.error:
        return None


class PythonStacks:
    def __init__(self) -> None:
        self._interpreter: cpython.Interpreter | None = None
        self._states: dict[int, list[int]] = {}
        self._problem: str | None = None
        inferior = gdb.selected_inferior()

        def read(address: int, size: int) -> bytes:
            return bytes(inferior.read_memory(address, size))

        if not (runtime := _address("_PyRuntime")) or not (code_type := _address("PyCode_Type")):
            return
        try:
            # 3.11 brought the first of these, and 3.10 the second.
            version = _address("Py_Version")
            minor = read(version + 2, 1)[0] if version else 10 if _address("PyAIter_Check") else 0
            self._interpreter = cpython.Interpreter(read, minor, runtime, code_type)
            self._states = self._interpreter.threads()
        except (cpython.Unreadable, gdb.error, OverflowError) as error:
            self._problem = str(error)

    def of_selected_thread(self) -> tuple[list[Frame], str | None]:
        """Return its frames, and why they are missing or cut short, if they are."""
        stack: list[Frame] = []
        try:
            if self._interpreter:
                # On x86-64, that register holds a thread's pthread_t.
                thread = int(gdb.newest_frame().read_register("fs_base"))
                for state in self._states.get(thread, ()):
                    for function, file, line in self._interpreter.frames(state):
                        stack.append(Frame(function=function, file=file, line=line, offset=None))
        except (cpython.Unreadable, gdb.error, OverflowError, ValueError) as error:
            return stack, str(error)
        return stack, self._problem
