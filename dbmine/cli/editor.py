"""The shell's line editor: its keys, colours and history."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output

from dbmine.cli import tokens
from dbmine.cli.errors import complain

_STYLES = {"keyword": "bold", "string_const": "ansigreen", "numeric_const": "ansicyan", "comment": "italic"}
_MAY_HOLD_SECRET = re.compile(r"secret|password|token|(access|encryption)_key|://[^/\s]*:[^/\s]*@", re.IGNORECASE)


class _SqlLexer(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styled = [(_STYLES.get(token.kind, ""), token.written) for token in tokens.tokenize(document.text)]
        return list(split_lines(styled)).__getitem__


class _DiscreetHistory(FileHistory):
    def store_string(self, string: str) -> None:
        if not _MAY_HOLD_SECRET.search(string):
            super().store_string(string)


def _history() -> History:
    path = os.environ.get("DBMINE_HISTORY", os.path.expanduser(Path("~", ".dbmine_history")))
    if not path:
        return InMemoryHistory()
    try:
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except OSError as error:
        complain(f"history will not be saved: {error}")
        return InMemoryHistory()
    return _DiscreetHistory(path)


def is_command(text: str) -> bool:
    return text.lstrip().startswith(".") or text.strip().lower() in ("help", "quit", "exit")


def _on_enter(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    if buffer.complete_state and buffer.complete_state.current_completion:
        buffer.complete_state = None  # Keep the choice, and close the menu.
    elif is_command(buffer.text) or tokens.is_finished(buffer.text):
        buffer.validate_and_handle()
    else:
        buffer.newline(copy_margin=False)


def line_editor(completer: Completer) -> PromptSession[str]:
    keys = KeyBindings()
    keys.add("enter", filter=has_focus(DEFAULT_BUFFER))(_on_enter)
    return PromptSession(
        "dbmine> ",
        multiline=True,
        prompt_continuation="   ...> ",
        lexer=_SqlLexer(),
        completer=completer,
        complete_while_typing=False,
        history=_history(),
        key_bindings=keys,
        enable_suspend=True,
        output=create_output(always_prefer_tty=True),  # Results may be going to a file.
    )
