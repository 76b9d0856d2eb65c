"""`dbmine report`: its findings are true, its SQL reproduces them, and it fails cleanly."""

import html
import re
from pathlib import Path

import duckdb
import pytest

import dbmine
from dbmine.cli.demo import create_shop
from dbmine.report.command import main
from dbmine.report.conditions import in_words
from tests.helpers import records, rows, value


class Page:
    def __init__(self, *arguments):
        assert main([*arguments, "-o", "page.html"]) == 0
        self.html = Path("page.html").read_text(encoding="utf-8")
        self.findings, self.method = (plain(self.section(name)) for name in ("findings", "method"))
        self.sql = html.unescape(re.search("<pre>(.*)</pre>", self.section("sql"), re.DOTALL)[1])

    def section(self, name):
        return re.search(f'<section id="{name}".*?</section>', self.html, re.DOTALL)[0]

    def table(self, *headings):
        for table in re.findall("<table>.*?</table>", self.html, re.DOTALL):
            cells = [
                list(map(plain, re.findall("<t[hd].*?</t[hd]>", row))) for row in re.findall("<tr>(.*?)</tr>", table)
            ]
            if tuple(cells[0][: len(headings)]) == headings:
                return cells[1:]
        raise AssertionError(f"no table has {headings}")


def plain(markup):
    return " ".join(html.unescape(re.sub("<.*?>", "", markup)).split())


def saved(query, name="rows.parquet"):
    with duckdb.connect() as connection:
        connection.sql(query).write_parquet(name)
    return name


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("shop") / "shop.duckdb")
    with dbmine.connect(path) as connection:
        create_shop(connection)
    return path


@pytest.fixture
def shop(database):
    """While it is open, the file can't be opened for writing."""
    with dbmine.connect(database, read_only=True) as connection:
        yield connection


def test_rules_are_true_and_their_sql_gives_them_again(shop, database):
    page = Page("rules", "sales", "--database", database)
    told = re.findall(r"Of the ([\d,]+) baskets with (.*?), (\d+)% also have (\w+)\.", page.findings)
    assert len(told) >= 3 and not any("crisps and" in antecedent for _, antecedent, _, _ in told)
    for count, antecedent, confidence, consequent in told:
        baskets = "FROM (SELECT list(product) AS items FROM sales GROUP BY order_id) WHERE list_has_all(items, ?)"
        ((having, share),) = rows(
            shop, f"SELECT count(*), avg((? IN items)::INT) {baskets}", consequent, antecedent.split(" and ")
        )
        assert (count, confidence) == (f"{having:,}", f"{100 * share:.0f}")
    assert "No support was given" in page.method and "The least confidence is 50%, since" in page.method
    shop.execute(page.sql)
    again = rows(
        shop, "SELECT array_to_string(antecedent, ' and '), consequent[1], format('{:,}', count) FROM report_rules"
    )
    assert sorted(again) == sorted(tuple(row[:3]) for row in page.table("If", "Then"))


def test_given_thresholds_give_all_of_aprioris_rules(shop, database):
    page = Page(
        "rules",
        "order_lines",
        "--database",
        database,
        "--tid=order_id",
        "--item=product",
        "--minsup=0.002",
        "--minconf=0.2",
    )
    total = value(shop, "SELECT count(*) FROM apriori('sales', 0.002, 0.2)")
    assert f"the {total:,} rules found" in page.findings and f"the first 1,000 of {total:,}" in page.html
    assert ["store", "VARCHAR", "Skipped: neither the basket nor the item", "0"] in page.table("Column")


def test_random_baskets_have_no_findings():
    source = saved("SELECT range // 5 AS tid, hash(range || '') % 40 AS item FROM range(5000)")
    page = Page("rules", source, "--minconf", "0.15")
    assert page.findings.startswith("No link stands out") and "also have" not in page.findings
    assert {row[-1] for row in page.table("If")} == {"no"}
    assert Page("rules", source, "--minsup", "0.9").findings.startswith("No rule reaches the thresholds")


def test_baskets_can_be_lines_or_attributes(database):
    Path("it's.txt").write_text("tea;jam\nbeer;crisps\n" * 50)
    assert "Of the 50 baskets with jam, 100% also have tea" in Page("rules", "it's.txt", "--lines", ";").findings
    page = Page("rules", "history", "--database", database, "--attributes", "--consequent", "churned=true")
    assert {row[1] for row in page.table("If")} == {"churned=true"} and "visits=" in page.findings
    page = Page("rules", "history", "--database", database, "--attributes", "--consequent", "churned", "--minconf=0.5")
    assert {row[1] for row in page.table("If")} == {"churned=true", "churned=false"}


