"""The report on a decision tree."""

import argparse
from typing import Any, NamedTuple

import pyarrow as pa
from scipy.special import bdtrc

from dbmine import plot
from dbmine.errors import MiningError, show
from dbmine.features.schema import Column
from dbmine.features.selection import CATEGORICAL, NUMERIC
from dbmine.plot.evaluation import MOST_CURVES
from dbmine.plot.wording import counted, part_of, percent
from dbmine.report.conditions import in_words
from dbmine.report.leaves import Leaf, largest_leaves
from dbmine.report.page import Heading, Listing, Page, Plot, Section, Table, listed, name, say, sentences
from dbmine.report.script import Script, all_of, free_prefix, mining
from dbmine.report.source import ROWS, Source
from dbmine.syntax import column, literal, sql
from dbmine.trees.model import Tree

_TESTED = "report_tested"
_RESULTS = ("prediction", "probability", "probabilities", "reason", "fold", "split")
_FEWEST_TO_SPLIT, _HELD_OUT, _FOLDS = 2000, 0.3, 10
_LEAVES_LISTED, _MOST_TOLD, _MOST_PRINTED, _MOST_CLASSES = 10, 3, 2000, 100
_ALGORITHMS = {None: "C4.5", "c45": "C4.5", "id3": "ID3", "cart": "CART"}


class Outcome(NamedTuple):
    """On the held-out rows."""

    overall: dict[str, Any]
    classes: list[dict[str, Any]]
    """The largest first."""
    cells: pa.Table

    @property
    def is_better(self) -> bool:
        return self.overall["accuracy"] > self.overall["baseline_accuracy"]

    @property
    def is_surely_better(self) -> bool:
        """McNemar's exact test, on the rows that only the tree or only the commonest class gets right."""
        commonest = self.classes[0]
        kept = round(commonest["n"] * commonest["recall"])
        won, lost = self.overall["correct"] - kept, commonest["n"] - kept
        return won > lost and bdtrc(won - 1, won + lost, 0.5) < 0.05


