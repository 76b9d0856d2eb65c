"""The arguments of `dbmine report`."""

import argparse
import math
import re
from contextlib import suppress
from pathlib import Path


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise argparse.ArgumentTypeError(f"must be a number such as 0.5, but is {text!r}")


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="dbmine report", description="Mine a table, and write what was found as one page that works offline."
    )
    kinds = main.add_subparsers(dest="kind", required=True)

    def add_kind(name: str, description: str) -> argparse.ArgumentParser:
        kind = kinds.add_parser(name, help=description, description=description.capitalize() + ".", allow_abbrev=False)
        kind.add_argument("source", metavar="SOURCE", help="a file that DuckDB reads, or with --database a table")
        kind.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the HTML page to write")
        kind.add_argument("--database", metavar="FILE", help="a DuckDB file, which is only read")
        kind.add_argument("--title", help="the page's heading")
        kind.add_argument("--features", type=_names, metavar="A,B", help="the columns to use")
        kind.add_argument("--exclude", type=_names, metavar="A,B", help="columns to leave out")
        kind.add_argument("--text-columns", type=_names, metavar="A,B", help="really text, though like numbers or NA")
        return kind

    rules = add_kind("rules", "which items go together")
    rules.add_argument("--minsup", type=_number, metavar="SHARE", help="the least support; by default it is chosen")
    rules.add_argument("--minconf", type=_number, metavar="SHARE", help="the least confidence; by default it is chosen")
    rules.add_argument("--min-lift", type=_number, metavar="LIFT", help="the least lift")
    rules.add_argument("--max-len", type=int, metavar="N", help="the most items in a rule")
    rules.add_argument("--consequent", action="append", metavar="ITEM", help="only rules that lead to it; may repeat")
    rules.add_argument("--tid", type=_names, metavar="A,B", help="the columns that say which basket a row is in")
    rules.add_argument("--item", metavar="COLUMN", help="the column of items, or of lists of them")
    rules.add_argument("--attributes", action="store_true", help="each row is a basket of its columns' values")
    rules.add_argument("--lines", metavar="SEPARATOR", help="SOURCE is a text file with a basket on each line")

    clusters = add_kind("clusters", "which groups the rows fall into")
    clusters.add_argument("-k", "--k", type=int, metavar="N", help="the number of clusters; by default it is chosen")
    clusters.add_argument("--scale", choices=("zscore", "minmax", "robust", "none"), help="by default zscore")
    clusters.add_argument("--missing", choices=("skip", "impute", "error"), help="for rows that lack a value")
    clusters.add_argument("--label", metavar="COLUMN", help="the column that names the rows")

    tree = add_kind("tree", "what predicts a column")
    tree.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    tree.add_argument("--key", type=_names, metavar="A,B", help="rows that share these are held out together")
    tree.add_argument("--algorithm", choices=("c45", "id3", "cart"), help="by default c45")
    tree.add_argument("--max-depth", type=int, metavar="N", help="the most tests on a path")
    tree.add_argument("--min-leaf", type=int, metavar="N", help="a split needs two branches with this many rows")

    for kind in (clusters, tree):
        kind.add_argument("--seed", type=int, metavar="N", help="decides the random choices")
    return main


def with_flags(message: str, given: argparse.Namespace) -> str:
    """A SQL function's advice, such as `missing := 'skip'`, as the command's options."""

    def flag(found: re.Match[str]) -> str:
        value = found[2].strip().replace("[...]", "A,B").strip("[]").replace("', '", ",").strip("'")
        return f"--{found[1].replace('_', '-')} {value}".rstrip() if found[1] in given else found[0]

    return re.sub(r"(\w+) :=((?: \[[^\]]*\]| '[^']*')?)", flag, message)
