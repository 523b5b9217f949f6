"""A judge: a language model on this machine, or behind an OpenAI-compatible endpoint."""

import functools
import os
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from components.data.fingerprint import content_hash
from components.errors import ConfigError
from components.judges.question import Question, Verdict
from components.judges.spec import JudgeSettings

if TYPE_CHECKING:
    from components.judges.endpoint import Endpoint

_REMEMBERED = 100_000


@dataclass(frozen=True)
class Judge(JudgeSettings):
    """Answers questions with the configured model, and caches its verdicts."""

    def require(self, key: str = "reward.judge") -> None:
        if not self.model:
            raise ConfigError(
                f"This reward needs a judge. Set {key}.model to a hub id or a folder or, with {key}.url, to a model "
                "that an OpenAI-compatible server has."
            )

    def check(self) -> None:
        """Check, on the machine that trains, that the API key is set and that the server accepts the settings."""
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise ConfigError("The variable that judge.api_key_env names is not set. Export it before the run.")
        if self.url:
            self._endpoint.check()

    def verdicts(self, questions: Sequence[Question]) -> list[Verdict]:
        """Return a verdict for each question.

        A question that was answered before, or comes twice, is asked only once.
        """
        keys = [content_hash(self.model, self.url, self.explain, self.own_fields, each.code) for each in questions]
        known = {key: choice for key in keys if (choice := self._recall(key)) is not None}
        open_ = {key: question for key, question in zip(keys, questions, strict=True) if key not in known}
        fresh = dict(zip(open_, self._ask(list(open_.values())) if open_ else [], strict=True))
        verdicts = []
        for key in keys:
            verdicts.append(verdict := fresh.get(key) or Verdict(known[key]))
            if key in fresh:
                fresh[key] = replace(verdict, tokens=0)
                if verdict.choice is not None:
                    self._remember(key, verdict.choice)
        return verdicts

    @functools.cached_property
    def _endpoint(self) -> "Endpoint":
        from components.judges.endpoint import Endpoint

        return Endpoint(self)

    @functools.cached_property
    def _ask(self) -> Callable[[Sequence[Question]], list[Verdict]]:
        if self.url:
            return self._endpoint.ask
        from components.judges.local import LocalJudge

        return LocalJudge(self).ask

    @functools.cached_property
    def _memory(self) -> OrderedDict[str, str]:
        return OrderedDict()

    def _recall(self, key: str) -> str | None:
        if key not in self._memory and self.cache_dir and (file := Path(self.cache_dir, key[:2], key)).is_file():
            return file.read_text(encoding="utf-8") or None
        return self._memory.get(key)

    def _remember(self, key: str, choice: str) -> None:
        self._memory[key] = choice
        if len(self._memory) > _REMEMBERED:
            self._memory.popitem(last=False)
        if self.cache_dir:  # A file each, renamed into place, so that the jobs of a sweep can share the folder.
            folder = Path(self.cache_dir, key[:2])
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as draft:
                draft.write(choice)
            Path(draft.name).replace(folder / key)
