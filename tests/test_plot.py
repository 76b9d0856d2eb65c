"""Each plot draws what its function returned, and says what it leaves out."""

import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.text import Text
from sklearn.metrics import roc_auc_score

import dbmine
from dbmine import plot
from dbmine.cli.demo import create_shop
from dbmine.plot.wording import number, percent, shortened, width
from tests.helpers import column, rows, run_python, value
from tests.test_docs import blocks


@pytest.fixture(scope="module")
def shop():
    with dbmine.connect() as connection:
        create_shop(connection)
        connection.execute("CREATE TABLE tested AS FROM tree_cross_validate('history', 'churned', positive := true)")
        yield connection


def caption(figure):
    return figure.get_supxlabel().replace("\n", " ")


def texts(artists):
    return [each.get_text() for each in artists]


def test_rules_are_points_with_the_highest_lift_on_top(shop):
    query = "SELECT support, confidence, lift FROM apriori('sales', 0.01, 0.3)"
    (points,) = plot.rules(shop.sql(query)).axes[0].collections
    drawn = [(*spot, lift) for spot, lift in zip(points.get_offsets().tolist(), points.get_array(), strict=True)]
    assert sorted(drawn) == sorted(rows(shop, query))
    assert (np.diff(points.get_array()) >= 0).all()


def test_very_many_rules_are_thinned_and_keep_the_strongest():
    support, confidence, lift = np.random.default_rng(0).integers(1, (50, 50, 10**6), (100_000, 3)).T / 50
    figure = plot.rules(pa.table({"support": support, "confidence": confidence, "lift": lift}))
    drawn = figure.axes[0].collections[0].get_array()
    assert len(drawn) == 49 * 49 and drawn.max() == lift.max()
    assert "100,000 rules" in caption(figure) and "only that with the highest lift" in caption(figure)


def test_the_graph_joins_each_rule_to_its_own_items(shop):
    query = "FROM apriori('sales', 0.01, 0.5)"
    figure = plot.rule_graph(shop.sql(query), top=6, by="leverage")
    axes = figure.axes[0]
    left, right = (
        dict(zip(each.get_yticks(), texts(each.get_yticklabels()), strict=True)) for each in (axes, *axes.child_axes)
    )
    links = [patch.get_path().vertices[[0, -1]] for patch in axes.patches]
    drawn = [
        (
            sorted(left[start[1]] for start, end in links if tuple(end) == (0, height)),
            sorted(right[end[1]] for start, end in links if tuple(start) == (0, height)),
        )
        for _, height in axes.collections[0].get_offsets()
    ]
    assert sorted(drawn) == sorted(rows(shop, f"SELECT antecedent, consequent {query} ORDER BY leverage DESC LIMIT 6"))
    assert f"The 6 of {value(shop, f'SELECT count(*) {query}')} rules with the highest leverage" in caption(figure)


def test_a_negated_side_is_not_drawn_as_its_items(shop):
    figure = plot.rule_graph(shop.sql("FROM negative_rules('sales', 0.1, 0.7) WHERE consequent_negated"))
    assert all(name.startswith("not ") for name in texts(figure.axes[0].child_axes[0].get_yticklabels()))


def test_clusters_are_drawn_on_their_components(shop):
    shop.execute("CREATE OR REPLACE TABLE placed AS FROM pca(kmeans('customers', 3), 2)")
    loadings = shop.sql("FROM pca_loadings(pca_fit('customers', 2))")
    axes = plot.clusters(shop.table("placed"), loadings=loadings).axes[0]
    for cluster, points in enumerate(axes.collections, 1):
        own = rows(shop, "SELECT pc1, pc2 FROM placed WHERE cluster = ?", cluster)
        assert sorted(map(tuple, points.get_offsets().tolist())) == sorted(own)
    assert len({points.get_paths()[0].vertices.tobytes() for points in axes.collections}) == 3, "shapes differ"
    explained = value(shop, "SELECT explained.pc1 FROM pca_fit('customers', 2)")
    assert f"{explained:.0%} of the variance" in axes.get_xlabel()
    panels = plot.clusters(shop.table("placed"), panels=True).axes
    assert [len(each.collections[1].get_offsets()) for each in panels] == [
        len(each.get_offsets()) for each in axes.collections
    ]


