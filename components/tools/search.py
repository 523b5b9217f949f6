"""BM25 search over a corpus."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from components.data.corpus import Corpus, Passage
from components.data.formats.text import check_encoding
from components.data.paths import missing_file
from components.data.scripts import UNSPACED, normal_form
from components.errors import ConfigError, DataError
from components.tools.base import Tool, ToolError
from components.types import Task
from components.utils.bounds import PositiveInt
from components.utils.notices import notice
from components.utils.optional import require

_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
"""Thai, Japanese and Chinese go by the character. The vowel signs of Indian scripts stay in their words."""
_ACCENT = re.compile("[\u0300-\u036f]")
_MOST_QUERY_WORDS = 256


class Search(Tool):
    """Searches the corpus at `path` with BM25, or the passages that `sample` returns if there is no `path`."""

    shared = ("_passages", "_index")

    def __init__(
        self,
        path: str | None = None,
        top_k: PositiveInt = 3,
        text_column: str | None = None,
        title_column: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        passage_words: PositiveInt | None = None,
        sample: Callable[[], list[Passage]] | None = None,
    ) -> None:
        require("bm25s", "'rlbaton[search]'", "The search tool")
        self.top_k, self._is_sample = top_k, not path
        if path:
            place = Path(path).expanduser()
            _check(place)
            check_encoding(encoding, "env.tools.search.encoding")
            self._read = Corpus(place, text_column, title_column, sheet, encoding, passage_words).read
        elif sample:
            self._read = sample
        else:
            raise ConfigError("The search tool needs a corpus: add env.tools.search.path=FILE_OR_FOLDER.")
        self._passages: list[Passage] = []
        self._index: Any = None

    def check(self, tasks: Sequence[Task]) -> None:
        self._passages = self._passages or self._read()
        if self._is_sample:
            known = " ".join(passage.text for passage in self._passages)
            if not all(str(task.answer) in known for task in tasks[:20]):
                notice("The sample corpus does not answer these tasks. Name your own with env.tools.search.path.")

    def start(self) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets its own to DEBUG.
        self._passages = self._passages or self._read()
        documents = [_words(f"{passage.title} {passage.text}") for passage in self._passages]
        if not any(documents):
            raise DataError("The corpus holds no words to search for. Check env.tools.search.text_column.")
        self._index = bm25s.BM25()
        self._index.index(documents, show_progress=False)

    def call(self, query: str) -> str:
        """Searches the documents and gives the best passages."""
        if not (words := _words(query)[:_MOST_QUERY_WORDS]):
            raise ToolError("the query has no words.")
        scores = self._index.get_scores(words)
        (matches,) = scores.nonzero()
        # Stable, so that equal scores come in the corpus's order on any machine.
        best = [self._passages[place] for place in matches[(-scores[matches]).argsort(kind="stable")[: self.top_k]]]
        lines = (
            f"Doc {rank}{passage.title and f'(Title: {passage.title})'} {passage.text}"
            for rank, passage in enumerate(best, 1)
        )
        return "\n".join(lines) or "Nothing was found."


def _check(place: Path) -> None:
    try:
        if not place.is_dir() and (problem := missing_file(place)):
            raise ConfigError(f"The search tool's corpus: {problem}")
    except OSError as error:
        raise ConfigError(f"The search tool's corpus {place} cannot be reached: {error.strerror}.") from None


def _words(text: str) -> list[str]:
    """Split text into words, without case and accents."""
    return _WORD.findall(normal_form("NFC", _ACCENT.sub("", normal_form("NFKD", text))).casefold())
