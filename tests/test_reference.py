"""Real data, against the answers of Weka, R and pyfim."""

import json
import re

import numpy as np
import pytest

from tests.helpers import column, records, rows, value
from tests.twins.clusters import partition

BASKETS = ["retail", "T10I4D100K", "mushroom", "chess", "connect", "BMS-WebView-1", "groceries"]
TABLES = ["adult", "contact-lenses", "credit-g", "diabetes", "iris", "labor", "soybean", "vote"]
TABLES += ["weather.nominal", "weather.numeric"]


@pytest.mark.parametrize("name", BASKETS)
def test_itemset_counts(con, reference, name):
    known = reference.answers("itemset_counts")["sets"][name]
    for run in known["runs"]:
        query = "SELECT count(*), sum(count) FROM frequent_itemsets(?, ?) GROUP BY size ORDER BY size"
        by_size, sums = zip(*rows(con, query, reference.path(known["data"]), run["min_support"]), strict=True)
        assert (list(by_size), sum(by_size), sum(sums)) == (
            run["frequent_by_size"],
            run["frequent"],
            run["sum_of_frequent_counts"],
        )
        for kind in ("closed", "maximal"):
            query = "SELECT count(*) FROM frequent_itemsets(?, ?, kind := ?)"
            assert value(con, query, reference.path(known["data"]), run["min_support"], kind) == run[kind]


def test_groceries_rules(con, reference):
    known = reference.answers("arules_groceries")
    assert known["runs"][0]["rules"] == 5668 and known["runs"][0]["non_redundant_rules"] == 5096
    for run in known["runs"]:
        thresholds = f"{run['min_support']}, {run['min_confidence']}"
        call = f"apriori('{reference.path(known['data'])}', {thresholds}, max_consequent := 1"
        assert value(con, f"SELECT count(*) FROM {call}, redundant := false)") == run["non_redundant_rules"]
        found = {
            (*rule["antecedent"], *rule["consequent"]): rule for rule in records(con, f"FROM rule_measures({call}))")
        }
        assert len(found) == run["rules"]
        for sample in run["sample_rules"]:
            rule = found[*sorted(sample["antecedent"]), *sample["consequent"]]
            for measure in sample.keys() - {"antecedent", "consequent"}:
                name = {"chiSquared": "chi_squared", "fishersExactTest": "p_value"}.get(measure, measure)
                assert rule[name] == pytest.approx(float(sample[measure]), rel=1e-10, abs=0)


