"""The SQL that runs a plan inside the caller's query, as named steps."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp

from dbmine.engine.clusters import SETTINGS
from dbmine.features.positions import ROW
from dbmine.features.schema import Column, is_parquet
from dbmine.functions.declaration import Feed, Plan
from dbmine.syntax import Node, array, call, cast, column, identifier, literal, sql, struct

BLOCK_ROWS = 16384

# The open connections let the job sweep up after those that have closed.
_JOB = """
SELECT dbmine_open(
    $call, dbmine_database(), current_connection_id(), current_query_id(), current_setting('threads'),
    {
        'limit': TRY(parse_formatted_bytes(current_setting('memory_limit'))),
        'used': (SELECT CAST(sum(memory_usage_bytes) AS UBIGINT) FROM duckdb_memory()),
        'directory': current_setting('temp_directory'),
        'most_spilled': TRY(parse_formatted_bytes(current_setting('max_temp_directory_size'))),
        'is_encrypted': current_setting('temp_file_encryption')
    },
    (SELECT list(DISTINCT connection_id) FROM duckdb_live_query_metrics())
) AS handle
"""
_ROW_NUMBER = "row_number() OVER () - 1 AS __dbmine_row"
_NUMBERED = f"SELECT * REPLACE ({_ROW_NUMBER}) FROM $source"
ON_WORKERS = "dbmine_on_dask_workers"
"""The step's name is what EXPLAIN shows."""
_FILES = "SELECT $fields AS __dbmine_fields FROM glob($pattern)"
_BYTES_FOR_A_ROW = """
SELECT coalesce(TRY(parse_formatted_bytes(current_setting('memory_limit'))), 1e12) / (count(*) + 1) AS bytes
FROM $source
"""
_ROOMY, _CRAMPED = 512, 40
_FEEDING = """CASE WHEN dbmine_feed((SELECT handle + $slot FROM __dbmine_job), $fields)
THEN error(dbmine_failure((SELECT handle FROM __dbmine_job))) ELSE $then END"""
_FED = "(SELECT count($feeding) FROM ($rows))"

# The fit runs on its own thread while DuckDB waits in short turns, so an interrupt is noticed between two.
_WAIT = """
SELECT dbmine_start((SELECT handle FROM __dbmine_job), $fed) AS fit
UNION ALL
SELECT dbmine_wait(fit.handle) FROM __dbmine_wait WHERE NOT fit.done
"""
_FITTED = """
SELECT CASE WHEN fit.error IS NULL THEN fit.handle ELSE error(fit.error) END AS handle, fit.size, fit.reads
FROM __dbmine_wait WHERE fit.done
"""

# A result's own rows are read a block at a time, since each call has a price and takes the GIL. DISTINCT changes
# no row, but lets threads share the blocks. Each is padded to a batch of its own, or one call would get them all.
_BLOCKS = """
SELECT handle, first, unnest(range(2048)) AS padding
FROM (SELECT DISTINCT handle, unnest(range(0, size, $block)) AS first FROM __dbmine_fitted)
"""
_OWN_ROWS = "(SELECT unnest(CASE WHEN padding = 0 THEN $read END) AS __dbmine_result FROM __dbmine_blocks)"
_WITH_READS = "(SELECT *, (SELECT reads FROM __dbmine_fitted) AS __dbmine_reads FROM $source)"
_HANDLE = "(SELECT handle FROM __dbmine_fitted)"
_RESULT = "SELECT * FROM $read WHERE CASE WHEN $result.error IS NULL THEN true ELSE error($result.error) END"


def step(name: str, body: Node, *, materialized: bool | None = None) -> exp.CTE:
    return exp.CTE(this=body, alias=exp.TableAlias(this=identifier(name)), materialized=materialized)


def with_steps(body: Node, steps: list[exp.CTE], *, recursive: bool = False) -> Node:
    body.set("with_", exp.With(expressions=steps, recursive=recursive))
    return body


class Source(NamedTuple):
    """The CTE that stands for a table argument."""

    name: str
    columns: tuple[Column, ...]
    hidden: tuple[str, ...]
    is_stored: bool
    """A stored table reads the same twice in one statement, and has row ids. It need not be copied or numbered."""
    is_countable: bool

    @classmethod
    def of(cls, name: str, table: str, columns: tuple[Column, ...]) -> "Source":
        *own, stand_in, row = columns
        is_stored = row.type == "BIGINT" and stand_in.name == "rowid"
        return cls(name, tuple(own), (stand_in.name, row.name), is_stored, is_stored or is_parquet(table))


def source_step(name: str, table: Node) -> exp.CTE:
    # A stored table's hidden rowid wins over the alias. Anything else gets the alias, whose type gives it away.
    body = sql("SELECT *, CAST(NULL AS BOOLEAN) AS rowid, rowid AS __dbmine_row FROM $table", table=table)
    return step(name, body, materialized=False)