def test_a_sample_keeps_small_clusters_and_owns_up(shop):
    labels = "CASE WHEN range < 3 THEN 2 WHEN range < 10 THEN 0 WHEN range >= 15 THEN 1 END"
    figure = plot.clusters(
        shop.sql(f"SELECT range AS x, -range AS y, {labels} AS cluster FROM range(20000)"), "x", "y", sample=500
    )
    assert [len(each.get_offsets()) for each in figure.axes[0].collections] == [500, 3, 7]
    assert texts(figure.axes[0].get_legend().texts) == [" 1 (19,985)", " 2 (3)", " 0: noise (7)"]
    assert "sample of 510 of the 19,995 rows" in caption(figure) and "5 rows" in caption(figure)


def test_names_that_find_no_room_are_counted(shop):
    crowd = shop.sql("SELECT (range > 0)::INT AS pc1, pc1 AS pc2, 1 AS cluster, 'row ' || range AS name FROM range(60)")
    axes = plot.clusters(crowd, label="name").axes[0]
    named = len([text for text in texts(axes.texts) if text])
    assert 1 < named < 60 and axes.get_title("left") == f"{60 - named} points had no room for a name."


def test_a_name_is_not_led_across_another_point():
    rows = {"pc1": [0, 50, 51, 100], "pc2": [0, 50, 50, 100], "cluster": [1] * 4, "name": ["a", "left", "right", "b"]}
    offsets = {text.get_text(): text.xyann for text in plot.clusters(pa.table(rows), label="name").axes[0].texts}
    assert offsets["left"][0] <= 0 <= offsets["right"][0]


def test_one_feature_gives_a_histogram(shop):
    query = "FROM kmeans('customers', 3, features := ['age'])"
    bars = [patch.get_data() for patch in plot.clusters(shop.sql(query), "age", None).axes[0].patches]
    sizes = column(shop, f"SELECT count(*) {query} GROUP BY cluster ORDER BY cluster")
    assert [(bar.values - bar.baseline).sum() for bar in bars] == sizes


def test_the_profile_shows_means_shares_and_gaps(con):
    con.execute(
        "CREATE TABLE t AS FROM (VALUES (1, 1, 'a'), (1, 3, 'a'), (2, 11, 'b'), (2, 13, NULL)) AS v(cluster, x, kind)"
    )
    axes = plot.cluster_profile(con.sql("FROM cluster_profile('t')")).axes[0]
    cells = dict(zip(texts(axes.get_yticklabels()), np.reshape(texts(axes.texts), (-1, 3)).tolist(), strict=True))
    assert cells == {
        "Rows": ["2", "2", "4"],
        "x": ["2", "12", "7"],
        "kind\n= a": ["100%", "0%", "67%"],
        "kind\n= b": ["0%", "100%", "33%"],
        "kind\n= NULL": ["0%", "50%", "25%"],
    }
    assert "2 of 4 that differ most" in caption(plot.cluster_profile(con.sql("FROM cluster_profile('t')"), top=2))


def test_choosing_k_marks_the_suggestion(shop):
    query = "FROM choose_k('customers', range(2, 6), features := ['age', 'income']) ORDER BY k"
    figure = plot.choose_k(shop.sql(f"{query} DESC"))
    for axes, measure in zip(figure.axes, ("sse", "ccc", "pseudo_f", "silhouette"), strict=True):
        assert axes.lines[0].get_ydata() == pytest.approx(column(shop, f"SELECT {measure} {query}"))
        assert axes.lines[1].get_xdata() == [3, 3]
    assert "No clear clusters" in caption(plot.choose_k(shop.sql("FROM choose_k((FROM range(300)), [2, 3])")))


