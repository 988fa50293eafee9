"""Other systems' names stay in their translators, and in the few places that docs/architecture.md lists."""

import ast
import re
from pathlib import Path

import hanse

SOURCE = Path(hanse.__file__).parent
FOREIGN = re.compile("kuscia|volcano|kueue|kubeflow|flyte", re.IGNORECASE)
EDGES = ("dialects/", "integrations/", "api/", "cli/", "home/", "agent/datamesh/")
INNERMOST = ("model/", "core/", "store/", "net/", "tables/", "simulator/", "hub/")


def own_words(tree):
    """Its names and strings. What it imports from an edge is the edge's, and a docstring may say whom it follows."""
    nodes = list(ast.walk(tree))
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)}
    for node in nodes:
        if not isinstance(node, ast.ImportFrom | ast.alias) and node not in docstrings:
            words = (value for _, value in ast.iter_fields(node) if isinstance(value, str | bytes))
            yield from ((node.lineno, str(word)) for word in words if word not in imported)


def test_no_other_systems_name_is_spelt_behind_the_edge():
    found = [
        f"{path}:{line}: {word}"
        for file in SOURCE.rglob("*.py")
        if not (path := file.relative_to(SOURCE).as_posix()).startswith(EDGES)
        if FOREIGN.search(text := file.read_text())
        for line, word in own_words(ast.parse(text))
        if FOREIGN.search(word)
    ]
    assert found == []


def test_what_decides_and_stores_imports_no_particular_dialect():
    found = [
        f"{path}: {module}"
        for file in SOURCE.rglob("*.py")
        if (path := file.relative_to(SOURCE).as_posix()).startswith(INNERMOST)
        for module in re.findall(r"hanse\.dialects\.\w+", file.read_text())
        if FOREIGN.search(module)
    ]
    assert found == []
