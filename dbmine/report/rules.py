"""The report on association rules."""

import argparse
from typing import Any, NamedTuple

import pyarrow as pa
from sqlglot import exp

from dbmine import plot
from dbmine.errors import MiningError, show
from dbmine.features.basket_columns import BasketColumns, find_baskets
from dbmine.features.schema import folded
from dbmine.features.selection import Selection
from dbmine.plot.wording import counted, number, percent
from dbmine.report.page import Heading, Page, Plot, Section, Table, listed, name, say, sentences
from dbmine.report.script import Script, all_of, mining
from dbmine.report.source import ROWS, Source
from dbmine.syntax import balanced, literal, sql

Rule = dict[str, Any]
_WANTED, _MOST_LISTED, _MOST_TOLD, _MOST_LINKED, _COMMONEST = 1000, 1000, 5, 12, 10
_CONFIDENCES, _MIN_LIFT, _MAX_LEN = (0.5, 0.25, 0.1), 1.2, 3
# items ** length is at least the number of possible rules of that length, so this is Bonferroni's correction.
_TESTED = """SELECT *, p_value * pow($items, len(antecedent) + len(consequent)) < 0.01 AS beyond_chance
    FROM rule_measures('report_found')"""
_FIGURES = "antecedent, consequent, count, support, confidence, lift, antecedent_count, consequent_count, beyond_chance"
_ORDER = "beyond_chance DESC, lift DESC, confidence DESC, antecedent, consequent"
_OUTDONE = """EXISTS (
    FROM report_pairs AS pair
    WHERE len(long.antecedent) > 1 AND pair.consequent = long.consequent
        AND list_contains(long.antecedent, pair.antecedent[1])
        AND long.confidence - pair.confidence
            <= 3 * sqrt(pair.confidence * (1 - pair.confidence) / long.antecedent_count)
)"""


class Baskets(NamedTuple):
    total: int
    items: int
    commonest: list[dict[str, Any]]
    options: dict[str, Any]
    """Those that tell a function where the baskets are."""

    @property
    def noun(self) -> str:
        return "row" if "features" in self.options and not self.options["tid"] else "basket"


def build(script: Script, given: argparse.Namespace) -> Page:
    source = Source(script, given)
    columns = _basket_columns(source, given)
    baskets = _baskets(script, columns, given)
    _check_consequents(script, columns, baskets, given.consequent or [])
    choices = _mine(script, baskets, given)
    script.create("report_rules", "Which of them chance can't explain", sql(_TESTED, items=literal(baskets.items)))
    totals = script.fetch(
        "How many there are",
        sql("SELECT count(*) AS rules, count(*) FILTER (beyond_chance) AS sure, min(count) AS least FROM report_rules"),
    ).to_pylist()[0]
    strongest = sql(f"SELECT {_FIGURES} FROM report_rules ORDER BY {_ORDER} LIMIT $most", most=literal(_MOST_LISTED))
    script.create("report_strongest", "The strongest", strongest)
    ranked = script.fetch("In order", sql(f"FROM report_strongest ORDER BY {_ORDER}"))
    sure = _worth_telling(script, ranked.to_pylist(), baskets)
    findings = [_told(rule, baskets) for rule in _distinct(sure, _MOST_TOLD, shared=1)]
    if sure:
        widest = (
            f"SELECT {_FIGURES} FROM report_rules WHERE beyond_chance ORDER BY leverage DESC, confidence DESC, rule"
        )
        (rule,) = script.fetch("The one that beats chance by the most baskets", sql(f"{widest} LIMIT 1")).to_pylist()
        findings.append(_told_as_widest(rule, baskets))
    top = baskets.commonest[0]
    findings.append(
        say("The commonest item is {}, in {} of the {}s.", name(top["item"]), percent(top["support"]), baskets.noun)
    )
    sections = _sections(script, ranked, _distinct(sure, _MOST_LINKED), totals["rules"]) if totals["rules"] else []
    method = [
        _rows_used(script, source, columns, baskets),
        *choices,
        *([f"The rarest rule is in {counted(totals['least'], baskets.noun)}."] if totals["rules"] else []),
        "A rule is beyond chance if Fisher's exact test gives it a p-value below 0.01, after allowing for every rule "
        "of its length that these items could make. That shows a link, but not that one item causes another.",
    ]
    roles = dict.fromkeys(columns.tid, "The basket") | (
        dict.fromkeys(columns.items.columns, "Items, as column=value")
        if isinstance(columns.items, Selection)
        else {columns.items: "The items"}
    )
    sections.append(Section("Commonest items", [_item_table(baskets)]))
    return Page(
        "Association rules", _verdict(totals, baskets, given), findings, sections, method, source.column_table(roles)
    )


