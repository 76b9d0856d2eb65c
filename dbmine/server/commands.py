"""The statements about a session, which DuckDB lacks or spells otherwise: transactions, settings and clean-up."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from dbmine.server import settings
from dbmine.server.errors import NOT_SUPPORTED, SqlError
from dbmine.server.text import NAME, Text, split, unquoted

if TYPE_CHECKING:
    from dbmine.server.session import Session

_NOISE = "(?: work| transaction)?"
_SETTING = rf'"?({"|".join(settings.NAMES)}|time zone|names|transaction isolation level)"?'
_SYNONYMS = {
    "time zone": "timezone",
    "names": "client_encoding",
    "transaction isolation level": "transaction_isolation",
}
_MODES = r"((?:(?: ,)? (?:isolation level \w+(?: read| \w*committed)?|read only|read write|(?:not )?deferrable))*)"


class Command(NamedTuple):
    action: Callable[..., str]
    arguments: tuple[str | None, ...]

    @property
    def ends_transaction(self) -> bool:
        return self.action in (_commit, _roll_back)

    @property
    def mends_failure(self) -> bool:
        return self.ends_transaction or self.action is _roll_back_to

    def run(self, session: "Session") -> str:
        """Returns the command's tag."""
        return self.action(session, *self.arguments)


def find_command(text: Text) -> Command | None:
    spaced = text.spaced
    for pattern, action in _COMMANDS.items():
        if found := re.fullmatch(pattern, spaced, re.IGNORECASE | re.DOTALL):
            return Command(action, found.groups())
    return None


def shown_setting(text: Text) -> str | None:
    found = re.fullmatch(f"show {_SETTING}", text.spaced, re.IGNORECASE)
    return _setting_name(found[1]) if found else None


def _setting_name(written: str) -> str:
    return _SYNONYMS.get(written.lower(), written.lower())


def _read_only(modes: str, default: bool) -> bool:
    modes = modes.lower()
    if "serializable" in modes:
        raise SqlError(NOT_SUPPORTED, "DuckDB has snapshot isolation, which is REPEATABLE READ, and not SERIALIZABLE.")
    return "read only" in modes or (default and "read write" not in modes)


def _begin(session: "Session", modes: str) -> str:
    _set_transaction(session, modes)
    session.transaction.begin()
    return "BEGIN"


def _set_transaction(session: "Session", modes: str) -> str:
    session.transaction.read_only = _read_only(modes, session.transaction.read_only)
    return "SET"


def _set_characteristics(session: "Session", modes: str) -> str:
    name = "default_transaction_read_only"
    session.settings.set(name, str(_read_only(modes, session.settings.values[name] == "on")))
    return "SET"


def _commit(session: "Session") -> str:
    return "COMMIT" if session.end_transaction(commit=True) else "ROLLBACK"


def _roll_back(session: "Session") -> str:
    session.end_transaction(commit=False)
    return "ROLLBACK"


def _savepoint(session: "Session", name: str) -> str:
    session.transaction.add_savepoint(unquoted(name))
    return "SAVEPOINT"


def _release(session: "Session", name: str) -> str:
    session.transaction.release_savepoint(unquoted(name))
    return "RELEASE"


def _roll_back_to(session: "Session", name: str) -> str:
    session.transaction.roll_back_to(unquoted(name))
    return "ROLLBACK"


def _set(session: "Session", scope: str | None, name: str, written: str) -> str:
    words = [word for text in split(written) for word in text.words]
    value = None if written.lower() in ("default", "local") else "".join(map(unquoted, words))
    session.settings.set(_setting_name(name), value, local=(scope or "").lower() == " local")
    return "SET"


def _reset(session: "Session", name: str | None) -> str:
    if name:
        session.settings.set(_setting_name(name), None)
    else:
        session.settings.reset_all()
    return "RESET"


def _deallocate(session: "Session", name: str) -> str:
    if name.lower() == "all":
        session.statements.clear()
        return "DEALLOCATE ALL"
    if not session.statements.pop(unquoted(name), None):
        session.connection.execute(f"DEALLOCATE {name}")  # One that SQL's PREPARE made.
    return "DEALLOCATE"


def _close(session: "Session", name: str) -> str:
    session.portal(unquoted(name))
    session.close_portal(unquoted(name))
    return "CLOSE CURSOR"


def _discard(session: "Session") -> str:
    if session.transaction.explicit:
        raise SqlError("25001", "DISCARD ALL can't run in a transaction.")
    session.start_afresh()
    return "DISCARD ALL"


_COMMANDS: dict[str, Callable[..., str]] = {
    f"(?:begin|start){_NOISE}{_MODES}": _begin,
    f"(?:commit|end){_NOISE}": _commit,
    f"(?:rollback|abort){_NOISE}": _roll_back,
    f"savepoint {NAME}": _savepoint,
    f"release(?: savepoint)? {NAME}": _release,
    f"rollback{_NOISE} to(?: savepoint)? {NAME}": _roll_back_to,
    f"set transaction{_MODES}": _set_transaction,
    f"set session characteristics as transaction{_MODES}": _set_characteristics,
    f"set( session| local)? {_SETTING}(?: to| =)? (.+)": _set,
    f"reset (?:all|{_SETTING})": _reset,
    f"deallocate(?: prepare)? {NAME}": _deallocate,
    f"close {NAME}": _close,
    "discard all": _discard,
}
