"""Data mining as SQL functions inside DuckDB."""

from dbmine.connection import Connection, connect
from dbmine.engine.registration import register
from dbmine.rewrite import expand

__all__ = ["Connection", "connect", "expand", "register"]
