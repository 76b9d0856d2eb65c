"""How much a call may hold in memory, and where the rest goes."""

import weakref
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from dbmine.compute.sizes import show_bytes
from dbmine.compute.spill import Spill
from dbmine.errors import MiningError

_LARGEST_BLOCK = 1 << 24


class Settings(NamedTuple):
    """DuckDB's, as a call starts."""

    limit: int = 1 << 62
    used: int = 0
    directory: str = ""
    most_spilled: int | None = None
    is_encrypted: bool = False


class Memory:
    def __init__(self, settings: Settings = Settings(), database: int | None = None) -> None:  # noqa: B008
        self._settings, self.limit = settings, settings.limit
        self.claimed = 0
        """What the rows fed so far will take during the fit."""
        self._sharers = _sharers[database] if database is not None else {}
        self._sharers[id(self)] = weakref.ref(self)
        weakref.finalize(self, self._sharers.pop, id(self))

    @property
    def room(self) -> int:
        """The limit, less what DuckDB and the database's other calls hold. DuckDB can give up some of its own."""
        others = sum(other.claimed for ref in self._sharers.copy().values() if (other := ref()) and other is not self)
        return max(self.limit - min(self._settings.used, self.limit * 3 // 4) - others, self.limit // 16)

    def block_bytes(self, threads: int) -> int:
        return min(_LARGEST_BLOCK, self.limit // (32 * threads))

    @property
    def can_spill(self) -> bool:
        return bool(self._settings.directory) and not self._settings.is_encrypted

    @cached_property
    def spill(self) -> Spill:
        return Spill(self._settings.directory, self._settings.most_spilled)

    def require(self, size: int, advice: str) -> None:
        if size > self.limit:
            raise self.refusal(f"about {show_bytes(size)}", advice)

    def refusal(self, need: str, advice: str) -> MiningError:
        return MiningError(
            f"it needs {need} of memory, and memory_limit is {show_bytes(self.limit)}. Raise that, or {advice}."
        )

    @property
    def spill_advice(self) -> str:
        if self._settings.is_encrypted:
            return "turn temp_file_encryption off, since dbmine's spill files are not encrypted"
        return "SET a temp_directory for it to spill to"


_sharers: defaultdict[int, dict[int, "weakref.ref[Memory]"]] = defaultdict(dict)
