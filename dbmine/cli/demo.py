"""`dbmine demo`: the five core functions on a synthetic shop."""

import re
from importlib.resources import files

from dbmine.cli.output import say
from dbmine.cli.session import Session
from dbmine.connection import Connection
from dbmine.functions import clustering, rules, scalars, trees

_TOUR = (
    ("Which products sell together?", rules.APRIORI),
    ("What kinds of customer are there?", clustering.KMEANS),
    ("Who is about to leave, and why?", trees.TREE_CLASSIFY),
    ("Whose tastes are closest to tea and jam?", scalars.JACCARD),
    ("Whose income stands out?", scalars.ZSCORE),
)


def create_shop(connection: Connection) -> None:
    connection.execute(files("dbmine.cli").joinpath("shop.sql").read_text(encoding="utf-8"))


def run_demo(session: Session) -> None:
    create_shop(session.connection)
    say("A synthetic shop's tables include sales (order_id, product), customers, and history (past customers).")
    for question, function in _TOUR:
        lines = re.sub(r" (FROM|QUALIFY|GROUP BY|ORDER BY) ", r"\n\1 ", function.example)
        say(f"\n-- {question}\n{lines};")
        session.run_script(function.example)