def test_clusters_are_found_and_their_sql_gives_them_again(shop, database):
    page = Page("clusters", "customers", "--database", database)
    assert page.findings.startswith("The 1,000 rows fall into 3 clusters") and "each from 2 to 10" in page.method
    shop.execute(page.sql)
    query = "SELECT cluster, count(*), avg(income) FROM {} GROUP BY ALL ORDER BY cluster"
    found = rows(shop, query.format("report_clusters"))
    assert found == rows(shop, query.format("kmeans('customers', 3)"))
    assert all(f"Cluster {cluster} ({size} rows" in page.findings for cluster, size, _ in found)
    assert f"high income (mean {found[1][2]:,.0f}," in page.findings
    uses = {name: use for name, _, use, _ in page.table("Column")}
    assert uses["age"] == "Feature" and "key" in uses["id"] and "--features" in uses["plan"]


def test_even_rows_and_outliers_are_not_called_clusters():
    even = "SELECT hash(range || 'x') % 1000 AS x, hash(range || 'y') % 1000 AS y FROM range(1000)"
    assert Page("clusters", saved(even)).findings.startswith("No clear clusters")
    assert "not clear clusters" in Page("clusters", saved(even), "-k", "5").findings
    capped = saved(f"{even} UNION ALL SELECT 99999, 99999 FROM range(5)")
    assert "only 5 lie apart" in Page("clusters", capped, "-k", "2").findings


def test_skipped_rows_are_counted_and_taken_names_do_no_harm(con):
    source = saved(
        'SELECT \'row \' || range AS name, 7 AS cluster, range % 2 * 50 + range % 5 AS pc1, range % 3 AS "a\'""b", '
        "if(range < 4, 'nan'::DOUBLE, range % 2) AS x FROM range(100)"
    )
    page = Page("clusters", source, "-k", "2", "--label", "name")
    assert "Left out for a missing value: 4 rows" in page.findings and "Most typical: row " in page.findings
    assert ["x", "DOUBLE", "Feature", "4"] in page.table("Column")
    con.execute(page.sql)
    assert rows(con, "SELECT count(mined_cluster), max(cluster) FROM report_clusters") == [(96, 7)]


def test_a_tree_is_judged_on_rows_that_it_has_not_seen(shop, database):
    page = Page("tree", "history", "--database", database, "--target", "CHURNED")
    shop.execute(page.sql)
    assert rows(shop, "SELECT count(*), count(DISTINCT id) FROM (FROM report_train UNION ALL FROM report_test)") == [
        (2000, 2000)
    ]
    right = value(
        shop, "SELECT avg((prediction = churned)::INT) FROM tree_classify('report_train', 'churned', 'report_test')"
    )
    assert f"churned better than guessing. It is right on {right:.1%} of 600 rows" in page.findings
    leaves = [
        [
            plain(in_words(leaf["condition"])),
            str(leaf["prediction"]).lower(),
            f"{leaf['covered']:,.0f}",
            f"{leaf['confidence']:.0%}",
        ]
        for leaf in records(shop, "FROM tree_rules('report_model') ORDER BY covered DESC")
    ]
    assert page.table("Where") == leaves


def test_a_tree_of_noise_is_not_praised():
    source = saved(
        "SELECT 'row ' || range AS name, range % 97 AS score, range AS fold, nullif(hash(range || '') % 4, 3) AS y FROM range(600)"
    )
    page = Page("tree", source, "--target", "y")
    assert re.match("The tree predicts y (no|not clearly) better than guessing", page.findings)
    assert "largest group" not in page.findings and "for lack of a target" in page.findings
    assert "text in which most rows differ: name." in page.findings
    assert "each of 10 parts" in page.method and "most rows have a value of their own" in page.method


def test_a_class_too_rare_to_test_is_owned_up_to():
    page = Page("tree", saved("SELECT range AS x, range = 5 AS y FROM range(3000)"), "--target", "y")
    assert "no better than guessing" in page.findings and "not tested: 1 class." in page.findings


