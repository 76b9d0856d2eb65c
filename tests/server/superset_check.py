"""python -m tests.server.superset_check ENVIRONMENT FOLDER: Superset browses the demo's shop, and charts two fits.

ENVIRONMENT is a virtual environment with Superset. FOLDER gets its state, its log and the screenshots.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import dbmine
from benchmarks.serving import running
from dbmine.cli.demo import create_shop
from tests.server.helpers import eventually

# Superset's pages have a tracking pixel built in. This policy keeps the browser from asking for it.
CONFIGURATION = """
SECRET_KEY = {secret!r}
WTF_CSRF_ENABLED = False
TALISMAN_CONFIG = dict(
    content_security_policy="default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
    force_https=False,
    session_cookie_secure=False,
)
"""
BROWSER_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--window-size=1500,900"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FETCH = """const [path, body, done] = arguments;
const sent = body ? {method: 'POST', headers: {'Content-Type': 'application/json'}, body} : {};
fetch('/api/v1/' + path, sent).then(async answer => done([answer.ok, await answer.text()]));"""


def metric(expression):
    return {"expressionType": "SQL", "sqlExpression": expression, "label": expression}


CHARTS = {
    "kmeans": (
        "SELECT * FROM kmeans('customers', 3, features := ['age', 'income'])",
        {
            **{"viz_type": "bubble_v2", "entity": "id", "series": "cluster", "max_bubble_size": "5"},
            **{"x": metric("max(age)"), "y": metric("max(income)"), "size": metric("count(*)"), "row_limit": 5000},
        },
    ),
    "apriori": (
        """SELECT array_to_string(antecedent, ', ') || ' => ' || array_to_string(consequent, ', ') AS rule, lift
        FROM apriori('sales', 0.02, 0.5)""",
        {
            **{"viz_type": "echarts_timeseries_bar", "x_axis": "rule", "metrics": [metric("max(lift)")]},
            **{"orientation": "horizontal", "x_axis_sort": "max(lift)", "row_limit": 12},
        },
    ),
}


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def superset(environment, folder, password):
    configuration = folder / "superset_config.py"
    configuration.write_text(CONFIGURATION.format(secret=secrets.token_hex(32)))
    variables = {"SUPERSET_HOME": str(folder), "SUPERSET_CONFIG_PATH": str(configuration), "FLASK_APP": "superset"}
    program = environment / "bin" / "superset"
    user = "--username admin --firstname A --lastname B --email admin@example.com"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (folder / "superset.log").open("w") as log:
        options = {"env": os.environ | variables, "cwd": folder, "stdout": log, "stderr": log}
        for step in ("db upgrade", f"fab create-admin {user} --password {password}", "init"):
            subprocess.run([program, *step.split()], check=True, **options)
        with subprocess.Popen([program, "run", "-h", "127.0.0.1", "-p", str(port)], **options) as process:
            try:
                eventually(lambda: is_open(port), 180)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in BROWSER_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def check(browser, site, password, server, folder):
    def shown(selector):
        return WebDriverWait(browser, 120).until(lambda _: browser.find_element(By.CSS_SELECTOR, selector))

    def ask(path, **body):
        succeeded, text = browser.execute_async_script(FETCH, path, json.dumps(body) if body else None)
        assert succeeded, f"{path}: {text}"
        return json.loads(text)

    browser.set_script_timeout(120)
    browser.get(f"{site}/login/")
    shown("#username").send_keys("admin")
    shown("#password").send_keys(password + "\n")
    WebDriverWait(browser, 120).until(lambda _: "welcome" in browser.current_url)

    address = f"postgresql://dbmine:{server.password}@127.0.0.1:{server.port}/shop"
    database = ask("database/", database_name="shop", sqlalchemy_uri=address)["id"]
    assert "main" in ask(f"database/{database}/schemas/")["result"]
    tables = [each["value"] for each in ask(f"database/{database}/tables/?q=(schema_name:main)")["result"]]
    assert tables == ["customers", "history", "order_lines", "products", "sales"], tables
    columns = [each["name"] for each in ask(f"database/{database}/table_metadata/?name=sales&schema=main")["columns"]]
    assert columns == ["order_id", "product"], columns
    print("Tables:", *tables)

    for name, (query, form) in CHARTS.items():
        assert ask("sqllab/execute/", database_id=database, schema="main", sql=query, queryLimit=5)["data"]
        dataset = ask("dataset/", database=database, schema="main", table_name=name, sql=query)["id"]
        source = {"datasource_id": dataset, "datasource_type": "table"}
        chart = ask("chart/", slice_name=name, viz_type=form["viz_type"], params=json.dumps(form), **source)["id"]
        browser.get(f"{site}/explore/?slice_id={chart}")
        shown(".chart-container canvas")
        browser.execute_async_script("setTimeout(arguments[0], 3000)")  # The chart is drawn with an animation.
        browser.save_screenshot(folder / f"{name}.png")
        print("Charted:", folder / f"{name}.png")


def main(environment, folder):
    folder.mkdir()
    with dbmine.connect(folder / "shop.duckdb") as connection:
        create_shop(connection)
    password = secrets.token_hex()
    with (
        running(folder / "shop.duckdb") as server,
        superset(environment, folder, password) as site,
        chromium() as browser,
    ):
        try:
            check(browser, site, password, server, folder)
        except Exception:
            browser.save_screenshot(folder / "failure.png")
            raise


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