def build(script: Script, given: argparse.Namespace) -> Page:
    source = Source(script, given)
    target, keys = source.schema.find(given.target, "target"), source.schema.find_all(given.key, "key")
    features = source.features((*NUMERIC, *CATEGORICAL), [target, *keys])
    labels = [] if given.features else _mostly_unique(source, features)
    features = [each for each in features if each not in labels] or features
    known = _rows_with_target(source, target)
    held_out = _train_and_test(script, source, target, features, known, given)
    stored = script.fetch("The tree", sql("SELECT model, rows_used, leaves, nodes, depth FROM report_model"))
    (fit,) = stored.to_pylist()
    tree, outcome = Tree.from_text(fit["model"]), _outcome(script)
    important = script.fetch(
        "Each feature's part in it",
        sql("FROM tree_importance('report_model') WHERE importance > 0 ORDER BY importance DESC, feature"),
    ).to_pylist()
    leaves = largest_leaves(tree, max(1, _LEAVES_LISTED // len(tree.classes))) if important else []
    script.mention("Its leaves", sql("FROM tree_rules('report_model') ORDER BY covered DESC, leaf"))

    size = (
        f"The tree has {counted(fit['leaves'], 'leaf', 'leaves')}, and up to {counted(fit['depth'], 'test')} on a path."
    )
    shape: list[Any] = [size if important else "No test was worth keeping, so the tree is a single leaf."]
    shape.append(Plot(plot.tree(stored), "The top of the decision tree"))
    if important and fit["nodes"] <= _MOST_PRINTED:
        text = script.fetch("All of it as text", sql("SELECT tree_text(model) FROM report_model"))[0][0].as_py()
        shape.append(
            Listing("The whole tree, as text. Brackets hold a leaf's training rows / those it gets wrong.", text)
        )
    elif important:
        shape.append("It is too large to print here. The function tree_text gives all of it.")
    sections = [Section("The tree", shape), Section("On held-out rows", _tested(script, outcome))]
    if important:
        sections += [
            Section("Largest leaves", [_leaf_table(leaves, fit["leaves"])]),
            Section("Features that it uses", [_importance_table(important, len(features))]),
        ]
    settings = {"--max-depth": given.max_depth, "--min-leaf": given.min_leaf}
    method = [
        f"{part_of(known, source.rows, 'row').capitalize()} have a target, and were used. A row that lacks a feature "
        "goes down every branch of its test, in proportion.",
        sentences(
            held_out, say("Rows with the same {} stayed together.", listed(map(name, given.key))) if keys else ""
        ),
        f"The tree was grown by {_ALGORITHMS[given.algorithm]}, and pruned"
        + "".join(f", with {flag} {value}" for flag, value in settings.items() if value is not None)
        + ". No setting was tuned on the held-out rows.",
        "It counts as better than always answering the commonest class if McNemar's test gives a p-value below 0.05.",
    ]
    roles = {
        **dict.fromkeys(labels, "Skipped: most rows have a value of their own"),
        **dict.fromkeys(features, "Feature"),
        **dict.fromkeys(keys, "Keeps rows together"),
        target: "The target",
    }
    findings = _findings(outcome, important, leaves, target)
    if skipped := [name(each.name) for each in labels if each not in features]:
        findings.append(say("Left out as text in which most rows differ: {}.", listed(skipped)))
    if (untested := len(tree.classes) - len(outcome.classes)) > 0:
        findings.append(f"With no row held out, and so not tested: {counted(untested, 'class', 'classes')}.")
    if known < source.rows:
        findings.append(f"Left out for lack of a target: {counted(source.rows - known, 'row')}.")
    verdict = _verdict(outcome, target, is_cross_validated=known < _FEWEST_TO_SPLIT)
    return Page(f"Predicting {target.name}", verdict, findings, sections, method, source.column_table(roles))


def _mostly_unique(source: Source, features: list[Column]) -> list[Column]:
    """Text such as names, by which a tree could only memorise its rows."""
    distinct = source.count_each("count(DISTINCT $value)", [each for each in features if each.kind == "text"])
    return [each for each, count in distinct.items() if count > max(20, source.rows / 2)]


def _rows_with_target(source: Source, target: Column) -> int:
    value = "nullif($value, CAST('nan' AS DOUBLE))" if target.type in ("FLOAT", "DOUBLE") else "$value"
    known, classes = (source.count_each(f"count({how}{value})", [target])[target] for how in ("", "DISTINCT "))
    if classes < 2:
        raise MiningError(
            f"the target {show(target.name)} has {counted(classes, 'value')}, so there is nothing to learn."
        )
    if classes > _MOST_CLASSES or classes > max(10, known / 2):
        raise MiningError(
            f"the target {show(target.name)} has {classes:,} different values in {known:,} rows, and a tree predicts a "
            "few classes. Group them first: discretize cuts numbers into ranges."
        )
    return known


def _train_and_test(
    script: Script, source: Source, target: Column, features: list[Column], known: int, given: argparse.Namespace
) -> str:
    """Makes `report_model` and `report_tested`, and says how rows were held out."""
    prefix = free_prefix(source.schema, _RESULTS)
    settings = {
        option: getattr(given, option) for option in ("algorithm", "max_depth", "min_leaf", "seed", "text_columns")
    }
    settings["features"] = [each.name for each in features]
    holding = {"key": given.key, "prefix": prefix or None}
    if known < _FEWEST_TO_SPLIT:
        keys = source.schema.find_all(given.key, "key")
        folds, training = max(2, min(_FOLDS, known, *source.count_each("count(DISTINCT $value)", keys).values())), ROWS
        tested = mining("tree_cross_validate", ROWS, target.name, folds=folds, **settings, **holding)
        how = (
            f"The rows are few, so all were held out in turn: each of {folds} parts was predicted by a tree of the "
            "other parts. The tree shown learned from all the rows."
        )
    else:
        # A key's rows may be of several classes.
        strata = None if given.key else target.name
        split = all_of("train_test_split", ROWS, test=_HELD_OUT, stratify=strata, seed=given.seed, **holding)
        script.create("report_split", "Holding rows out", split)
        for side, why in (("train", "The rows to learn from"), ("test", "The rows to test on")):
            rows = sql("FROM report_split WHERE $split = $side", split=column(f"{prefix}split"), side=literal(side))
            script.create(f"report_{side}", why, rows)
        training, tested = "report_train", mining("tree_predict", "report_model", "report_test", prefix=prefix or None)
        how = (
            f"A random {percent(_HELD_OUT)} of {'the keys' if given.key else 'each class'} was held out. The tree "
            "learned from the rest, and was then tested on those."
        )
    script.create("report_model", "Learning", all_of("tree_fit", training, target.name, **settings))
    query = sql(
        "SELECT $target AS actual, $prediction AS prediction, $probabilities AS probabilities FROM $tested",
        target=target.sql,
        tested=tested,
        **{result: column(prefix + result) for result in ("prediction", "probabilities")},
    )
    script.create(_TESTED, "Predicting rows that the tree has not seen", query)
    if not script.peek(sql("SELECT count(prediction) FILTER (actual IS NOT NULL) AS n FROM report_tested"))["n"]:
        raise MiningError("--key has too few different values to both learn from some and hold some out.")
    return how


def _outcome(script: Script) -> Outcome:
    (overall,) = script.fetch("How often it is right", all_of("evaluate", _TESTED, "actual")).to_pylist()
    script.create("report_classes", "The same by class", all_of("class_metrics", _TESTED, "actual"))
    classes = script.fetch("The largest first", sql("FROM report_classes WHERE n > 0 ORDER BY n DESC, class"))
    return Outcome(
        overall, classes.to_pylist(), script.fetch("Its mistakes", all_of("confusion_matrix", _TESTED, "actual"))
    )


def _verdict(outcome: Outcome, target: Column, is_cross_validated: bool) -> str:
    overall = outcome.overall
    if outcome.is_surely_better:
        is_slight = 1 - overall["accuracy"] > 0.9 * (1 - overall["baseline_accuracy"])
        start = f"The tree predicts {{}} {'only a little ' * is_slight}better than guessing."
    else:
        start = f"The tree predicts {{}} {'not clearly' if outcome.is_better else 'no'} better than guessing."
    return say(
        start + " It is right on {} of {} {}, where always answering {} would be right on {}.",
        name(target.name),
        percent(overall["accuracy"], 1),
        counted(overall["n"], "row"),
        "that were held out in turn" if is_cross_validated else "that it had not seen",
        name(outcome.classes[0]["class"]),
        percent(overall["baseline_accuracy"], 1),
    )


def _findings(outcome: Outcome, important: list[dict[str, Any]], leaves: list[Leaf], target: Column) -> list[str]:
    hardest = min(outcome.classes, key=lambda each: each["recall"])
    findings: list[str] = []
    if hardest["recall"] < 1:
        found = say(
            "The hardest class is {}: the tree finds {} of its {}.",
            name(hardest["class"]),
            percent(hardest["recall"]),
            counted(hardest["n"], "held-out row"),
        )
        right = hardest["precision"]
        findings.append(
            sentences(found, "" if right is None else f"When it gives that answer, {percent(right)} are right.")
        )
    if not outcome.is_surely_better:
        rarest = outcome.classes[-1]
        # By chance, the area's standard error is at most 1 / sqrt(6 n).
        if (rarest["auc"] or 0) > 0.55 + 3 / (6 * rarest["n"]) ** 0.5:
            ranks = (
                "Its probabilities still rank the rows by their chance of {}: the area under the ROC curve is {:.2f}."
            )
            return [*findings, say(ranks, name(rarest["class"]), rarest["auc"])]
        return findings + ["Its tests may describe only the rows that it learned from."] * bool(important)
    if important:
        parts = (say("{} ({})", name(each["feature"]), percent(each["importance"])) for each in important[:_MOST_TOLD])
        findings.insert(
            0,
            say(
                "The features that count for most are {}." if len(important) > 1 else "It tests only one feature, {}.",
                listed(parts),
            ),
        )
        if outcome.overall["accuracy"] > 0.99 and important[0]["importance"] > 0.95:
            leak = "{} all but decides the answer. Check that it is known before {} is, or --exclude it."
            findings.insert(1, say(leak, name(important[0]["feature"]), name(target.name)))
    largest = {leaf.prediction: leaf for leaf in reversed(leaves)}
    for leaf in sorted(largest.values(), key=lambda leaf: -leaf.covered)[:_MOST_TOLD]:
        findings.append(
            say(
                "The largest group that it calls {} is where {}. That is right for {} of the {} there.",
                name(leaf.prediction),
                in_words(leaf.condition),
                percent(leaf.confidence),
                counted(leaf.covered, "training row"),
            )
        )
    return findings


def _tested(script: Script, outcome: Outcome) -> list[Any]:
    figures = {"recall": "Recall", "precision": "Precision", "f1": "F1"}
    by_class = Table(
        [Heading("Class"), *(Heading(text, is_number=True) for text in ("Rows", *figures.values(), "Area under ROC"))],
        [
            [
                name(each["class"]),
                f"{each['n']:,}",
                *("" if each[figure] is None else percent(each[figure], 1) for figure in figures),
                "" if each["auc"] is None else f"{each['auc']:.3f}",
            ]
            for each in outcome.classes
        ],
        "Recall is the share of a class that the tree finds. Precision is how often it is right when it names the "
        "class, and F1 blends the two.",
    )
    parts = [Plot(plot.confusion_matrix(outcome.cells), "Actual classes against predicted ones"), by_class]
    if (count := len(outcome.classes)) < 2:
        return parts
    # Of two classes, one curve mirrors the other.
    which = "n, class DESC LIMIT 1" if count == 2 else f"n DESC, class LIMIT {MOST_CURVES}"
    scores = f"""SELECT class, actual = class AS is_class, coalesce(probabilities[class], 0) AS score
        FROM report_tested, (FROM report_classes WHERE n > 0 ORDER BY {which}) WHERE prediction IS NOT NULL"""
    query = f"WITH scores AS ({scores}) FROM roc_curve('scores', 'is_class', true, group_by := ['class'])"
    curves = script.fetch("The ROC curves", sql(query))
    about = "A ROC curve ranks the rows by the tree's probability for a class, and follows how many are found."
    about += f" These are the {MOST_CURVES} largest of the {count} classes." * (count > MOST_CURVES)
    return [*parts, about, Plot(plot.roc_curve(curves), "ROC curves")]


def _leaf_table(leaves: list[Leaf], total: int) -> Table:
    return Table(
        [Heading("Where"), Heading("Predicts"), Heading("Rows", is_number=True), Heading("Right", is_number=True)],
        [
            [in_words(leaf.condition), name(leaf.prediction), f"{leaf.covered:,.0f}", percent(leaf.confidence)]
            for leaf in leaves
        ],
        f"{len(leaves)} of the {total:,} leaves: the largest for each class. " * (len(leaves) < total)
        + "The figures are of the training rows, so expect a little less on new ones.",
    )


def _importance_table(important: list[dict[str, Any]], features: int) -> Table:
    return Table(
        [Heading("Feature"), Heading("Importance", is_number=True)],
        [[name(each["feature"]), percent(each["importance"], 1)] for each in important],
        f"It tests {part_of(len(important), features, 'feature')}. Importance is a feature's share of all "
        "that the tests do to separate the classes.",
    )
