"""What sqlglot's own translation from PostgreSQL to DuckDB leaves undone in a catalog query."""

from pg_mimic.arrays import parse_array_literal
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from dbmine.server.catalog.functions import Facts, expansion, function_name
from dbmine.server.catalog.relations import ALWAYS_EMPTY
from dbmine.syntax import Node, call, cast, identifier, literal

_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
_CASTS = {
    **dict.fromkeys(("oid", "int2", "int4", "int8", "xid"), "BIGINT"),
    **dict.fromkeys(("name", "char", "text", "varchar", "regproc", "regnamespace", "regrole"), "VARCHAR"),
    "bool": "BOOLEAN",
}


def for_duckdb(tree: Node, facts: Facts) -> Node:
    tree = normalize_identifiers(tree, dialect="postgres")
    for select in list(tree.find_all(exp.Select)):
        _name_columns(select)
        _empty_if_absent(select)
    # Inner nodes first, so that what replaces a node is made of parts that are ready.
    for node in reversed(list(tree.dfs())):
        changed = _rewritten(node, facts)
        if changed is not node:
            node.replace(changed)
    return tree


def _name_columns(select: exp.Select) -> None:
    """PostgreSQL names a column after its function, or after what it casts."""
    for column in list(select.expressions):
        inner = column
        while isinstance(inner, exp.Cast | exp.Dot | exp.Collate):
            inner = inner.expression if isinstance(inner, exp.Dot) else inner.this
        if isinstance(column, exp.Alias | exp.Column | exp.Star):
            continue
        name = inner.name if isinstance(inner, exp.Column | exp.Identifier) else function_name(inner)
        column.replace(exp.alias_(column.copy(), identifier(name or "?column?")))


def _empty_if_absent(select: exp.Select) -> None:
    """A query of a feature that DuckDB lacks has no rows, whatever it asks of them."""
    joins = [join for join in select.args.get("joins") or () if not join.side]
    sources = [clause.this for clause in (select.args.get("from_"), *joins) if clause]
    absent = any(isinstance(source, exp.Table) and source.name in ALWAYS_EMPTY for source in sources)
    if not absent or select.is_star:
        return
    totals = [column.unalias() for column in select.expressions if isinstance(column.unalias(), exp.AggFunc)]
    has_a_row = totals and not select.args.get("group")
    columns = [
        exp.alias_(literal(0 if isinstance(column.unalias(), exp.Count) else None), identifier(column.output_name))
        for column in select.expressions
    ]
    for clause in list(select.args):
        select.set(clause, None)
    select.set("expressions", columns)
    select.where(literal(bool(has_a_row)), copy=False)


def _rewritten(node: Node, facts: Facts) -> Node:
    if isinstance(node, exp.Dot) and node.this.name in _SYSTEM_SCHEMAS:
        return node.expression
    if isinstance(node, exp.Column) and node.db == "pg_catalog":
        node.set("db", None)
    if isinstance(node, exp.Collate):
        return node.this
    if isinstance(node, exp.Operator):
        return _operation(node)
    if isinstance(node, exp.Like | exp.ILike) and not isinstance(node.parent, exp.Escape):
        return exp.Escape(this=node.copy(), expression=literal("\\"))
    if isinstance(node, exp.Cast):
        return _cast(node, facts)
    if isinstance(node, exp.Bracket) and node.this.name.endswith("indoption"):
        return literal(0)
    if isinstance(node, exp.Table) and not isinstance(node.this, exp.Identifier):
        return _table_function(node)
    if isinstance(node, exp.Func):
        arguments = node.expressions if isinstance(node, exp.Anonymous) else list(node.iter_expressions())
        return expansion(function_name(node), arguments, facts) or node
    return node


def _operation(node: exp.Operator) -> Node:
    """As in `a OPERATOR(pg_catalog.~) b`."""
    symbol = node.text("operator").removeprefix("pg_catalog.")
    if symbol.lstrip("!") not in ("~", "~*"):
        return exp.Paren(this=exp.Operator(this=node.this, operator=symbol, expression=node.expression))
    matches = call("regexp_matches", node.this, node.expression, literal("i" if "*" in symbol else "c"))
    return exp.not_(matches) if "!" in symbol else matches


def _cast(node: exp.Cast, facts: Facts) -> Node:
    target = node.to.sql("postgres").lower().replace('"', "").removeprefix("pg_catalog.")
    element = target.removesuffix("[]")
    if target in ("regclass", "regtype"):
        # Such a value is a number that shows as a name.
        oid = expansion(f"to_{target}", [node.this], facts)
        assert oid
        outer = node.parent
        shown = isinstance(outer, exp.Alias) or (isinstance(outer, exp.Cast) and "oid" not in outer.to.sql().lower())
        return (shown and expansion(f"__{target}_text", [oid], facts)) or oid
    if node.this.name == "indkey" and _CASTS.get(target) == "VARCHAR":
        return call("array_to_string", node.this, literal(" "))
    if element != target and node.this.is_string:
        return cast(literal(parse_array_literal(node.this.name)), f"{_CASTS.get(element, 'VARCHAR')}[]")
    return cast(node.this, _CASTS[element] + target[len(element) :]) if element in _CASTS else node


def _table_function(table: exp.Table) -> Node:
    """In PostgreSQL, the alias of a function in FROM also names its column."""
    alias = table.args.get("alias")
    if isinstance(table.this, exp.Paren):
        return exp.Subquery(this=table.this.unnest(), alias=alias)
    table.set("db", None)
    if alias and not alias.columns:
        alias.set("columns", [alias.this.copy()])
    return table
