"""The served database, with its files and configuration locked."""

from pathlib import Path
from typing import Any, Self

import dbmine
from dbmine.server.errors import StartError
from dbmine.server.options import Options
from dbmine.syntax import literal, render

_CONFIGURATION = {
    "python_enable_replacements": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
}
_BUILT_IN = "SELECT DISTINCT lower(function_name) FROM duckdb_functions() WHERE database_name = 'system'"
_SESSION_SETTINGS = ["TimeZone", "search_path", "schema"]


class Database:
    def __init__(self, options: Options) -> None:
        self.options = options
        for path in options.allowed_paths:
            if not path.exists():
                raise StartError(f"--allow-path names {path}, which does not exist.")
        if not options.write and not Path(options.database).is_file():
            raise StartError(f"there is no file {options.database}. To create it, add --write.")
        limits = {"memory_limit": options.memory_limit, "threads": options.threads}
        configuration = _CONFIGURATION | {name: value for name, value in limits.items() if value}
        self._root = dbmine.connect(options.database, read_only=not options.write, config=configuration)
        ((self.name,),) = self._root.execute("SELECT current_database()").fetchall()
        self.built_in = frozenset(name for (name,) in self._root.execute(_BUILT_IN).fetchall())
        """The names of DuckDB's functions, and of our UDFs."""
        self._lock()

    def _lock(self) -> None:
        """DuckDB adds its own file and its temp_directory to what is allowed, so spilling goes on working."""
        paths = [path.resolve() for path in self.options.allowed_paths]
        settings: dict[str, Any] = {
            "allowed_directories": [str(path) for path in paths if path.is_dir()],
            "allowed_paths": [str(path) for path in paths if not path.is_dir()],
            "allowed_configs": _SESSION_SETTINGS,
            "enable_external_access": False,
            "lock_configuration": True,
        }
        for name, value in settings.items():
            self._root.execute(f"SET {name} = {render(literal(value))}")

    def connect(self) -> dbmine.Connection:
        return self._root.cursor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._root.close()
