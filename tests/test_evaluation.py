"""`evaluate`, `class_metrics`, `confusion_matrix`, `roc_curve` and `lift_table`."""

import numpy as np
import pytest
from sklearn import metrics

from tests.helpers import column, create, records, refused, rows, types


def test_textbook_confusion(con):
    cells = {"aa": 12, "ad": 3, "ba": 1, "bd": 2, "cd": 4, "da": 1, "dd": 100}
    pairs = [pair for pair, count in cells.items() for _ in range(count)]
    create(con, "t", y=[pair[0] for pair in pairs], prediction=[pair[1] for pair in pairs])
    assert rows(con, "SELECT n, correct, incorrect, baseline_accuracy FROM evaluate(t, 'y')") == [
        (123, 112, 11, 101 / 123)
    ]
    assert column(con, "SELECT precision FROM class_metrics(t, 'y')") == [12 / 14, None, None, 100 / 109]
    assert rows(con, "FROM confusion_matrix(t, 'y')") == [(a, p, cells.get(a + p, 0)) for a in "abcd" for p in "abcd"]
    assert list(types(con, "FROM evaluate(t, 'y')"))[-1] == "kappa"


@pytest.mark.parametrize("k", [2, 4])
def test_figures_equal_scikit_learn(con, k):
    chance = np.random.default_rng(k)
    actual, shops = chance.integers(k, size=3000), chance.integers(2, size=3000)
    chances = chance.integers(1, 5, (3000, k)) + 2.0 * np.eye(k)[actual]
    chances /= chances.sum(axis=1, keepdims=True)
    create(con, "raw", shop=shops, y=actual, guess=chances.argmax(axis=1), listed=chances[:, ::-1].tolist())
    con.execute(f"CREATE TABLE t AS SELECT *, map(range({k - 1}, -1, -1), listed) AS p, listed[-1] AS score FROM raw")
    options = "predicted := 'guess', probabilities := 'p', group_by := 'shop'"
    for found in records(con, f"FROM evaluate(t, 'y', {options})"):
        shop = found.pop("shop")
        y, p = actual[shops == shop], chances[shops == shop]
        errors, plain = p - np.eye(k)[y], (np.bincount(y) + 1) / (len(y) + k) - np.eye(k)[y]
        areas = [metrics.roc_auc_score(y == label, p[:, label]) for label in range(k)]
        expected = {
            "accuracy": metrics.accuracy_score(y, p.argmax(axis=1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(axis=1)),
            "kappa": metrics.cohen_kappa_score(y, p.argmax(axis=1)),
            "mae": abs(errors).mean(),
            "rae": abs(errors).sum() / abs(plain).sum(),
            "rrse": np.sqrt((errors**2).sum() / (plain**2).sum()),
            "log_loss": metrics.log_loss(y, p),
            "auc": np.average(areas, weights=np.bincount(y)),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
        by_class = rows(
            con, f"SELECT precision, recall, f1, n, auc FROM class_metrics(t, 'y', {options}) WHERE shop = {shop}"
        )
        np.testing.assert_allclose(
            np.transpose(by_class), [*metrics.precision_recall_fscore_support(y, p.argmax(axis=1)), areas]
        )
        curve = rows(
            con,
            f"SELECT false_positive_rate, true_positive_rate, threshold FROM roc_curve(t, 'y', 0, group_by := 'shop') WHERE shop = {shop}",
        )
        np.testing.assert_allclose(np.transpose(curve), metrics.roc_curve(y == 0, p[:, 0], drop_intermediate=False))


def test_nulls_and_types(con):
    create(con, "t", y=[True, True, False, None], prediction=[1.0, None, 0.0, 1.0])
    assert rows(con, "SELECT n, correct, incorrect FROM evaluate(t, 'y')") == [(3, 2, 1)]
    assert rows(con, "FROM confusion_matrix(t, 'y') WHERE count > 0") == [(0, 0, 1), (1, 1, 1), (1, None, 1)]
    assert rows(
        con, "SELECT accuracy, kappa FROM evaluate((SELECT 'a'::ENUM('b', 'a') AS y, 'a' AS prediction), 'y')"
    ) == [(1, None)]
    for function in ("evaluate", "class_metrics", "confusion_matrix"):
        assert rows(con, f"FROM {function}((FROM t LIMIT 0), 'y')") == []
    refused(con, "FROM evaluate(t, 'y', probabilities := 'prediction')", "MAP")
    refused(con, "FROM evaluate((SELECT *, MAP {true: 60} AS p FROM t), 'y', probabilities := 'p')", "60")
    refused(
        con, "FROM confusion_matrix((SELECT range AS y, range AS prediction FROM range(9999)), 'y')", "9,999 classes"
    )


def test_lift_shares_ties_out(con):
    create(con, "t", score=[0.9] * 15 + [0.1] * 85 + [None], y=["yes"] * 12 + ["no"] * 71 + ["yes"] * 18)
    found = records(con, "FROM lift_table(t, 'y', 'yes')")
    assert [row["n"] for row in found] == [10] * 10
    assert [row["positives"] for row in found] == pytest.approx([8, 4 + 1, *[2] * 8])
    assert (found[0]["lift"], found[1]["cumulative_lift"], found[-1]["captured"]) == pytest.approx(
        (0.8 / 0.29, 0.65 / 0.29, 1)
    )
    assert [(row["max_score"], row["min_score"]) for row in found[:3]] == [(0.9, 0.9), (0.9, 0.1), (0.1, 0.1)]
    assert column(con, "SELECT n FROM lift_table((FROM t LIMIT 3), 'y', 'yes')") == [1, 1, 1]
    assert rows(con, "FROM roc_curve((FROM t LIMIT 0), 'y', 'yes')") == []
    assert len(rows(con, "FROM roc_curve((SELECT score, (y = 'yes')::INT AS y FROM t), 'y', true)")) == 3
    refused(con, "FROM roc_curve(t, 'y', 'Yes')", "'Yes'")
