"""Imports point one way: down the table in docs/architecture.md, and never in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "dbmine"
FILES = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}


def layers():
    """Each folder or file that the table names, and its row."""
    section = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("## Layout")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(.*?)`", cell)}


LAYERS = layers()


def part_of(file):
    """A file that the table names stands apart from its folder."""
    return file if file in LAYERS else file.split("/")[0] + "/"


def file_of(module):
    stem = "/".join(module.split(".")[1:])
    return next((file for file in (f"{stem}.py", f"{stem}/__init__.py".lstrip("/")) if file in FILES), None)


def is_for_types(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def imports(file, for_types=True):
    """The package's files that this one imports, inside functions too."""
    tree = ast.parse(FILES[file].read_text(encoding="utf-8"))
    if not for_types:
        tree.body = [each for each in tree.body if not is_for_types(each)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (file_of(each.name) for each in node.names if each.name.split(".")[0] == "dbmine")
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            if node.module.split(".")[0] == "dbmine":
                yield from (file_of(f"{node.module}.{each.name}") or file_of(node.module) for each in node.names)


def test_the_table_names_every_part_and_no_other():
    assert {part_of(file) for file in FILES} == set(LAYERS)


def test_imports_point_down_the_table():
    assert not [
        f"{file} imports {other}"
        for file in FILES
        for other in imports(file)
        if part_of(other) != part_of(file) and LAYERS[part_of(other)] <= LAYERS[part_of(file)]
    ]


def test_no_files_import_each_other_in_a_circle():
    TopologicalSorter({file: set(imports(file, for_types=False)) for file in FILES}).prepare()
