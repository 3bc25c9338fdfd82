"""gdb's exec wrapper: becomes the program, as if neither gdb nor a shell had come between.

It runs as a script in an isolated interpreter, and so imports nothing from this package.
"""

import json
import os
import signal
import sys


def _become_program(description_path: str, pid_path: str) -> None:
    with open(description_path, "rb") as stream:
        program = json.load(stream)
    # Strings are bytes spelt in Latin-1, whatever the locale.
    arguments = [argument.encode("latin-1") for argument in program["arguments"]]
    environment = {
        name.encode("latin-1"): value.encode("latin-1") for name, value in program["environment"]
    }
    if b"CUDAEXT_RECORD" in environment:
        environment[b"CUDAEXT_DEBUGGED"] = b"%d" % os.getpid()

    # gdb made a new process group, which may not read the terminal. A group led from outside
    # our pid namespace has the id 0, which leaves things as they are.
    os.setpgid(0, program["group"])
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in program["ignored"] else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, program["blocked"])

    with open(pid_path, "a") as stream:
        print(os.getpid(), file=stream)

    log = os.dup(2)
    for standard, copy in enumerate(program["streams"]):
        if copy is None:
            os.close(standard)
        else:
            os.dup2(copy, standard)
            os.close(copy)
    try:
        os.execve(program["path"].encode("latin-1"), arguments, environment)
    except OSError as error:
        os.write(log, f"The program cannot be started: {error.strerror}.\n".encode())
        os._exit(127)


if __name__ == "__main__":
    _become_program(sys.argv[1], sys.argv[2])
