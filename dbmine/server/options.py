"""What a server is started with."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    database: str
    host: str
    port: int
    write: bool
    allowed_paths: list[Path]
    tls_cert: Path | None
    tls_key: Path | None
    max_connections: int
    statement_timeout: float
    """In seconds, and 0 for none."""
    max_message_size: int
    """In megabytes."""
    memory_limit: str | None
    threads: int | None
