"""Sweeps too large for every run. Each run takes the same sample, and DBMINE_SWEEP=all takes everything."""

import os
import random
import re

import duckdb

from dbmine.functions.catalog import FUNCTIONS

IS_FULL = os.environ.get("DBMINE_SWEEP") == "all"
_OURS = re.compile(
    rf"(Invalid Input Error: |Conversion Error: Could not convert string ['\"])({'|'.join(each.name for each in FUNCTIONS)}): "
)


def thinned(cases, count, seed=0):
    cases = list(cases)
    return cases if IS_FULL or len(cases) <= count else random.Random(seed).sample(cases, count)


def outcome(con, query):
    """The rows, or the message of an error that dbmine meant to give."""
    try:
        return con.execute(query).fetchall()
    except duckdb.Error as error:
        message = str(error)
    assert _OURS.match(message) and not re.search("internal error|Python|Traceback", message), (
        f"{query}\n{message[:500]}"
    )
    return message