def build(plan: Plan, call_text: str, described: Mapping[str, Source], prefix: str, files: str | None) -> Node:
    """With `files`, a pattern, workers read the first feed's table, and only its files' names are fed."""
    steps = [step("__dbmine_job", sql(_JOB, call=literal(call_text)), materialized=True)]
    feeds, sources = dict(plan.feeds), {table: source.name for table, source in described.items()}
    hidden, fed_early = described[plan.extends].hidden if plan.extends else (), None
    if plan.extends and plan.merged:
        merged = selecting(feeds[plan.extends], sources[plan.extends])
        kept: Node = merged.select(
            *(value.as_(identifier(name)) for name, value in plan.merged.items()), sql(_ROW_NUMBER)
        )
        steps.append(step("__dbmine_kept", kept, materialized=True))
        fields = {
            name: sql("struct_extract(__dbmine_fields, $name)", name=literal(name))
            for name in feeds[plan.extends].fields
        }
        feeds[plan.extends] = Feed({**fields, ROW: column("__dbmine_row")})
        sources[plan.extends], hidden = "__dbmine_kept", ("__dbmine_fields", "__dbmine_row")
    elif plan.extends and sources[plan.extends] in map(sources.get, feeds):
        twice = described[plan.extends]
        if plan.scored is None:
            feeds[plan.extends] = Feed({**feeds[plan.extends].fields, ROW: column("__dbmine_row")})
        if not twice.is_stored:
            kept = sql(_NUMBERED if plan.scored is None else "SELECT * FROM $source", source=identifier(twice.name))
            if plan.scored is None:  # Fed as it is copied, so that a table which is too large is refused early.
                slot, fed_early = list(feeds).index(plan.extends), plan.extends
                feeding = sql(
                    _FEEDING, slot=literal(slot), fields=struct(feeds[plan.extends].fields), then=column("__dbmine_row")
                )
                kept = sql("SELECT * REPLACE ($feeding AS __dbmine_row) FROM ($kept)", kept=kept, feeding=feeding)
            steps.append(step("__dbmine_kept", kept, materialized=True))
            sources = {table: "__dbmine_kept" if name == twice.name else name for table, name in sources.items()}
    fed = []
    for slot, (table, feed) in enumerate(feeds.items()):
        if table == fed_early:
            fed.append(sql("(SELECT max(__dbmine_row) FROM __dbmine_kept)"))
            continue
        selections = [selecting(feed, sources.get(table))]
        if files and not slot:
            steps.append(step(ON_WORKERS, _listing(files), materialized=True))
            selections = [exp.select("*").from_(ON_WORKERS)]
        elif (feed.if_small or feed.if_large) and described[table].is_countable:
            steps.append(
                step("__dbmine_room", sql(_BYTES_FOR_A_ROW, source=identifier(sources[table])), materialized=True)
            )
            selections = _by_size(feed, sources[table])
        feeding = sql(_FEEDING, slot=literal(slot), fields=column("__dbmine_fields"), then=exp.null())
        fed += [sql(_FED, rows=rows, feeding=feeding) for rows in selections]
    steps.append(step("__dbmine_wait", sql(_WAIT, fed=array(fed))))
    steps.append(step("__dbmine_fitted", sql(_FITTED), materialized=True))

    reader = f"dbmine_read_{plan.shape.name}"
    result = column("__dbmine_result")
    if plan.extends:
        rows = column("__dbmine_row") if plan.scored is None else struct(plan.scored or {"all": literal(True)})
        reading = call(reader, sql(_HANDLE), rows)
        if plan.scored == {}:
            steps.append(step("__dbmine_shared", exp.select(reading), materialized=True))
            reading = sql("(SELECT * FROM __dbmine_shared)")
        source: Node = identifier(sources[plan.extends])
        if any(each.name == "__dbmine_reads" for each in rows.find_all(exp.Column)):
            source, hidden = sql(_WITH_READS, source=source), (*hidden, "__dbmine_reads")
        read = sql("(SELECT *, $read AS __dbmine_result FROM $source)", read=reading, source=source)
        own: list[Node] = [exp.Star(except_=[result.copy(), *map(column, hidden)])]
        if plan.replaced:  # DuckDB would copy a star's whole REPLACE list for each column.
            own = [
                _over(result, plan.replaced[each.name]).as_(identifier(each.name))
                if each.name in plan.replaced
                else each.sql
                for each in described[plan.extends].columns
            ]
    else:
        steps.append(step("__dbmine_blocks", sql(_BLOCKS, block=literal(BLOCK_ROWS))))
        read = sql(_OWN_ROWS, read=call(reader, column("handle"), column("first")))
        own = []

    columns = {**plan.keys, **{prefix + name: value for name, value in plan.columns.items()}}
    body = sql(_RESULT, read=read, result=result)
    body.set("expressions", own + [_over(result, value).as_(identifier(name)) for name, value in columns.items()])
    return with_steps(body, steps, recursive=True)


def _listing(pattern: str) -> Node:
    settings = {name: cast(call("current_setting", literal(name)), "VARCHAR") for name in SETTINGS}
    return sql(_FILES, fields=struct({"file": column("file"), **settings}), pattern=literal(pattern))


def _by_size(feed: Feed, source: str) -> list[exp.Select]:
    """The size is known only when the query runs. Then all but one of these have no rows."""
    edges = [0, _CRAMPED if feed.if_large else 0, _ROOMY if feed.if_small else 2**63 - 1, 2**63 - 1]
    template = "(SELECT bytes >= $low AND bytes < $high FROM __dbmine_room)"
    return [
        selecting(own, source).where(sql(template, low=literal(low), high=literal(high)))
        for own, (low, high) in zip((feed.if_large, feed, feed.if_small), pairwise(edges), strict=True)
        if own
    ]


def selecting(feed: Feed, source: str | None) -> exp.Select:
    fields = struct(feed.fields).as_("__dbmine_fields")
    rows = exp.select(fields)
    return rows.from_(source).where(*feed.where).group_by(*feed.group_by) if source else rows


def _over(result: Node, value: Node) -> Node:
    """A plan's `result` and `job`, under names that no user's column has. Those are quoted."""
    meanings = {"result": result, "job": sql(_HANDLE)}
    return value.transform(
        lambda node: meanings[node.name].copy() if isinstance(node, exp.Column) and not node.this.quoted else node
    )
