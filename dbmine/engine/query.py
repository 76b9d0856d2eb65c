"""The SQL that runs a plan inside the caller's query, as named steps."""

from collections.abc import Mapping

from sqlglot import exp

from dbmine.functions.declaration import ROW, Feed, Plan
from dbmine.syntax import Node, array, call, column, identifier, literal, sql, struct

BLOCK_ROWS = 16384

# The open connections let the job sweep up after those that have closed.
_JOB = """
SELECT dbmine_open(
    $call, dbmine_database(), current_connection_id(), current_query_id(), current_setting('threads'),
    (SELECT list(DISTINCT connection_id) FROM duckdb_live_query_metrics())
) AS handle
"""
_NUMBERED = "SELECT row_number() OVER () - 1 AS __dbmine_row, * FROM $source"
_FEED = "(SELECT count(dbmine_feed((SELECT handle + $slot FROM __dbmine_job), __dbmine_fields)) FROM ($rows))"

# The fit runs on its own thread while DuckDB waits in short turns, so an interrupt is noticed between two.
_WAIT = """
SELECT dbmine_start((SELECT handle FROM __dbmine_job), $fed) AS fit
UNION ALL
SELECT dbmine_wait(fit.handle) FROM __dbmine_wait WHERE NOT fit.done
"""
_FITTED = """
SELECT CASE WHEN fit.error IS NULL THEN fit.handle ELSE error(fit.error) END AS handle, fit.size AS size
FROM __dbmine_wait WHERE fit.done
"""

# A result's own rows are read a block at a time, since each call has a price and takes the GIL. DISTINCT changes
# no row, but lets threads share the blocks. Each is padded to a batch of its own, or one call would get them all.
_BLOCKS = """
SELECT handle, first, unnest(range(2048)) AS padding
FROM (SELECT DISTINCT handle, unnest(range(0, size, $block)) AS first FROM __dbmine_fitted)
"""
_OWN_ROWS = "(SELECT unnest(CASE WHEN padding = 0 THEN $read END) AS __dbmine_result FROM __dbmine_blocks)"
_RESULT = "SELECT * FROM $read WHERE CASE WHEN $result.error IS NULL THEN true ELSE error($result.error) END"


def step(name: str, body: Node, *, materialized: bool | None = None) -> exp.CTE:
    return exp.CTE(this=body, alias=exp.TableAlias(this=identifier(name)), materialized=materialized)


def with_steps(body: Node, steps: list[exp.CTE], *, recursive: bool = False) -> Node:
    body.set("with_", exp.With(expressions=steps, recursive=recursive))
    return body


def build(plan: Plan, call_text: str, sources: Mapping[str, str], prefix: str) -> Node:
    """`sources` names the CTE of each table parameter."""
    steps = [step("__dbmine_job", sql(_JOB, call=literal(call_text)), materialized=True)]
    feeds = dict(plan.feeds)
    numbered = plan.extends is not None and plan.scored is None
    if plan.extends and sources[plan.extends] in (sources[table] for table in feeds):
        twice = sources[plan.extends]
        kept = sql(_NUMBERED if numbered else "SELECT * FROM $source", source=identifier(twice))
        steps.append(step("__dbmine_kept", kept, materialized=True))
        sources = {table: "__dbmine_kept" if source == twice else source for table, source in sources.items()}
        if numbered:
            feeds[plan.extends] = Feed({**feeds[plan.extends].fields, ROW: column("__dbmine_row")})
    fed = [_feeding(feed, sources[table], slot) for slot, (table, feed) in enumerate(feeds.items())]
    steps.append(step("__dbmine_wait", sql(_WAIT, fed=array(fed))))
    steps.append(step("__dbmine_fitted", sql(_FITTED), materialized=True))

    reader = f"dbmine_read_{plan.shape.name}"
    result = column("__dbmine_result")
    if plan.extends:
        handle = sql("(SELECT handle FROM __dbmine_fitted)")
        rows = column("__dbmine_row") if plan.scored is None else struct(plan.scored)
        source = identifier(sources[plan.extends])
        read = sql("(SELECT *, $read AS __dbmine_result FROM $source)", read=call(reader, handle, rows), source=source)
        hidden = [result, rows] if numbered else [result]
        own: list[Node] = [exp.Star(except_=[name.copy() for name in hidden])]
    else:
        steps.append(step("__dbmine_blocks", sql(_BLOCKS, block=literal(BLOCK_ROWS))))
        read = sql(_OWN_ROWS, read=call(reader, column("handle"), column("first")))
        own = []

    columns = {**plan.keys, **{prefix + name: value for name, value in plan.columns.items()}}
    body = sql(_RESULT, read=read, result=result)
    body.set("expressions", own + [_over(result, value).as_(identifier(name)) for name, value in columns.items()])
    return with_steps(body, steps, recursive=True)


def _feeding(feed: Feed, source: str, slot: int) -> Node:
    rows = exp.select(struct(feed.fields).as_("__dbmine_fields")).from_(source).where(*feed.where).group_by(*feed.group_by)
    return sql(_FEED, slot=literal(slot), rows=rows)


def _over(result: Node, value: Node) -> Node:
    """A plan's `result` under a name that no user's column has."""
    return value.transform(lambda node: result.copy() if isinstance(node, exp.Column) and node.name == "result" else node)
