"""The manual's examples run, and its reference is current."""

import re
import runpy
from pathlib import Path

import pytest

from dbmine.cli.demo import create_shop
from tests.helpers import records, rows, run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")], ids=lambda page: page.name)
def test_sql_examples_give_rows(con, page):
    create_shop(con)
    for statement in con.extract_statements("\n".join(blocks(page, "sql"))):
        assert rows(con, statement), statement.query


@pytest.mark.parametrize("recipe", sorted((ROOT / "sql" / "recipes").glob("*.sql")), ids=lambda path: path.name)
def test_recipes_give_rows_and_can_run_again(con, recipe):
    create_shop(con)
    text = recipe.read_text(encoding="utf-8")
    first = rows(con, text)
    assert first and rows(con, text) == first


@pytest.mark.parametrize("page", ["README.md", "docs/using.md"])
def test_python_examples_run(page):
    assert "kmeans" in run_python("\n".join(blocks(ROOT / page, "python")))


def test_the_example_that_spills_runs():
    assert "3000000" in run_python("\n".join(blocks(ROOT / "docs" / "scaling.md", "python")))


def test_the_function_that_the_manual_adds_works():
    (declaration,) = blocks(ROOT / "docs" / "architecture.md", "python")
    listing = """
import dbmine
from dbmine.functions import catalog
catalog.PLANNED["spread"] = SPREAD
print(dbmine.connect().execute("WITH t AS (FROM range(3, 10)) FROM spread(t, 'range')").fetchall())
"""
    assert run_python(declaration + listing) == "[(6.0,)]"


def test_listed_examples_run_on_a_plain_connection(con):
    create_shop(con)
    for function in records(con, "FROM dbmine_functions()"):
        assert function["signature"].startswith(function["name"] + "(")
        assert function["name"] in function["example"] and rows(con.raw, function["example"])


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == written, "run docs/write_reference.py"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
