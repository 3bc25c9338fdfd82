"""The expression parser and the bytecode assembler."""

import contextlib
import random

import pytest

from cudaext.expr import bytecode
from cudaext.expr.bytecode import Op, Unsupported
from cudaext.expr.expression import Node, beginnings, changes_state, parse

LISTING = """Reg mask: 00
  0  const64 8935141660703064064
  9  ref32
 10  if_goto 16
 13  goto 18
 16  const8 251
 18  end
"""


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a || b && c == 1 | 2", "(a || (b && ((c == 1) | 2)))"),
        ("a - b - c * -d", "((a - b) - (c * (- d)))"),
        ("(unsigned long)*p->q[1].r < 1e-3f", "(((unsigned long) (* p->q[1].r)) < 1e-3f)"),
        ("!$isnan(ns::x) << 0xe", "((! $isnan(ns::x)) << 0xe)"),
    ],
)
def test_precedence_is_that_of_c(text, meaning):
    assert str(parse(text)) == meaning


def test_a_printed_tree_parses_to_itself():
    rng = random.Random(1)

    def tree(depth):
        if depth == 0:
            return rng.choice([Node("name", "x"), Node("integer", "7u"), Node("real", ".5f")])
        kind, words, arity = rng.choice(
            [("binary", "+ - * / < >= && || <<", 2), ("unary", "- ! * &", 1), ("choice", "?", 3),
             ("cast", "float int", 1), ("index", "[", 2), ("test", "$isinf", 1)]
        )  # fmt: skip
        return Node(kind, rng.choice(words.split()), tuple(tree(depth - 1) for _ in range(arity)))

    for _ in range(300):
        made = tree(rng.randrange(4))
        assert parse(str(made)) == made


def test_any_text_is_parsed_or_left_to_gdb():
    rng = random.Random(2)
    words = [*"()[]+-*&!?:.,<='\"x1 ", "->", "$isnan", "float", "1.5", "::"]
    for _ in range(5000):
        with contextlib.suppress(Unsupported):
            tree = parse(" ".join(rng.choices(words, k=rng.randrange(8))))
            assert parse(str(tree)) == tree
    for text in ("", "f(1)", "$x", "1.5L", "(" * 5000, "x y", "sizeof(x)"):
        with pytest.raises(Unsupported):
            parse(text)


def test_side_effects_are_noticed():
    assert all(map(changes_state, ["a=1", "a<<=1", "a[i++]", "--a", "(a|=2)>1"]))
    assert not any(map(changes_state, ["a==1", "a<=1", "a!=1", "a - -1", "c=='='"]))


def test_a_listing_assembles_to_the_same_offsets():
    code = bytecode.parse(LISTING)
    assert bytecode.assemble(code).hex() == "257c000000000000001920001021001222fb27"


def test_filling_a_hole_moves_the_jumps_over_it():
    code = [Op("if_goto", 2), Op("const64", 99), Op("ref32"), Op("pop")]
    filled = bytecode.fill(code, {99: bytecode.ops("dup dup add")})
    assert filled == [Op("if_goto", 3), *bytecode.ops("dup dup add pop")]


@pytest.mark.parametrize("damage", [("ref32", "getv 1"), ("goto 18", "goto 17"), (" 18  end", "")])
def test_a_strange_listing_is_refused(damage):
    with pytest.raises(Unsupported):
        bytecode.parse(LISTING.replace(*damage))


@pytest.mark.parametrize(
    ("text", "parts"),
    [("a && f(b || c) && d", ["a && f(b || c) ", "a "]), ("a && b || c", []), ("(a && b)", []),
     ("a && b ? c : d", []), ("a && b, c", []), ("$n = a && b", []),
     ('a && $_streq(s, ") || &&")', ["a "])],
)  # fmt: skip
def test_beginnings_must_hold_for_the_whole(text, parts):
    assert beginnings(text) == parts
