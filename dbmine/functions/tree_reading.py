"""Reading a stored tree: `tree_rules`, `tree_importance`, `tree_text` and `tree_sql`."""

from collections.abc import Iterator

import sqlglot

from dbmine.errors import MiningError, show, show_all
from dbmine.functions.declaration import Arguments, ModelFunction, Plan, Shape, TableFunction, result_field
from dbmine.functions.models import MODELS, StoredModels
from dbmine.functions.trees import stored_class_type
from dbmine.syntax import cast, render

_RULES = Shape(
    "tree_rules",
    {
        "group": "VARCHAR[]",
        "leaf": "INTEGER",
        "condition": "VARCHAR",
        "prediction": "VARCHAR",
        **dict.fromkeys(("covered", "errors", "confidence"), "DOUBLE"),
    },
)
_IMPORTANCE = Shape("importance", {"group": "VARCHAR[]", "feature": "VARCHAR", "importance": "DOUBLE"})
_OTHER_NAMES = {"postgresql": "postgres", "sqlserver": "tsql", "mssql": "tsql"}


def _rules(model: str) -> Iterator[tuple]:
    from dbmine.trees.model import Tree
    from dbmine.trees.predicates import Predicates, leaves

    tree = Tree.from_text(model)
    tests = Predicates(tree.features, "duckdb", is_strict=False)
    for leaf, (node, is_reached, path) in enumerate(leaves(tree), 1):
        label, total = tree.commonest(node), tree.counts[node].sum()
        right = tree.counts[node, label]
        yield (
            leaf,
            render(tests.all_of(path)),
            tree.classes[label],
            total * is_reached,
            (total - right) * is_reached,
            right / total,
        )


def _plan_rules(arguments: Arguments) -> Plan:
    prediction = cast(result_field("prediction"), stored_class_type(arguments["models"]))
    return StoredModels(arguments["models"]).report(_RULES, _rules, prediction=prediction)


def _importances(model: str) -> list[tuple]:
    from dbmine.trees.model import Tree

    tree = Tree.from_text(model)
    return sorted(
        zip((each.name for each in tree.features), tree.importances(), strict=True), key=lambda pair: -pair[1]
    )


def _text(model: str) -> str:
    from dbmine.trees.model import Tree
    from dbmine.trees.text import tree_text

    return tree_text(Tree.from_text(model))


def _sql(model: str, dialect: str) -> str:
    from dbmine.trees.export import tree_sql
    from dbmine.trees.model import Tree

    name, known = (
        _OTHER_NAMES.get(dialect.lower(), dialect.lower()),
        sorted(each.value for each in sqlglot.Dialects if each.value),
    )
    if name not in known:
        raise MiningError(f"dialect is {show(dialect)}, but must be one of {show_all(known, 99)}.")
    return tree_sql(Tree.from_text(model), name)


TREE_RULES = TableFunction(
    name="tree_rules",
    description="Each leaf of stored trees, as a SQL condition.",
    returns="`group_key` (if the models have one), `leaf`, `condition`, `prediction`, `covered`, `errors`, "
    "`confidence`",
    example="WITH churn AS (FROM tree_fit('history', 'churned')) FROM tree_rules('churn') ORDER BY leaf",
    parameters=(MODELS,),
    shapes=(_RULES,),
    plan=_plan_rules,
)

TREE_IMPORTANCE = TableFunction(
    name="tree_importance",
    description="Each feature's share of the impurity that a tree's splits remove.",
    returns="`group_key` (if the models have one), `feature`, `importance`",
    example="WITH churn AS (FROM tree_fit('history', 'churned')) FROM tree_importance('churn') ORDER BY "
    "importance DESC, feature",
    parameters=(MODELS,),
    shapes=(_IMPORTANCE,),
    plan=lambda arguments: StoredModels(arguments["models"]).report(_IMPORTANCE, _importances),
)

TREE_TEXT = ModelFunction(
    name="tree_text",
    description="A stored tree as J48 prints it.",
    returns="VARCHAR",
    example="SELECT tree_text(model) FROM tree_fit('history', 'churned')",
    describe=_text,
)

TREE_SQL = ModelFunction(
    name="tree_sql",
    description="A SQL expression that predicts as a stored tree does, and needs no dbmine.",
    returns="VARCHAR",
    example="SELECT tree_sql(model, dialect := 'postgres') FROM tree_fit('history', 'churned')",
    describe=_sql,
    options={"dialect": "duckdb"},
)
