"""Evaluates one expression in many GPU threads."""

import contextlib
import re
import struct
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import gdb

from cudaext import _native
from cudaext.coordinates import unflatten
from cudaext.expr import bytecode, expression
from cudaext_gdb.core import focus, scalars, scans
from cudaext_gdb.core.compiler import ASK_GDB, Compiler
from cudaext_gdb.core.session import GpuSession
from cudaext_gdb.gdbx.parameters import setting
from cudaext_gdb.gdbx.selection import enclosing_function, frames

_LARGEST_OBJECT = 4096
_FAILURES = (
    ('No symbol (?!"operator\\W)', "out of scope"),
    ("optimized out", "optimized out"),
    ("not available|Cannot access memory|Division by zero", "unavailable"),
)


class Span(NamedTuple):
    """Consecutive threads of one block, by their flattened indices."""

    device: int
    grid: int
    block: int
    first: int
    last: int


class Answer(NamedTuple):
    """A value as gdb prints it, or the reason that there is none."""

    text: str
    is_value: bool = True


TRUE, FALSE = Answer("true"), Answer("false")
OUT_OF_SCOPE = Answer("out of scope", False)
_OPTIMIZED_OUT = Answer("optimized out", False)
_UNAVAILABLE = Answer("unavailable", False)


class _Probe(NamedTuple):
    code: bytes
    size: int
    #: Gives None where gdb has to be asked.
    interpret: Callable[[bytes], Answer | None]
    failure: Answer


def count(spans: list[Span]) -> int:
    return sum(span.last - span.first + 1 for span in spans)


def _only(session: GpuSession, span: Span, thread: int) -> _native.Filter:
    grid, _ = session.engine.kernel_of(span.device, span.grid)
    block, place = unflatten(span.block, grid.size), unflatten(thread, grid.block_size)
    return focus.make_filter(
        session, {"device": span.device, "grid": span.grid, "block": block, "thread": place}
    )


def visit(session: GpuSession, span: Span, thread: int) -> None:
    """Move the focus to one thread of a span."""
    ((warp, lanes),) = session.engine.warps(_only(session, span, thread), 1)
    focus.move(session, warp.lane(lanes.bit_length() - 1))