def test_the_k_distance_caption_agrees_with_dbscan(shop):
    space = "features := ['age', 'income'], scale := 'zscore', metric := 'euclidean'"
    figure = plot.k_distance(shop.sql(f"FROM neighbors('customers', 'id', 4, {space})"))
    eps, least, cores = re.search(r"eps = ([\d.]+)\. .* = (\d+), (\d+)%", caption(figure)).groups()
    assert int(cores) == round(
        100 * value(shop, f"SELECT avg(is_core::INT) FROM dbscan('customers', {eps}, {least}, {space})")
    )
    assert 70 < int(cores) < 99 and len(figure.axes[0].lines[0].get_ydata()) == 1000


def test_the_dendrogram_keeps_neighbours_together_and_folds(con):
    con.execute("CREATE TABLE t AS FROM (VALUES ('a', 0), ('x', 100), ('b', 1), ('y', 103), ('c', 10)) AS v(id, x)")
    merges = con.sql("FROM dendrogram('t', linkage := 'single', scale := 'none', id := 'id') ORDER BY step DESC")
    axes = plot.dendrogram(merges, k=2).axes[0]
    assert re.fullmatch("(xy|yx)?(c(ab|ba)|(ab|ba)c)(xy|yx)?", "".join(texts(axes.get_yticklabels())))
    assert [fork[1, 0] for fork in axes.collections[0].get_segments()] == [1, 3, 9, 90]
    assert 9 < axes.lines[0].get_xdata()[0] < 90
    folded = plot.dendrogram(merges, leaves=3)
    assert sorted(texts(folded.axes[0].get_yticklabels())) == ["(2 rows)", "(2 rows)", "c"]
    assert "last 2 of 4 merges" in caption(folded)


def test_a_small_tree_is_drawn_whole(con):
    con.execute("CREATE TABLE t AS SELECT range AS x, if(x < 30, 'low', 'high') AS y FROM range(100)")
    figure = plot.tree(con.sql("FROM tree_fit('t', 'y')"))
    assert np.reshape(texts(figure.axes[0].texts), (3, 4)).tolist() == [
        ["x", "≤ 29", "→ low", "100% of 30 rows"],
        ["x", "> 29", "→ high", "100% of 70 rows"],
        ["", "All rows", "→ high", "70% of 100 rows"],
    ]
    assert "nodes" not in caption(figure)


@pytest.mark.parametrize("algorithm", ["c45", "cart"])
def test_a_large_tree_accounts_for_every_node(con, algorithm):
    con.execute(
        f"""CREATE TABLE t AS SELECT 'kind ' || range % 40 AS kind, range // 40 AS x, hash(kind || x // 5) % 3 AS y FROM range(4000);
        CREATE TABLE models AS FROM tree_fit('t', 'y', prune := false, min_leaf := 1, algorithm := '{algorithm}')"""
    )
    figure, nodes = plot.tree(con.table("models")), value(con, "SELECT nodes FROM models")
    labels = texts(figure.axes[0].texts)
    drawn = sum(text.startswith("→") for text in labels) - sum(text.endswith("other values") for text in labels)
    hidden = sum(int(text.replace(",", "")) for text in labels if text.startswith("+"))
    assert nodes > 700 and drawn < 30 and drawn + hidden == nodes
    assert f"{drawn} of the {nodes:,} nodes" in caption(figure)


def test_the_matrix_has_actual_classes_as_rows_and_keeps_the_rest(con):
    con.execute(
        "CREATE TABLE t AS FROM (VALUES ('a', 'a'), ('a', 'a'), ('a', 'b'), ('a', NULL), ('b', 'b')) AS v(y, prediction)"
    )
    axes = plot.confusion_matrix(con.sql("FROM confusion_matrix('t', 'y')")).axes[0]
    assert texts(axes.get_xticklabels()) == ["a", "b", "NULL"]
    assert texts(axes.texts) == ["2\n50%", "1\n25%", "1\n25%", "0\n0%", "1\n100%", "0\n0%"]
    largest = plot.confusion_matrix(con.sql("FROM confusion_matrix('t', 'y')"), top=1)
    assert texts(largest.axes[0].texts) == ["2\n50%", "1\n25%", "1\n25%"] and "of 2 classes" in caption(largest)


