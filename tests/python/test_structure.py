"""The plugin keeps its state in one registry. import-linter checks its layers."""

import ast

from harness import ROOT

PLUGIN = ROOT / "plugin/cudaext_gdb"
CHANGERS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "update"}


def module_state(source):
    """Module-level variables, `global`, changed constants, and caches that outlive a call."""
    tree = ast.parse(source)
    names = set()
    for node in tree.body:
        for target in getattr(node, "targets", [getattr(node, "target", None)]):
            names |= {target.id} if isinstance(target, ast.Name) else set()
        if any("cache" in ast.unparse(it) for it in getattr(node, "decorator_list", ())):
            yield node.name
    yield from (it for it in names if it.islower() and not it.startswith("__"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            yield from node.names
        stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, ast.Subscript | ast.Attribute) and (
            stored or getattr(node, "attr", "") in CHANGERS
        ):
            yield from names & {ast.unparse(node.value)}


def test_the_check_finds_each_kind():
    source = "a = 1\nB = {}\nC = []\nD = ()\n@cache\ndef f():\n global e\n B[1] = C.pop()"
    assert set(module_state(source)) == {"a", "B", "C", "e", "f"}


def test_the_registry_is_the_only_module_level_state():
    found = {
        f"{path.relative_to(PLUGIN)}: {name}"
        for path in PLUGIN.rglob("*.py")
        for name in module_state(path.read_text())
    }
    assert found == {"instance.py: registry"}
