import json
import os
from pathlib import Path

import pytest

import dbmine


@pytest.fixture
def con():
    with dbmine.connect() as connection:
        yield connection


class Reference:
    """Real data sets, and what other programs answer on them."""

    def __init__(self, folder):
        self.folder = folder

    def answers(self, name):
        return json.loads((self.folder / "reference" / f"{name}.json").read_text())

    def path(self, relative):
        return str(self.folder / relative)


@pytest.fixture(scope="session")
def reference():
    if "DBMINE_DATA" not in os.environ:
        pytest.skip("set DBMINE_DATA to a folder with the reference data, which is not distributed with dbmine")
    return Reference(Path(os.environ["DBMINE_DATA"]))