def _basket_columns(source: Source, given: argparse.Namespace) -> BasketColumns:
    exclude = given.exclude or ([] if given.attributes else None)
    try:
        return find_baskets(source.schema, source.arguments(exclude=exclude))
    except MiningError as error:
        if not str(error).startswith("can't tell"):
            raise
        raise MiningError(
            f"can't tell which column is the basket and which the item. {source.schema.listing()} Name them with "
            "--tid and --item. Or give --attributes if each row is a basket of its columns' values, or --lines ',' for "
            "a text file with a basket on each line."
        ) from None


def _baskets(script: Script, columns: BasketColumns, given: argparse.Namespace) -> Baskets:
    options: dict[str, Any] = {"tid": [part.name for part in columns.tid] or None, "text_columns": given.text_columns}
    if isinstance(columns.items, Selection):
        options |= {"features": columns.feature_names, "max_merge": 1}
    else:
        options["item"] = columns.items.name
    script.create("report_items", "Each item", all_of("frequent_itemsets", ROWS, min_count=1, max_len=1, **options))
    commonest = script.fetch(
        "The commonest",
        sql(
            "SELECT itemset[1] AS item, count, support FROM report_items ORDER BY count DESC, item LIMIT $most",
            most=literal(_COMMONEST),
        ),
    ).to_pylist()
    if not commonest:
        raise MiningError(f"{show(given.source)} has no baskets: every row lacks its basket or its item.")
    items = script.peek(sql("SELECT count(*) AS n FROM report_items"))["n"]
    return Baskets(round(commonest[0]["count"] / commonest[0]["support"]), items, commonest, options)


def _check_consequents(script: Script, columns: BasketColumns, baskets: Baskets, wanted: list[str]) -> None:
    """Or a misspelt item would look like thresholds that are too high."""
    whole = [folded(each) for each in columns.feature_names] if isinstance(columns.items, Selection) else []
    query = "SELECT count(*) AS n FROM report_items WHERE itemset[1] = TRY(cast_to_type($item, itemset[1]))"
    for item in wanted:
        if folded(item) not in whole and not script.peek(sql(query, item=literal(item)))["n"]:
            example = show(str(baskets.commonest[0]["item"]))
            raise MiningError(f"--consequent names {show(item)}, which is in no basket. Items look like {example}.")


