"""Passages to search, from a table or from a folder of text files."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from components.data.columns import Column, ColumnFinder
from components.data.formats.saved_dataset import is_saved_dataset
from components.data.formats.text import decode
from components.data.names import Tiers
from components.data.rows import Row
from components.data.tables import read_table
from components.data.values import BadValue, as_text
from components.errors import DataError
from components.utils.notices import notice

_TEXT: Tiers = (("text", "contents", "content", "passage", "document", "body"), ("paragraph", "context", "abstract"))
_TITLE: Tiers = (("title",), ("heading", "name"))
_SUFFIXES = (".txt", ".md", ".rst")
_PASSAGE_WORDS = 100
_KEY_OF_DATA = re.compile(r"\bdata\.(?=(?:encoding|sheet|\w+_column)\b)")


@dataclass(frozen=True)
class Passage:
    title: str
    text: str


@dataclass(frozen=True)
class Corpus:
    path: Path
    text_column: str | None = None
    title_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    passage_words: int | None = None

    def read(self) -> list[Passage]:
        """Read the passages.

        A text longer than `passage_words` is split, under its title. By default, a table's rows are not.
        """
        notes: list[str] = []
        is_folder = self.path.is_dir() and not is_saved_dataset(self.path)
        try:
            documents = self._from_folder() if is_folder else self._from_table(notes)
        except DataError as error:
            raise DataError(_with_own_keys(str(error))) from None
        for note in notes:
            notice(_with_own_keys(note))
        most = self.passage_words or (_PASSAGE_WORDS if is_folder else sys.maxsize)
        return [
            Passage(" ".join(document.title.split()), " ".join(words[start : start + most]))
            for document in documents
            for words in [document.text.split()]
            for start in range(0, len(words), most)
        ]

    def _from_table(self, notes: list[str]) -> list[Passage]:
        names = [*(name for tier in _TEXT + _TITLE for name in tier), self.text_column, self.title_column]
        table = read_table(self.path, columns=filter(None, names), sheet=self.sheet, encoding=self.encoding)
        notes += table.notes
        finder = ColumnFinder(table)
        if not (text := finder.find("text", _TEXT, self.text_column)):
            raise finder.missing("text")
        title = finder.find("title", _TITLE, self.title_column)
        documents = [Passage(_cell(row, title, "title"), _cell(row, text, "text")) for row in table.rows]
        for row, document in zip(table.rows, documents, strict=True):
            if not document.text.strip():
                raise DataError(f"{row.origin}: the text ({text.name}) is empty. Fill it in, or remove the row.")
        return documents

    def _from_folder(self) -> list[Passage]:
        documents = []
        for file in sorted(self.path.rglob("*")):
            name = file.relative_to(self.path)
            if file.suffix.lower() in _SUFFIXES and not file.is_dir() and not re.search(r"(^|/)\.", name.as_posix()):
                try:
                    documents.append(Passage(file.stem, decode(file.read_bytes(), str(name), self.encoding)))
                except OSError as error:
                    raise DataError(f"{file} cannot be read: {error.strerror}. Mend or remove it.") from None
        if not any(document.text.strip() for document in documents):
            raise DataError(f"{self.path} holds no text in {', '.join(_SUFFIXES)} files. For a table, name its file.")
        return documents


def _cell(row: Row, column: Column | None, role: str) -> str:
    value = column.read(row) if column else None
    try:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):  # Sentences, as in HotpotQA.
            return as_text(" ".join(value))
        if isinstance(value, list | dict):
            raise BadValue("is a list or an object, where text is needed. Name a field in it, as in doc.text")
        return as_text(value)
    except BadValue as error:
        raise DataError(f"{row.origin}: the {role} {error}.") from None


def _with_own_keys(message: str) -> str:
    """Reword a reader's message, which names the keys for a file of tasks, with the corpus's keys."""
    message = re.sub(r" [^.]*data\.literal=true[^.]*\.?", "", message)
    return _KEY_OF_DATA.sub("env.tools.search.", message).replace("one for each task", "one for each passage")
