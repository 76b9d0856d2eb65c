"""Where results go: to standard output, or to a file that appears whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dbmine.cli import formats
from dbmine.cli.cells import Relation
from dbmine.cli.errors import CommandError
from dbmine.cli.escaping import visible
from dbmine.cli.table import screenful


@dataclass
class Output:
    format: str = "table"
    escape_formulas: bool = False
    path: Path | None = None
    results: int = 0

    def check_room_for(self, results: int) -> None:
        if results > 1 and self.path and self.format not in ("table", "markdown"):
            raise CommandError(
                f"a {self.format} file holds one result, but the SQL gives more. Write the others with COPY."
            )

    def write(self, result: Relation) -> None:
        self.check_room_for(self.results + 1)
        if self.escape_formulas and self.format == "csv":
            result = formats.without_formulas(result)
        if self.path is None:
            print_chunks(self._chunks(result))
        elif self.format in formats.FILE_WRITERS:
            formats.FILE_WRITERS[self.format](result, self.path)
        else:
            with self.path.open("ab") as file:
                file.writelines(self._chunks(result))
        self.results += 1

    def _chunks(self, result: Relation) -> Iterator[bytes]:
        on_screen = self.format == "table" and self.path is None and sys.stdout.isatty()
        gap = b"\n" if self.results and self.format in ("csv", "markdown") else b""
        for chunk in screenful(result) if on_screen else formats.STREAMED[self.format](result):
            yield gap + chunk
            gap = b""


def print_chunks(chunks: Iterable[bytes]) -> None:
    """In UTF-8. If the reader has left, the rest is dropped, and the script goes on to its other statements."""
    try:
        for chunk in chunks:
            sys.stdout.buffer.write(visible(chunk.decode()).encode() if sys.stdout.isatty() else chunk)
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def say(text: str) -> None:
    print_chunks([f"{text}\n".encode()])


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, whose file takes the target's place if no error is raised."""
    if target.exists() and not target.is_file():
        raise CommandError(f"cannot write {target}: it is not a regular file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise CommandError(f"cannot write {target}: it is read-only.")
    if target.exists() and any(os.path.samestat(target.stat(), os.fstat(stream)) for stream in (1, 2)):
        raise CommandError(f"cannot write {target}: the command's own output goes there. Leave out -o.")
    real = target.resolve()  # So that a link goes on pointing at the file.
    try:
        scratch = tempfile.TemporaryDirectory(prefix=".dbmine-", dir=real.parent)
    except OSError as error:
        raise CommandError(f"cannot write {target}: {error.strerror}.") from None
    with scratch as folder:
        draft = Path(folder, target.name)
        yield draft
        if not draft.exists():
            raise CommandError(f"the SQL ran, but gave no result to write to {target}.")
        with draft.open("ab") as file:
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
