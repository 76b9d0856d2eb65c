"""Reports as headless Chromium shows them."""

import json
import os
import shutil

import duckdb
import pytest

from dbmine.report.command import main

webdriver = pytest.importorskip("selenium.webdriver", reason="install selenium to open reports in a browser")

TAG, FORMULA, CHINESE = "<img src=x>", "$5 or $10", "全脂牛奶"
LONG = "Free-range extra large brown eggs from the valley farm, in a box of twelve, number "
NAMES = [TAG, "</svg></script>", FORMULA, CHINESE, "حليب", f"{LONG}1", f"{LONG}2", "W" * 150]
_NAME = "$names[1 + (range + (hash(range || '') % 9 = 0)::INT) % 8]"
_NUMBERS = f'range % 8 * 1e7 + hash(range || \'a\') % 9e6 AS "{TAG}", hash(range || \'b\') % 50 AS "{LONG}", range % 8 AS "{FORMULA}"'
SYNTHETIC = {
    "rules": (f"SELECT range // 2 AS tid, {_NAME} AS item FROM range(4000)", []),
    "clusters": (f"SELECT {_NAME} || range AS name, {_NUMBERS} FROM range(40)", ["-k", "8"]),
    "tree": (f"SELECT {_NAME} AS y, $names[1 + range % 8] AS \"{LONG}s\", {_NUMBERS} FROM range(900)", ["--target", "y"]),
}  # fmt: skip
PUBLIC = {
    "Groceries": ["rules", "baskets/groceries"],
    "150,000 rules": ["rules", "baskets/groceries", "--minsup=0.0006", "--minconf=0.1"],
    "adult": ["tree", "tables/adult_train", "--target=class"],
    "USArrests": ["clusters", "tables/USArrests"],
}
# Slanted labels are left out, since their upright boxes overlap where their letters don't.
_CLASHES = """
const clashes = [];
for (const svg of document.querySelectorAll("svg")) {
  const frame = svg.getBoundingClientRect();
  const boxes = [...svg.querySelectorAll("text")]
    .filter((text) => text.textContent.trim() && Math.abs(text.getCTM().a * text.getCTM().b) < 1e-6)
    .map((text) => [text.textContent, text.getBoundingClientRect()]);
  boxes.forEach(([text, a], place) => {
    if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1 || a.bottom > frame.bottom + 1)
      clashes.push([text, "the edge"]);
    for (const [other, b] of boxes.slice(0, place))
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 4)
        clashes.push([text, other]);
  });
}
return clashes;
"""


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("install chromium and chromium-driver to open reports in a browser")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")
    for flag in ("--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet)):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # It refuses to start as root otherwise.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
            yield opened


def set_width(browser, width):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)


def open_soundly(browser, page, *arguments):
    """The page asks for nothing, logs nothing, has no clashing labels, and fits a phone."""
    assert main([*arguments, "-o", str(page)]) == 0 and page.stat().st_size < 5e6
    set_width(browser, 1000)
    browser.get(page.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    urls = {each["request"]["url"] for each in requests if each["documentURL"] == page.as_uri()}
    assert {url for url in urls if not url.startswith("data:")} == {page.as_uri()}
    assert browser.get_log("browser") == []
    assert browser.find_elements("css selector", "figure svg")
    assert browser.execute_script(_CLASHES) == []
    set_width(browser, 380)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 380
    set_width(browser, 1000)


def open_synthetic(browser, folder, kind, query, options):
    with duckdb.connect() as connection:
        connection.sql(query, params={"names": NAMES}).write_parquet(str(folder / "<b>.parquet"))
    open_soundly(browser, folder / "page.html", kind, str(folder / "<b>.parquet"), *options)


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


@pytest.mark.parametrize("kind", SYNTHETIC)
def test_awkward_names_show_as_text(browser, tmp_path, kind):
    open_synthetic(browser, tmp_path, kind, *SYNTHETIC[kind])
    assert not browser.find_elements("css selector", "img, b") and len(texts(browser, "script")) == 1
    assert browser.find_element("tag name", "h1").text.endswith("<b>.parquet")
    assert TAG in browser.find_element("tag name", "main").text and TAG in texts(browser, "td")
    drawn = texts(browser, "svg text")
    assert TAG in drawn and FORMULA in drawn and any(CHINESE in text for text in drawn)


def test_a_long_table_can_be_searched_and_sorted(browser, tmp_path):
    query = "SELECT range // 4 AS tid, $names[1 + (hash(range || '') % 8)::INT] AS item FROM range(2000)"
    open_synthetic(browser, tmp_path, "rules", query, ["--minsup=0.02", "--minconf=0.1"])
    everything = texts(browser, ".long tbody tr")
    browser.find_element("css selector", ".filter input").send_keys("<IMG")
    found = texts(browser, ".long tbody tr:not([hidden])")
    assert 0 < len(found) < len(everything) and found == [row for row in everything if TAG in row]
    browser.find_element("xpath", "//button[.='Count']").click()
    counts = list(map(int, texts(browser, ".long td:nth-child(3)")))
    assert counts == sorted(counts, reverse=True) and browser.get_log("browser") == []


@pytest.mark.parametrize("name", PUBLIC)
def test_reports_on_public_data_are_readable(browser, reference, tmp_path, name):
    kind, file, *options = PUBLIC[name]
    open_soundly(browser, tmp_path / "page.html", kind, reference.path(f"data/{file}.parquet"), *options)
