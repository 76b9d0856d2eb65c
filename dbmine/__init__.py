"""Data mining as SQL functions inside DuckDB."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from dbmine.connection import Connection, connect
from dbmine.engine.registration import register
from dbmine.rewrite import expand

__all__ = ["Connection", "connect", "expand", "register"]

if TYPE_CHECKING:
    from dbmine import plot as plot
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "plot":  # On first use, since matplotlib is optional and slow to import.
            return import_module("dbmine.plot")
        raise AttributeError(f"module 'dbmine' has no attribute {name!r}")
