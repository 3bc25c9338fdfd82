"""cuda-gdb's GDB/MI commands."""

from cudaext_gdb.core.registry import Registry
from cudaext_gdb.gdbx.define import MiCommand

_LISTS = (
    "kernels threads blocks warps lanes sms devices contexts modules clusters barriers "
    "launch-trace launch-children"
)


def register(registry: Registry) -> None:
    def define(name: str, answer: str, *leading: str) -> None:
        def body(argument: str) -> dict[str, object]:
            from cudaext_gdb.frontends import mi_answers

            return dict(getattr(mi_answers, answer)(registry.current(), *leading, argument))

        MiCommand(name, body)

    for subject in _LISTS.split():
        define(f"-cuda-info-{subject}", "info", subject.replace("-", " "))
    define("-cuda-focus-query", "focus_query")
    define("-cuda-focus-switch", "focus_switch")
