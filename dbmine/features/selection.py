"""Which columns are features."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from dbmine.errors import MiningError, show, show_all
from dbmine.features.misread import Suspect
from dbmine.features.schema import Column, Kind, Schema, folded
from dbmine.features.spellings import is_code_name
from dbmine.syntax import Node, cast, literal

Setting = TypeVar("Setting")

NUMERIC: tuple[Kind, ...] = ("integer", "real")
CATEGORICAL: tuple[Kind, ...] = ("boolean", "text", "enum")
FEATURE_KINDS: tuple[Kind, ...] = (*NUMERIC, *CATEGORICAL, "time", "null")

_KEY = re.compile(r"(?i:t?id|.*[_ ]id)|.*[a-z0-9]I[dD]")
_RESULT = re.compile(
    r"(?i)cluster(_.*)?|prediction|probabilit(y|ies)|split|fold|is_(core|medoid|outlier)|log_density|outlier_(score|feature)"
)
# Under `prefix :=` results are known by their first two columns, which also clears everyday words like "reason".
_RESULT_SETS = (
    ("cluster", "cluster_distance", "is_medoid"),
    ("cluster", "cluster_probability", "log_density"),
    ("cluster", "is_core"),
    ("is_outlier", "outlier_score", "outlier_feature"),
    ("prediction", "probability", "probabilities", "reason", "score", "fold"),
)

FeatureType = Literal["number", "float", "date", "timestamp", "timestamptz", "time", "category", "ordinal"]


@dataclass(frozen=True)
class Feature:
    name: str
    type: FeatureType
    """All but the last two are read as numbers, and times as seconds."""
    categories: tuple[str, ...] = ()
    """An ordinal's levels, or a category's values. Those of a text column are known once it is read."""

    @property
    def is_labelled(self) -> bool:
        return self.type in ("category", "ordinal")

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "type": self.type} | ({"categories": self.categories} if self.is_labelled else {})


@dataclass(frozen=True)
class Selection:
    columns: list[Column]
    features: list[Feature]
    ignored: list[str]
    suspects: Sequence[Suspect] = ()
    """The text columns whose values must be checked."""
    refusal: str | None = None
    """The call must fail, but the suspects' values may give a better reason than this."""

    def per_feature(self, settings: Mapping[str, Setting] | None, argument: str) -> dict[int, Setting]:
        """An option like `weights := {'income': 2}`, by the features' positions."""
        places = {folded(feature.name): place for place, feature in enumerate(self.features)}
        for name in settings or ():
            if folded(name) not in places:
                names = show_all(feature.name for feature in self.features)
                raise MiningError(f"{argument} names {show(name)}, which is not a feature. The features are {names}.")
        return {places[folded(name)]: setting for name, setting in (settings or {}).items()}


class _StandIn(Column):
    @property
    def sql(self) -> Node:
        return cast(literal(None), self.type)


def refusing(suspects: Sequence[Suspect], refusal: str) -> Selection:
    """Planning sees no values. So empty numbers take these columns' places, and the fit refuses the call."""
    columns: list[Column] = [_StandIn(each.column.name, "DOUBLE", "real") for each in suspects]
    return Selection(columns, [Feature(each.name, "number") for each in columns], [], suspects, refusal)


def is_key_name(name: str) -> bool:
    return _KEY.fullmatch(name) is not None


def select_features(
    schema: Schema, arguments: Mapping[str, Any], usable: Collection[Kind], reserved: Sequence[Column]
) -> Selection:
    """Apply `features`, `exclude` and `ordinal`. `reserved` are the columns that other arguments name."""
    levels = {schema.find(name, "ordinal"): order for name, order in (arguments["ordinal"] or {}).items()}
    excluded = schema.find_all(arguments["exclude"], "exclude")
    if arguments["features"] is None:
        schema.refuse_garbled()
        results = _result_names(schema)
        offered = [
            column
            for column in schema.without([*reserved, *excluded])
            if column in levels or not (is_key_name(column.name) or column.name.lower() in results)
        ]
        columns = [column for column in offered if column in levels or column.kind in usable]
    else:
        offered, columns = [], schema.find_all(arguments["features"], "features")
    columns = [column for column in columns if column not in excluded]
    for column in columns:
        if column in reserved:
            raise MiningError(f"features names {show(column.name)}, which another argument already uses.")
        if column.kind not in FEATURE_KINDS:
            raise MiningError(
                f"the feature {show(column.name)} is {column.type}. "
                "Features are numbers, booleans, text, enums, dates or times: cast it, or leave it out."
            )
    target = schema.get(arguments.get("target") or "")
    suspects = [
        *(Suspect(column, "feature") for column in columns if column not in levels),
        *(Suspect(each, "unused") for each in offered if each.kind == "text" and each not in columns),
        *([Suspect(target, "label")] if target and target.kind == "text" else []),
    ]
    suspects = in_doubt(suspects, schema, arguments)
    if not columns:
        refusal = f"no column is usable as a feature. Name some with features := [...]. {schema.listing()}"
        if unused := [each for each in suspects if each.role == "unused"]:
            return refusing(unused, refusal)
        raise MiningError(refusal)
    features = [_feature(column, levels.get(column)) for column in columns]
    ignored = [column.name for column in schema.without([*columns, *reserved])]
    selection = Selection(columns, features, ignored, suspects)
    selection.per_feature(arguments["ordinal"], "ordinal")
    return selection


def in_doubt(suspects: Sequence[Suspect], schema: Schema, arguments: Mapping[str, Any]) -> list[Suspect]:
    """Those that are text, and that the call doesn't vouch for."""
    vouched = schema.find_all(arguments.get("text_columns"), "text_columns")
    for column in vouched:
        if column.kind not in ("text", "enum", "list"):
            raise MiningError(f"text_columns names {show(column.name)}, which is {column.type}. {column.text_advice}")
    return [
        Suspect(column, role)
        for column, role in suspects
        if (column.children[0] if column.kind == "list" else column).kind == "text"
        and column not in vouched
        and not (role == "unused" and is_code_name(column.name))
    ]


def _feature(column: Column, levels: Sequence[str] | None) -> Feature:
    if levels is not None:
        if column.kind not in CATEGORICAL:
            raise MiningError(f"ordinal orders text, but {show(column.name)} is {column.type}. Cast it to VARCHAR.")
        return Feature(column.name, "ordinal", tuple(levels))
    return Feature(column.name, feature_type(column), column.labels)


def feature_type(column: Column) -> FeatureType:
    if column.kind in CATEGORICAL:
        return "category"
    if column.kind != "time":
        return "float" if column.type == "FLOAT" else "number"
    if column.type.startswith("TIMESTAMP"):
        return "timestamptz" if "TZ" in column.type or "ZONE" in column.type else "timestamp"
    return "date" if column.type == "DATE" else "time"


def _result_names(schema: Schema) -> set[str]:
    names = {column.name.lower() for column in schema.columns}
    results = {name for name in names if _RESULT.fullmatch(name)}
    for members in _RESULT_SETS:
        for prefix in (name.removesuffix(members[0]) for name in names if name.endswith(members[0])):
            if prefix + members[1] in names:
                results.update(prefix + member for member in members)
    return results