class Survey:
    """`text` in each thread's innermost frame: its value, or with `as_truth` TRUE or FALSE."""

    def __init__(self, session: GpuSession, text: str, as_truth: bool) -> None:
        self._session = session
        if expression.changes_state(text):
            raise gdb.GdbError(f'"{text}" would change the program. Use "==" to compare.')
        self._text, self._as_truth = text, as_truth
        self._answers: dict[Answer, list[Span]] = defaultdict(list)
        self._left_to_gdb: list[Span] = []
        self._probes: dict[int, _Probe] = {}
        self._complaint = ""
        #: The function that the user has gone up to, which is tried where the innermost fails.
        frame = gdb.selected_frame() if self._session.on_gpu() else None
        self._caller = frame.name() if frame and frame.level() else None

    def take(self, wanted: _native.Filter) -> dict[Answer, list[Span]]:
        """Return the threads that give each answer. The focus is left as it was."""
        at: dict[int, list[Span]] = defaultdict(list)
        for *where, pc in scans.scan(
            self._session, lambda part: self._session.engine.scan_pcs(wanted, part)
        ):
            at[int.from_bytes(pc or b"", "little")].append(Span(*where))
        if not at:
            raise gdb.GdbError(
                'No such thread is resident. "info cuda threads" lists those that are.'
            )
        with focus.kept(self._session), setting("may-call-functions", False):
            pcs = list(at)
            for index, _ in scans.pieces(len(pcs), 1, "code addresses"):
                self._ask_at(pcs[index], at[pcs[index]])
            self._run_probes(wanted, at)
            self._ask_one_by_one()
        if self._complaint and not any(answer.is_value for answer in self._answers):
            raise gdb.GdbError(self._complaint)
        return self._answers

    def _ask_at(self, pc: int, spans: list[Span]) -> None:
        """Settle the threads at one PC, or make their probe, by looking at the first of them."""
        visit(self._session, spans[0], spans[0].first)
        answer = self._evaluate()
        if answer == OUT_OF_SCOPE:
            (self._left_to_gdb if self._caller else self._answers[answer]).extend(spans)
            return
        with contextlib.suppress(bytecode.Unsupported, RuntimeError):
            probe = self._compile(pc)
            only, probes = (
                _only(self._session, spans[0], spans[0].first),
                {pc: (probe.code, probe.size)},
            )
            everywhere = 0, self._session.engine.warp_count()
            data = self._session.engine.scan_values(only, everywhere, probes)[0][-1]
            if not answer.is_value or (
                data is not None and probe.interpret(data) in (answer, None)
            ):
                self._probes[pc] = probe
                self._complaint = ""
                return
        self._left_to_gdb += spans

    def _compile(self, pc: int) -> _Probe:
        tree, compiler = expression.parse(self._text), Compiler(pc)
        shown, innermost = gdb.selected_frame().block(), gdb.block_for_pc(pc)
        if innermost is None or _function_at(shown) != _function_at(innermost):
            raise bytecode.Unsupported("gdb shows the caller at the start of an inlined call")
        size, kind = 0, compiler.object_type(tree)
        interpret: Callable[[bytes], Answer | None]
        if self._as_truth:
            code, interpret = (
                compiler.truth(tree),
                lambda data: {0: FALSE, 1: TRUE}.get(_word(data)),
            )
        elif kind is not None and not _is_plain_integer(kind):
            target = kind.strip_typedefs()
            target = target.target() if target.code in scalars.REFERENCES else kind
            code, size = compiler.address(tree), target.sizeof
            if not 0 < size <= _LARGEST_OBJECT:
                raise bytecode.Unsupported("too large")
            interpret = lambda data: _show(gdb.Value(data, target))  # noqa: E731
        else:
            code, real_size = compiler.value(tree)
            interpret = self._scalar_reader(real_size, kind)
        certain = compiler.optimized_out and not re.search(r"&&|\|\|", self._text)
        failure = _OPTIMIZED_OUT if certain else _UNAVAILABLE
        return _Probe(bytecode.assemble(code), size, interpret, failure)

    def _scalar_reader(
        self, real_size: int, kind: gdb.Type | None
    ) -> Callable[[bytes], Answer | None]:
        if kind is None:
            with contextlib.suppress(gdb.error):
                kind = gdb.parse_and_eval(self._text).type
        if kind is None and real_size >= 4:  # gdb has no arithmetic on small floats.
            kind = gdb.parse_and_eval("0.0f" if real_size == 4 else "0.0").type

        def interpret(data: bytes) -> Answer | None:
            if kind is None or _word(data) == ASK_GDB:
                return None
            if real_size:
                return _show(gdb.Value(struct.unpack("<d", data)[0]).cast(kind))
            return _show(gdb.Value(data, kind)) if kind.sizeof <= len(data) else None

        return interpret

    def _run_probes(self, wanted: _native.Filter, at: dict[int, list[Span]]) -> None:
        """One scan serves every PC. Its runs are cut where the PC, and so the type, changes."""
        pieces: dict[tuple[int, int, int], list[tuple[int, int, int]]] = defaultdict(list)
        for pc in self._probes:
            for span in at[pc]:
                pieces[span[:3]].append((span.first, span.last, pc))
        probes = {pc: (probe.code, probe.size) for pc, probe in self._probes.items()}
        known: dict[tuple[int, bytes | None], Answer | None] = {}
        rows = scans.scan(
            self._session, lambda part: self._session.engine.scan_values(wanted, part, probes)
        )
        for device, grid, block, first, last, data in rows if probes else ():
            for low, high, pc in pieces[device, grid, block]:
                if high < first or low > last:
                    continue
                if (pc, data) not in known:
                    probe = self._probes[pc]
                    known[pc, data] = probe.failure if data is None else probe.interpret(data)
                answer = known[pc, data]
                spans = self._left_to_gdb if answer is None else self._answers[answer]
                spans.append(Span(device, grid, block, max(first, low), min(last, high)))

    def _ask_one_by_one(self) -> None:
        threads = [(s, n) for s in self._left_to_gdb for n in range(s.first, s.last + 1)]
        for index, _ in scans.pieces(len(threads), 1, "threads"):
            span, thread = threads[index]
            visit(self._session, span, thread)
            answer = self._evaluate()
            if answer == OUT_OF_SCOPE and self._caller:
                for frame in [it for it in frames() if it.name() == self._caller][:1]:
                    frame.select()
                    answer = self._evaluate()
            self._answers[answer].append(span._replace(first=thread, last=thread))

    def _evaluate(self) -> Answer:
        try:
            value = scalars.referent(gdb.parse_and_eval(self._text))
            value.fetch_lazy()
            if not self._as_truth:
                return _show(value)
            if scalars.plain(value.type).code == gdb.TYPE_CODE_PTR:
                return TRUE if int(value) else FALSE
            return TRUE if scalars.real(value) else FALSE
        except gdb.error as error:
            for pattern, reason in _FAILURES:
                if re.search(pattern, str(error)):
                    return Answer(reason, False)
            if "syntax error" in str(error):
                raise
            self._complaint = str(error)
            return Answer(str(error).rstrip("."), False)


def _word(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _function_at(block: gdb.Block | None) -> tuple[int, int, str] | None:
    block = enclosing_function(block)
    return None if block is None else (block.start, block.end, str(block.function))


def _is_plain_integer(kind: gdb.Type) -> bool:
    """These are fetched by gdb's code, because they may be bit fields or constants."""
    return kind.strip_typedefs().code in scalars.INTEGERS


def _show(value: gdb.Value) -> Answer:
    kind = scalars.plain(value.type)
    if kind.code not in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_ARRAY) and value.is_optimized_out:
        return _OPTIMIZED_OUT
    if kind.code == gdb.TYPE_CODE_PTR:  # What it points to can differ between threads.
        return Answer(hex(int(value)))
    text = value.format_string(pretty_structs=False, pretty_arrays=False)
    return {"<unavailable>": _UNAVAILABLE, "<optimized out>": _OPTIMIZED_OUT}.get(
        text, Answer(text)
    )