def test_groceries_taxonomy(con, reference):
    baskets, taxonomy = (reference.path(f"data/baskets/{name}.parquet") for name in ("groceries", "groceries_taxonomy"))
    parents = dict(rows(con, f"FROM '{taxonomy}'"))
    held = [
        {*items, *map(parents.get, items), *(parents[parents[item]] for item in items)}
        for items in column(con, f"SELECT list(item) FROM '{baskets}' GROUP BY tid")
    ]
    found = rows(
        con, f"SELECT antecedent || consequent, count FROM apriori('{baskets}', 0.02, 0.5, taxonomy := '{taxonomy}')"
    )
    assert any(len({item[:3] if item[2] == ":" else "" for item in items}) == 3 for items, _ in found)
    assert not any(
        {parents.get(item), parents.get(parents.get(item))} & set(items) for items, _ in found for item in items
    )
    for items, count in found[:: len(found) // 40]:
        assert sum(basket >= set(items) for basket in held) == count


def test_quantitative_rules_on_adult(con, reference):
    con.execute("CREATE TABLE adult AS FROM read_parquet(?)", [reference.path("data/tables/adult_train.parquet")])
    call = "apriori(adult, 0.05, 0.7, exclude := ['fnlwgt'], consequent := ['class=>50K'], redundant := false)"
    found = rows(con, f"SELECT antecedent || consequent, count FROM {call}")
    assert len(found) > 20
    for items, count in found[:: len(found) // 20]:
        tests = dict(item.split("=", 1) for item in items)
        assert len(tests) == len(items)
        conditions = [
            f'"{name}" >= {ends[1]} AND "{name}" {"<" if ends[3] == ")" else "<="} {ends[2]}'
            if (ends := re.fullmatch(r"\[(\d+), (\d+)(.)", label))
            else f"\"{name}\" = '{label}'"
            for name, label in tests.items()
        ]
        assert value(con, f"SELECT count(*) FROM adult WHERE {' AND '.join(conditions)}") == count


def load_declared(con, table, path, attributes):
    """With Weka's declared values as enums, since their order breaks ties."""
    enums = {
        name: ", ".join(f"$${each}$$" for each in values) for name, values in attributes.items() if values != "numeric"
    }
    casts = ", ".join(f'"{name}"::ENUM({values}) AS "{name}"' for name, values in enums.items())
    con.execute(f"CREATE TABLE {table} AS SELECT * REPLACE ({casts}) FROM read_parquet(?)", [path])


def assert_figures(con, scored, target, classes, known):
    con.execute(f"CREATE OR REPLACE TABLE scored AS {scored}")
    cells = column(con, f"SELECT count FROM confusion_matrix(scored, '{target}') ORDER BY actual, predicted")
    assert cells == [count for line in known["confusion_matrix"] for count in line]
    (found,) = records(con, f"FROM evaluate(scored, '{target}', probabilities := 'probabilities')")
    for figure in ("correct", "accuracy", "kappa", "mae", "rmse"):
        assert found[figure] == pytest.approx(known[figure], abs=1e-9)
    by_class = rows(con, f"SELECT class, precision, recall, f1 FROM class_metrics(scored, '{target}')")
    assert [name for name, *_ in by_class] == classes
    for name, *figures in by_class:
        assert figures == [each and pytest.approx(each) for each in known["per_class"][name].values()]


@pytest.mark.parametrize("name", TABLES)
def test_j48(con, reference, name):
    known = reference.answers(f"j48_{name}")
    target, paths = known["class_attribute"], known["data"] if name == "adult" else [known["data"]]
    classes = known["attributes"][target]
    for table, path in zip(("training", "test"), paths, strict=False):
        load_declared(con, table, reference.path(path), known["attributes"])
    con.execute("CREATE TABLE m AS FROM tree_fit(training, ?)", [target])

    assert value(con, "SELECT tree_text(model) FROM m").splitlines() == known["tree"]
    assert rows(con, "SELECT leaves, nodes FROM m") == [(known["leaves"], known["size"])]
    assert_figures(con, "FROM tree_predict(m, training)", target, classes, known["training"])
    if "test" in known:
        assert_figures(con, f"FROM tree_classify(training, '{target}', test)", target, classes, known["test"])
        assert column(con, "SELECT round(100 * avg((prediction = class)::INT), 2) FROM tree_predict(m, test)") == [
            85.85
        ]
    else:
        folds = f"(SELECT unnest({known['cv10']['test_fold_of_row']}) AS fold)"
        con.execute(f"CREATE TABLE folded AS FROM training POSITIONAL JOIN {folds}")
        others = "SELECT * REPLACE (held_out AS fold) FROM folded JOIN range(1, 11) AS f(held_out) ON fold <> held_out"
        scored = f"FROM tree_classify(({others}), '{target}', folded, group_by := 'fold', exclude := 'held_out')"
        assert_figures(con, scored, target, classes, known["cv10"])


def test_gower_on_flowers(con, reference):
    known = reference.answers("gower_flower")
    con.execute(
        "CREATE TABLE t AS SELECT row_number() OVER () AS id, * FROM read_parquet(?)", [reference.path(known["data"])]
    )
    for run, flags in zip(known["runs"], (["tubers"], None), strict=True):
        found = rows(con, "FROM distances(t, 'id', flags := ?, text_columns := 'color')", flags)
        assert len(found) == 18 * 17 // 2
        assert [distance for _, _, distance in found] == pytest.approx(
            [run["matrix"][a - 1][b - 1] for a, b, _ in found], abs=1e-13
        )


def test_pam_on_ruspini(con, reference):
    known = reference.answers("pam_ruspini")
    con.execute("CREATE TABLE t AS FROM kmedoids(?, 4, scale := 'none')", [reference.path(known["data"])])
    assert column(con, "SELECT rowid + 1 FROM t WHERE is_medoid") == known["medoid_rows"]
    assert partition(column(con, "SELECT cluster FROM t")) == partition(known["cluster_of_row"])
    assert value(con, "SELECT sum(cluster_distance) FROM t") == pytest.approx(known["total_cost"], rel=1e-13)
    assert value(con, "SELECT silhouette FROM cluster_quality(t, scale := 'none')") == pytest.approx(
        known["mean_silhouette"], rel=1e-13
    )
    for method in ("kmeans", "kmedoids", "ward"):
        assert value(con, f"SELECT k FROM choose_k(t, method := '{method}', scale := 'none') WHERE suggested") == 4


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward.D2", "centroid"])
def test_hclust_on_us_arrests(con, reference, method):
    known = reference.answers("hclust_USArrests")
    given, theirs = (reference.path(known["data"]), method.removesuffix(".D2")), known["methods"][method]
    _, left, right, heights, _ = map(
        list, zip(*rows(con, "FROM dendrogram(?, linkage := ?) ORDER BY step", *given), strict=True)
    )
    assert (left, right) == (theirs["merge_left"], theirs["merge_right"])
    assert heights == pytest.approx(theirs["heights"], rel=1e-13)
    assert partition(column(con, "SELECT cluster FROM hierarchical(?, 4, linkage := ?)", *given)) == partition(
        theirs["cutree_k4"]
    )


@pytest.mark.parametrize("scale", ["zscore", "none"])
def test_mclust_on_faithful(con, reference, scale):
    known = reference.answers("gmm_faithful")
    theirs = known["converged"]
    con.execute("CREATE TABLE m AS FROM gmm_fit(?, 2, scale := ?)", [reference.path(known["data"]), scale])
    assert rows(con, "SELECT log_likelihood, -bic FROM m") == [
        pytest.approx((theirs["log_likelihood"], theirs["bic_mclust"]), abs=1e-8)
    ]
    sizes, means = zip(
        *rows(con, "SELECT size, center FROM cluster_centers(m) ORDER BY cluster DESC, feature"), strict=True
    )
    assert list(sizes[::2]) == theirs["sizes"] and means == pytest.approx(
        [*theirs["means"][0], *theirs["means"][1]], rel=1e-7
    )
    if scale == "none":
        np.testing.assert_allclose(
            json.loads(value(con, "SELECT model FROM m"))["covariances"], theirs["covariances"], rtol=1e-5
        )


def test_nbclust_on_iris(con, reference):
    compared = 0
    for run in reference.answers("nbclust_iris")["runs"]:
        found = records(
            con, f"FROM choose_k('{reference.path(run['data'])}', range(2, 7), method := 'ward', scale := 'none')"
        )
        for ours, theirs in zip(found, run["by_k"], strict=True):
            expected = {} if theirs["pseudo_t2_depends_on_ties"] else {"pseudo_t2": theirs["pseudo_t2"]}
            if not theirs["sizes_depend_on_ties"]:
                expected |= {
                    "pseudo_f": theirs["pseudo_f"],
                    **{name: theirs["direct"][name] for name in ("r_squared", "ccc")},
                }
            assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-4)
            compared += len(expected)
    assert compared > 20
