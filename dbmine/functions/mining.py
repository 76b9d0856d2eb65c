"""Running the miner for a call, and reading out what it finds. This imports kernels, so import it on first use."""

from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, show_all
from dbmine.features.attributes import columns_of, cutting, respelled
from dbmine.features.basket_columns import BasketColumns
from dbmine.features.baskets import Baskets
from dbmine.features.keys import key_text
from dbmine.features.schema import folded
from dbmine.features.table import Table
from dbmine.functions.carriers import carried
from dbmine.functions.declaration import Arguments, Result
from dbmine.rules.block_baskets import BlockBaskets
from dbmine.rules.constraints import Constraints
from dbmine.rules.itemsets import TooMany, busiest
from dbmine.rules.miner import Miner, RuleOptions, Rules
from dbmine.rules.partitioned import PartitionedMiner
from dbmine.rules.spelling import Speller
from dbmine.rules.top import top_rules
from dbmine.rules.trie import ANTECEDENT, CONSEQUENT, COUNT, HOLDERS, ITEM, Itemsets, members_of, unnegated

Array = np.ndarray
_UNLIMITED = 2**31 - 1


class Mining:
    def __init__(
        self, arguments: Arguments, source: BasketColumns, tables: Mapping[str, Table], workers: Workers
    ) -> None:
        self._arguments, self._source = arguments, source
        table, taxonomy, max_len = tables["tbl"], tables.get("taxonomy"), arguments["max_len"] or _UNLIMITED
        self._baskets: Baskets | BlockBaskets
        if table.blocks is None:
            divide = partial(cutting, bins=arguments["bins"], max_merge=arguments["max_merge"])
            self._baskets = Baskets(table, taxonomy, source, divide, workers)
            self._miner = Miner.of(self._baskets, self._constraints(tables), max_len, workers)
        else:
            self._baskets = BlockBaskets(table, taxonomy, source, arguments["bins"], arguments["max_merge"], workers)
            self._miner = PartitionedMiner(self._baskets, self._constraints(tables), max_len, workers)
        self._min_counts = self._miner.database.min_counts(
            arguments["minsup"] or Fraction(0), arguments["min_count"] or 1
        )

    def itemsets(self) -> Result:
        try:
            found = self._miner.itemsets(self._min_counts, self._arguments["kind"], self._arguments["max_rows"])
        except TooMany as excess:
            raise self._refusal(excess) from None
        counts = found.rows[:, COUNT]
        listed = None if self._arguments["kind"] == "all" else np.flatnonzero(counts).astype(np.int32)
        values = None
        if self._source.value:
            values = self._miner.itemset_values(found, np.arange(len(counts)) if listed is None else listed)
        output = self._output(found, values)

        def read(positions: pa.Array) -> list[pa.Array]:
            places = positions.to_numpy()
            itemsets = places.astype(np.int32) if listed is None else listed[places]
            return [
                output.speller.lists(members_of(found.rows, itemsets)),
                *output.common(itemsets, counts[itemsets], places),
            ]

        return Result(read, len(counts if listed is None else listed))

    def rules(self, is_negative: bool, working_limit: int) -> Result:
        """A small max_rows bounds the rules returned, and `working_limit` the itemsets and rules behind them."""
        given, max_rows = self._arguments, self._arguments["max_rows"]
        limit = max(max_rows, working_limit)
        thresholds = given["minconf"], given["min_lift"] or Fraction(0), given["max_consequent"] or _UNLIMITED
        options = RuleOptions(*thresholds, given["redundant"], is_negative)
        try:
            if "k" not in given:
                rules = self._miner.rules(self._min_counts, options, limit, max_rows if given["redundant"] else limit)
                return self._rule_result(rules.at_most(max_rows), is_negative)
            parts, count = [], 0
            for rules in top_rules(self._miner, given["k"], self._min_counts, options, limit):
                if (count := count + len(rules.rows)) > max_rows:
                    raise TooMany("rules", max_rows, busiest([rules.groups()]))
                if len(rules.rows):
                    parts.append(self._rule_result(rules, False).read(pa.array(np.arange(len(rules.rows)))))
        except TooMany as excess:
            raise self._refusal(excess) from None
        fields = [pa.concat_arrays(field) for field in zip(*parts, strict=True)]
        return Result(lambda positions: [field.take(positions) for field in fields], count)

    def _rule_result(self, rules: Rules, is_negative: bool) -> Result:
        rows, found, _ = rules
        output = self._output(found, self._miner.rule_values(rules, is_negative) if self._source.value else None)
        counts, speller = found.rows[:, COUNT], output.speller

        def read(positions: pa.Array) -> list[pa.Array]:
            places = positions.to_numpy()
            chosen = np.ascontiguousarray(rows.take(places, axis=0).T)
            sides = unnegated(chosen[:2]) if is_negative else chosen[:2]
            members = members_of(found.rows, sides[ANTECEDENT]), members_of(found.rows, sides[CONSEQUENT])
            side_counts = np.where(chosen[:2] < 0, -counts[sides], counts[sides]) if is_negative else counts[sides]
            spelled = [*map(speller.lists, members), speller.rules(*members, chosen), *map(pa.array, side_counts)]
            return [*spelled, *output.common(sides[ANTECEDENT], chosen[HOLDERS], places)]

        return Result(read, len(rows))

    def _output(self, found: Itemsets, values: Array | None) -> "_Output":
        return _Output(found, self._miner.database.items.values[found.items], values, self._baskets, self._source)

    def _constraints(self, tables: Mapping[str, Table]) -> Constraints:
        sides = [self._side(side, tables.get(side)) for side in ("antecedent", "consequent")]
        item, names = self._source.item, self._source.feature_names
        families = columns_of(key_text(item, self._baskets.values), names) if names else None
        return Constraints(families, self._baskets.ancestors, *sides)

    def _side(self, option: str, cast: Table | None) -> Array | None:
        """Which values an option lists. A column's name stands for all its items."""
        listed: Sequence[str] | None = self._arguments.get(option)
        if listed is None:
            return None
        source, values = self._source, self._baskets.values
        if cast:
            (keys,) = cast.values("items")
            if None in keys:
                raise MiningError(
                    f"{option} lists {show(listed[keys.index(None)])}, but the items are {source.item.type}."
                )
            return pc.is_in(values.cast(pa.string()), pa.array(keys, pa.string())).to_numpy(zero_copy_only=False)
        texts, names = key_text(source.item, values), (*source.feature_names, *source.level_names)
        if source.item.kind == "integer":
            numbers = [_number(entry, option) for entry in listed]
            listed = [str(int(number)) for number in numbers if number == number.to_integral_value()]
        columns = [name for name in names if folded(name) in map(folded, listed)]
        entries = respelled(pa.array(listed, pa.string()), names)
        if names and (source.level_names or not source.taxonomy):
            for entry, column in zip(listed, columns_of(entries, names), strict=True):
                if column < 0 and folded(entry) not in map(folded, names):
                    raise MiningError(
                        f"{option} lists {show(entry)}, but each item here is 'column=value'. List such items, or "
                        f"whole columns: {show_all(names)}."
                    )
        return pc.is_in(texts, entries).to_numpy(zero_copy_only=False) | (columns_of(texts, columns) >= 0)

    def _refusal(self, excess: TooMany) -> MiningError:
        given = self._arguments
        first = "Lower k or minconf, or set min_count" if "k" in given else "Raise minsup"
        others = ["max_len"]
        if "kind" in given:
            others += {"all": ["kind := 'closed' or 'maximal'"], "closed": ["kind := 'maximal'"]}.get(given["kind"], [])
        else:
            first += " or minconf" * (excess.what == "rules" and "k" not in given)
            others += ["max_consequent"] * (excess.what == "rules") + ["consequent"]
        others += ["max_merge"] * bool(self._source.feature_names)
        advice = f"{first}, or narrow the search with {', '.join(others[:-1])}{' or ' * (len(others) > 1)}{others[-1]}"
        message = f"there are more than {excess.limit:,} {excess.what}. {advice}. To have them all, raise max_rows."
        return self._baskets.groups.blame(excess.group, message)


class _Output:
    """All that reading needs, so that the baskets can go."""

    def __init__(
        self,
        found: Itemsets,
        codes: Array,
        values: Array | None,
        baskets: Baskets | BlockBaskets,
        source: BasketColumns,
    ) -> None:
        used, places = np.unique(codes, return_inverse=True)
        items = baskets.values.take(used)
        self.speller = Speller(carried(source.item, items), key_text(source.item, items), places)
        self._found, self._groups = found, baskets.groups
        self._values = None if values is None else values / source.value_unit

    def common(self, itemsets: Array, counts: Array, places: Array) -> list[pa.Array]:
        found = self._found
        items = found.rows[:, ITEM][itemsets]
        value = [] if self._values is None else [pa.array(self._values[places])]
        return [pa.array(counts), pa.array(found.baskets[items]), self._groups.keys(found.groups[items]), *value]


def _number(text: str, option: str) -> Decimal:
    try:
        if (number := Decimal(text)).is_finite() and number.adjusted() < 400:
            return number
    except InvalidOperation:
        pass
    raise MiningError(f"{option} lists {show(text)}, but the items are numbers.")
