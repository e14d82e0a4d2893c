import ast
from graphlib import TopologicalSorter

from helpers import REPOSITORY

CORE = REPOSITORY / "alkit"


def imported(path):
    """The parts of alkit that a file imports anywhere, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name.split(".")[1] for name in names if name.startswith("alkit.")}


def core_graph():
    graph = {}
    for path in CORE.rglob("*.py"):
        part = path.relative_to(CORE).parts[0].removesuffix(".py")
        graph.setdefault(part, set()).update(imported(path) - {part})
    return graph


def test_the_core_imports_no_plugin():
    graph = core_graph()
    assert "learners" in graph["loop"]
    # This also rules out `from alkit import Round`, which would hide a dependency from the next test.
    assert set().union(*graph.values()) <= graph.keys() - {"strategies", "datamodules"}


def test_the_core_has_no_import_cycle():
    order = list(TopologicalSorter(core_graph()).static_order())
    assert order.index("data") < order.index("training") < order.index("loop") < order.index("cli")


def test_built_in_plugins_stay_out_of_the_loop():
    for path in [*(REPOSITORY / "strategies").rglob("*.py"), *(REPOSITORY / "datamodules").rglob("*.py")]:
        assert not imported(path) & {"loop", "labeling", "cli", "learners"}, path
        private = [
            node.attr
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.Attribute)
        ]
        assert not {"workshop", "_workshop", "_rows"} & set(private), path
