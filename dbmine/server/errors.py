"""Errors as a PostgreSQL client expects them: a message and a SQLSTATE."""

import re

from dbmine.functions.catalog import FUNCTIONS

NOT_SUPPORTED = "0A000"
PROTOCOL_VIOLATION = "08P01"
INVALID_VALUE = "22023"
READ_ONLY = "25006"
NOT_ALLOWED = "42501"
SYNTAX_ERROR = "42601"
CANCELLED = "57014"
INTERNAL_ERROR = "XX000"


class StartError(Exception):
    """A reason not to start."""


class SqlError(Exception):
    def __init__(self, state: str, message: str) -> None:
        super().__init__(message)
        self.state = state


# The first match wins. These read the message, since an error that comes through an Arrow reader has lost its class.
_STATES = {
    rf"(Invalid Input|Conversion) Error: (Could not convert string ')?({'|'.join(f.name for f in FUNCTIONS)}): ": (
        INVALID_VALUE
    ),
    r"(Invalid Input|TransactionContext|Binder|Catalog) Error: Cannot .*read-only": READ_ONLY,
    r"Permission|Invalid Input Error: Cannot change configuration": NOT_ALLOWED,
    r"Parser|Syntax": SYNTAX_ERROR,
    r"Catalog Error: Table with name .* already exists|Catalog Error: View with name .* already exists": "42P07",
    r"Catalog Error: .*already exists": "42710",
    r"Catalog Error: (Table|View) with name|Binder Error: Referenced table": "42P01",
    r"Catalog Error: .*Function with name|Binder Error: (No function matches|Macro )": "42883",
    r"Catalog Error: (Schema with name|SET search_path)": "3F000",
    r"Catalog": "42704",
    r"Binder Error: (Referenced column|.* does not have a column)": "42703",
    r"Binder Error: Ambiguous reference": "42702",
    r"Binder Error: .*GROUP BY clause": "42803",
    r"Binder|Parameter": "42000",
    r"(Constraint|TransactionContext) Error: .*(Duplicate key|duplicate key)": "23505",
    r"Constraint Error: NOT NULL": "23502",
    r"Constraint Error: CHECK": "23514",
    r"Constraint Error: Violates foreign key": "23503",
    r"Constraint": "23000",
    r"TransactionContext Error: .*[Cc]onflict": "40001",
    r"TransactionContext": "25000",
    r"Divide by Zero|[\w ]+ Error: Division by zero": "22012",
    r"Out of Range|Conversion Error: .*out of range for": "22003",
    r"Conversion|Invalid Input Error: Failed to cast value": "22P02",
    r"Mismatch Type|Invalid type": "42804",
    r"Invalid Input": INVALID_VALUE,
    r"Dependency": "2BP01",
    r"Sequence": "2200H",
    r"Not implemented": NOT_SUPPORTED,
    r"Out of Memory": "53200",
    r"IO Error: No files found": "58P01",
    r"IO Error": "58030",
    r"INTERRUPT": CANCELLED,
}


def as_sql_error(error: Exception) -> SqlError:
    if isinstance(error, SqlError):
        return error
    if isinstance(error, MemoryError):
        return SqlError("53200", "The server is out of memory.")
    message = str(error) or type(error).__name__
    state = next((state for pattern, state in _STATES.items() if re.match(pattern, message)), INTERNAL_ERROR)
    if message.startswith("Permission"):
        message += "\nThe server reaches only the files and folders that --allow-path names."
    return SqlError(state, message)