def _mine(script: Script, baskets: Baskets, given: argparse.Namespace) -> list[str]:
    """Makes `report_found`, and says how its thresholds came about."""
    options = {"min_lift": given.min_lift, "max_len": given.max_len, "consequent": given.consequent, **baskets.options}
    if given.minsup is None:
        floor = max(2, min(10, baskets.total // 20), baskets.total // 5000)
        defaults = {"min_lift": _MIN_LIFT, "max_len": _MAX_LEN, "max_consequent": 1, "redundant": False}
        options |= {key: value for key, value in defaults.items() if options.get(key) is None} | {"min_count": floor}
        support = (
            f"No support was given, so these are the most frequent rules, up to {_WANTED:,}, among those in at least "
            f"{floor:,} {baskets.noun}s. Each leads to one item, and is more confident than any shorter form of it."
        )
    else:
        support = f"The least support is {number(100 * given.minsup, 10)}%, as given."
    confidence, why = given.minconf, "as given"
    if confidence is None:
        counts = {each: _sure_count(script, baskets, each, options | {"minsup": given.minsup}) for each in _CONFIDENCES}
        confidence = max(each for each, count in counts.items() if 2 * count >= max(counts.values()))
        tried = listed(f"{count:,} at {percent(each)}" for each, count in counts.items())
        why = f"since it is the highest that gives at least half as many rules beyond chance as the best try ({tried})"
        why = why if counts[confidence] else f"since no try gave a rule beyond chance ({tried})"
    function, amount = ("top_rules", _WANTED) if given.minsup is None else ("apriori", given.minsup)
    script.create("report_found", "The rules", all_of(function, ROWS, amount, confidence, **options))
    return [
        support,
        sentences(
            f"The least confidence is {number(100 * confidence, 10)}%, {why}.",
            f"The least lift is {number(options['min_lift'], 10)}." if options["min_lift"] is not None else "",
            f"A rule has up to {options['max_len']} items." if options["max_len"] else "",
            say("Rules lead only to {}.", listed(map(name, given.consequent), "or")) if given.consequent else "",
        ),
    ]


def _sure_count(script: Script, baskets: Baskets, confidence: float, options: dict[str, Any]) -> int:
    rules = mining("top_rules", ROWS, _WANTED, confidence, **options)
    query = f"WITH report_found AS (FROM $rules) SELECT count(*) AS n FROM ({_TESTED}) WHERE beyond_chance"
    return script.peek(sql(query, rules=rules, items=literal(baskets.items)))["n"]


def _worth_telling(script: Script, ranked: list[Rule], baskets: Baskets) -> list[Rule]:
    """Not "crisps and milk lead to beer", if crisps alone do about as well: the reader would credit the milk."""
    if not (sure := [rule for rule in ranked if rule["beyond_chance"]]):
        return []
    least = min(rule["count"] for rule in sure)
    pairs = all_of("apriori", ROWS, minconf=0, min_count=least, max_len=2, **baskets.options)
    script.create("report_pairs", "Rules of two items", pairs)
    query = sql(f"FROM report_strongest AS long WHERE beyond_chance AND NOT {_OUTDONE} ORDER BY {_ORDER}")
    why = "The strongest, but for those that one of their items matches within three standard errors"
    return script.fetch(why, query).to_pylist() or sure


def _distinct(rules: list[Rule], most: int, shared: int | None = None) -> list[Rule]:
    """The first rules that neither rearrange, extend nor shorten an earlier one, nor share more items with it."""
    kept: list[tuple[set[str], Rule]] = []
    for rule in rules:
        items = set(map(repr, rule["antecedent"] + rule["consequent"]))
        if all(len(items & other) <= (shared or min(len(items), len(other)) - 1) for other, _ in kept):
            kept.append((items, rule))
    return [rule for _, rule in kept[:most]]


def _verdict(totals: dict[str, int], baskets: Baskets, given: argparse.Namespace) -> str:
    found, sure = totals["rules"], totals["sure"]
    data = f"The data has {counted(baskets.total, baskets.noun)} and {counted(baskets.items, 'different item')}."
    if not found:
        return f"No rule reaches the thresholds. {data} A lower --minsup, --minconf or --min-lift may give some."
    is_capped = given.minsup is None and found == _WANTED
    rules = f"the {found:,} most frequent rules" if is_capped else f"the {counted(found, 'rule')} found"
    if not sure:
        return f"No link stands out: chance could explain {rules}. {data}"
    if sure == found:
        subject = f"Each of {rules}" if found > 1 else "The one rule found"
        return f"{subject} holds more often than chance can explain. {data}"
    return (
        f"Of {rules}, {counted(sure, 'holds', 'hold')} more often than chance can explain. "
        f"For the rest, the evidence is too thin to be sure. {data}"
    )


def _items(rule: Rule, side: str) -> str:
    return listed(map(name, rule[side]))


def _told(rule: Rule, baskets: Baskets) -> str:
    return say(
        "Of the {} with {}, {} also have {}. That is {} times the {} among all {}s.",
        counted(rule["antecedent_count"], baskets.noun),
        _items(rule, "antecedent"),
        percent(rule["confidence"]),
        _items(rule, "consequent"),
        number(rule["lift"], 2 if rule["lift"] >= 1.1 else 4),
        percent(rule["consequent_count"] / baskets.total, 1),
        baskets.noun,
    )


def _told_as_widest(rule: Rule, baskets: Baskets) -> str:
    return say(
        "By volume, the strongest link is from {} to {}: {} have them together, where chance would give {:,.0f}.",
        _items(rule, "antecedent"),
        _items(rule, "consequent"),
        counted(rule["count"], baskets.noun),
        rule["count"] / rule["lift"],
    )


def _sections(script: Script, ranked: pa.Table, sure: list[Rule], total: int) -> list[Section]:
    every = script.fetch("Every rule's figures", sql("SELECT support, confidence, lift FROM report_rules"))
    terms = (
        "Support is the share of baskets that hold all of a rule's items. Confidence is how often a basket with the "
        "items on the left also has those on the right. Lift is how many times likelier that is than in any basket."
    )
    sections = [
        Section(
            "The rules at a glance", [terms, Plot(plot.rules(every), "The rules' support against confidence, by lift")]
        ),
        Section("Rule by rule", [_rule_table(ranked.to_pylist(), total)]),
    ]
    if not sure:
        return sections
    graph = plot.rule_graph(pa.Table.from_pylist(sure), _MOST_LINKED)
    which = (
        f"{len(sure)} of the {counted(total, 'rule')}: those with the highest lift that are beyond chance, "
        "without any that only varies a stronger one, or where one item on the left does about as well alone."
    )
    return [
        Section("Strongest links", [which, Plot(graph, "A graph of the strongest rules and their items")]),
        *sections,
    ]


def _rule_table(rules: list[Rule], total: int) -> Table:
    figures = (Heading(text, is_number=True) for text in ("Count", "Support", "Confidence", "Lift"))
    order = "Those beyond chance come first, by falling lift."
    return Table(
        [Heading("If"), Heading("Then"), *figures, Heading("Beyond chance")],
        [
            [
                *(_items(rule, side) for side in ("antecedent", "consequent")),
                f"{rule['count']:,}",
                percent(rule["support"], 1),
                percent(rule["confidence"]),
                f"{rule['lift']:,.2f}",
                "yes" if rule["beyond_chance"] else "no",
            ]
            for rule in rules
        ],
        order
        + f" These are the first {len(rules):,} of {total:,}, and the SQL below gives all." * (len(rules) < total),
    )


def _item_table(baskets: Baskets) -> Table:
    return Table(
        [Heading("Item"), Heading("Count", is_number=True), Heading("Support", is_number=True)],
        [[name(each["item"]), f"{each['count']:,}", percent(each["support"], 1)] for each in baskets.commonest],
        f"The first {len(baskets.commonest)} of {baskets.items:,}." * (baskets.items > len(baskets.commonest)),
    )


def _rows_used(script: Script, source: Source, columns: BasketColumns, baskets: Baskets) -> str:
    needed = [*columns.tid, *([] if isinstance(columns.items, Selection) else [columns.items])]
    made = f"{counted(source.rows, 'row')} gave {counted(baskets.total, 'basket')}."
    if isinstance(columns.items, Selection):
        made += (
            " Numbers were cut into up to four ranges of about equally many rows, where [20, 30) means from 20 to "
            "just below 30. A missing value gives no item."
        )
    if not needed:
        return made
    lacking = balanced(exp.Or, [sql("$value IS NULL", value=each.sql) for each in needed])
    skipped = script.peek(sql("SELECT count(*) AS n FROM report_rows WHERE $lacking", lacking=lacking))["n"]
    return made + f" Skipped for lack of a basket or an item: {counted(skipped, 'row')}." * (skipped > 0)