def test_each_roc_curve_has_its_area(shop):
    figure = plot.roc_curve(
        shop.sql("FROM roc_curve('tested', 'churned', true, group_by := ['plan']) ORDER BY random()")
    )
    for plan in ("basic", "plus"):
        area = roc_auc_score(*zip(*rows(shop, "SELECT churned, score FROM tested WHERE plan = ?", plan), strict=True))
        assert f"{plan}: area {area:.3f}" in texts(figure.axes[0].get_legend().texts)


def test_dollars_and_underscores_stay_text():
    names = [r"$\nonsense$", "_hidden", "$1 to $2"]
    figure = plot.clusters(pa.table({"$x$": [1, 2, 3], "pc2": [1, 2, 3], "cluster": names}), "$x$")
    figure.savefig(io.BytesIO(), format="png")
    shown = [text for text in figure.findobj(Text) if "$" in text.get_text() or "_" in text.get_text()]
    assert len(shown) == 4 and not any(text.get_parse_math() for text in shown)


def test_a_dataframe_is_taken_and_a_notebook_gets_a_picture(shop):
    figure = plot.rule_graph(shop.sql("FROM apriori('sales', 0.05, 0.6)").df(), top=3)
    assert len(figure.axes[0].collections[0].get_offsets()) == 3 and figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "query", "message"),
    [
        (plot.rules, "FROM sales", "result of apriori, with 'support'.*'order_id'"),
        (plot.rules, "FROM apriori('sales', 0.9, 0.9)", "no rows"),
        (plot.clusters, "SELECT 1 AS cluster, 'a' AS pc1, 1 AS pc2", "'pc1' must hold numbers"),
        (plot.clusters, "SELECT NULL::INT AS cluster, 1 AS pc1, 1 AS pc2", "no row has"),
        (plot.choose_k, "FROM choose_k('customers', [2], group_by := ['plan'])", "several groups"),
        (plot.dendrogram, "FROM dendrogram('products') WHERE step > 3", "steps are missing"),
        (plot.tree, "FROM tree_fit('history', 'churned', group_by := ['plan'])", "3 models"),
        (plot.tree, "FROM kmeans_fit('customers', 2)", "'kmeans' model"),
        (plot.roc_curve, "FROM roc_curve((FROM tested WHERE churned), 'churned', true)", "positive and negative"),
        (lambda result: plot.rule_graph(result, top=0), "FROM sales", "top must be at least 1"),
    ],
)
def test_a_wrong_result_is_explained(shop, draw, query, message):
    with pytest.raises(ValueError, match=message):
        draw(shop.sql(query))


def test_sql_text_is_not_a_result():
    with pytest.raises(TypeError, match=r"con\.sql"):
        plot.rules("FROM apriori('sales', 0.01, 0.5)")


def test_numbers_and_names_are_spelled_truthfully():
    assert list(map(percent, (0, 0.00042, 0.5, 0.9996, 1))) == ["0%", "0.042%", "50%", "99.96%", "100%"]
    assert list(map(number, (0, 0.012345, 100, -1234.56, 1e20))) == ["0", "0.0123", "100", "-1,235", "1e+20"]
    one, other = (shortened("a very long name " * 9 + end, 20) for end in "12")
    assert one != other and width(one) <= 20 and shortened("a\nb", 20) == r"a\nb"


def test_the_extra_is_loaded_on_use_and_named_if_missing():
    printed = run_python("""
import sys, dbmine
from dbmine.report.command import main
print("matplotlib" in sys.modules)
sys.modules["matplotlib"], sys.stderr = None, sys.stdout
try:
    dbmine.plot
except ImportError as error:
    print(error)
print(main(["rules", "sales.csv", "-o", "page.html"]))
""")
    advice = 'plots and reports need matplotlib. In a clone of dbmine, run: pip install ".[plot]"'
    assert printed.splitlines() == ["False", advice, f"dbmine report: {advice}", "1"]


def test_the_manual_makes_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(Path(__file__).parents[1] / "docs" / "plots.md", "python"))
    exec(code, {})
    assert {path.name for path in tmp_path.iterdir()} == set(re.findall(r'savefig\("(.*?)"', code))