def test_a_leaked_target_is_pointed_out_and_keys_stay_together(con):
    source = saved("SELECT range // 10 AS person, person % 2 AS refund, refund = 1 AS gone FROM range(3000)")
    page = Page("tree", source, "--target", "gone", "--key", "person")
    assert "refund all but decides the answer" in page.findings
    con.execute(page.sql)
    assert rows(con, "FROM report_train SEMI JOIN report_test USING (person)") == []


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("a > -1 AND a <= 2.5 AND b = 'x''y'", "a is above -1 but at most 2.5 and b is x'y"),
        (
            "(a >= 1 AND NOT isnan(a) OR coalesce(isnan(a), true)) AND NOT b",
            "(a is at least 1 or a is missing) and b is false",
        ),
        ("NOT a IN ('x', 'y') AND b <> 'z' AND c", "a is none of {x, y}, b is not z and c is true"),
        ("a NOT IN ('x', 'y') AND b IS NOT NULL", "a is none of {x, y} and b is known"),
        ("a < CAST('2026-01-02' AS DATE) OR a IS NULL", "a is below 2026-01-02 or a is missing"),
    ],
)
def test_conditions_keep_their_meaning_in_words(condition, words):
    assert plain(in_words(condition)) == words


@pytest.mark.parametrize(
    ("query", "arguments", "mention"),
    [
        ("SELECT 1 AS x WHERE false", "clusters rows.parquet", "has no rows"),
        ("SELECT 1 AS x", "clusters absent.csv", "absent.csv"),
        ("SELECT 1 AS x", "clusters customers", "--database"),
        ("SELECT 1 AS x", "clusters t --database absent.duckdb", "does not exist"),
        ("SELECT 1 AS x", "clusters rows.parquet", "too few"),
        ("SELECT 1 AS x", "clusters rows.parquet -k 1", "at least 2"),
        ("SELECT 'a' AS x", "clusters rows.parquet", "--features"),
        ("SELECT if(range < 50, range, NULL) AS x FROM range(99)", "clusters rows.parquet", "--missing impute"),
        ("SELECT 1 AS a, 2 AS b, 3 AS c", "rules rows.parquet", "--tid and --item"),
        ("SELECT 1 AS tid, NULL::INT AS item", "rules rows.parquet", "no baskets"),
        ("SELECT 1 AS tid, 2 AS item", "rules rows.parquet --minsup 5", "minsup must be"),
        ("SELECT 1 AS tid, 2 AS item", "rules rows.parquet --consequent jam", "'jam', which is in no basket"),
        ("SELECT 1 AS x, 2 AS y", "tree rows.parquet --target z", "'x', 'y'"),
        ("SELECT 1 AS x, 2 AS y", "tree rows.parquet --target y", "nothing to learn"),
        ("SELECT range AS x, x / 3 AS y FROM range(50)", "tree rows.parquet --target y", "discretize"),
        ("SELECT 1 AS x", "clusters rows.parquet -o absent/page.html", "cannot write absent/page.html"),
        ("SELECT 1 AS x", "clusters rows.parquet -o .", "not a regular file"),
        ("SELECT 1 AS x", "clusters rows.parquet -o rows.parquet", "holds the data"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(capsys, query, arguments, mention):
    saved(query)
    Path("page.html").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    kind, *rest = arguments.split()
    assert main([kind, "-o", "page.html", *rest]) == 1
    printed = capsys.readouterr()
    assert mention in printed.err and not printed.out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "way_out"),
    [
        ("clusters -k 2", "--exclude size"),
        ("clusters -k 2 --features x,y,size", "--text-columns size"),
        ("tree --target y", "--text-columns size"),
        ("rules --tid x --item size", "--text-columns size"),
    ],
)
def test_numbers_read_as_text_are_refused_with_a_flag_that_works(capsys, arguments, way_out):
    source = saved(
        "SELECT range // 3 AS x, range % 2 AS y, if(range % 20, (range % 9)::TEXT, 'NA') AS size FROM range(200)"
    )
    assert main([*arguments.split(), source, "-o", "page.html"]) == 1 and way_out in capsys.readouterr().err
    assert Page(*arguments.split(), source, *way_out.split()).findings


def test_a_failed_write_leaves_the_earlier_page(monkeypatch, capsys):
    def fill_the_disk(path, text, **options):
        path.write_bytes(text[:100].encode())
        raise OSError("No space left on device")

    source = saved("SELECT 1 AS tid, 2 AS item")
    Path("page.html").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    assert main(["rules", source, "-o", "page.html"]) == 1 and "No space" in capsys.readouterr().err
    assert Path("page.html").read_text() == "earlier" and len(list(Path().iterdir())) == 2


def test_wrong_arguments_exit_with_2(capsys):
    assert main(["tree", "rows.csv", "-o", "page.html"]) == 2 and "--target" in capsys.readouterr().err
    assert main(["rules", "rows.csv", "-o", "page.html", "--minsup", "nan"]) == 2
