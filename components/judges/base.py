"""A judge: a language model on this machine, or behind an OpenAI-compatible endpoint."""

import functools
import os
import re
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from components.data.fingerprint import content_hash
from components.errors import ConfigError
from components.judges.question import Question, Ruling
from components.utils.bounds import Count, Positive, PositiveInt

if TYPE_CHECKING:
    from components.judges.endpoint import Endpoint

_REMEMBERED = 100_000


@dataclass(frozen=True)
class Judge:
    model: str | None = None
    url: str | None = None
    api_key_env: str | None = None
    explain: bool = False
    constrained: bool = True
    max_tokens: PositiveInt = 512
    concurrency: PositiveInt = 16
    retries: Count = 4
    timeout: Positive = 120.0
    options: dict[str, Any] = field(default_factory=dict)
    template_args: dict[str, Any] = field(default_factory=dict)
    cache_dir: str | None = None
    device: str | None = None
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if self.url and not re.fullmatch(r"https?://[^\s@?#]+", self.url):
            raise ConfigError(
                "judge.url should look like http://HOST:PORT/v1, without a login or a query, which would be stored "
                "with the run. Put a key into an environment variable, and its name into judge.api_key_env."
            )
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.api_key_env):
            raise ConfigError("judge.api_key_env takes a variable's name, such as OPENAI_API_KEY, and never the key.")
        if self.explain and not self.url:
            raise ConfigError("A local judge gives its verdict at once. For judge.explain, serve it and set judge.url.")

    def require(self, key: str = "reward.judge") -> None:
        if not self.model:
            raise ConfigError(
                f"This reward needs a judge. Set {key}.model to a hub id or a folder or, with {key}.url, to a model "
                "that an OpenAI-compatible server has."
            )

    def check(self) -> None:
        """On the machine that trains, see that a server takes the key and the settings."""
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise ConfigError("The variable that judge.api_key_env names is not set. Export it before the run.")
        if self.url:
            self._endpoint.check()

    @property
    def chat_template_args(self) -> dict[str, Any]:
        """A local judge gives its verdict at once, so it is told not to think."""
        return ({} if self.url else {"enable_thinking": False}) | self.template_args

    @property
    def own_fields(self) -> dict[str, Any]:
        """What the user adds to a request. vLLM and SGLang take template arguments under this name."""
        arguments = self.chat_template_args
        return ({"chat_template_kwargs": arguments} if arguments else {}) | self.options

    def rule(self, questions: Sequence[Question]) -> list[Ruling]:
        """A question that was answered before, or comes twice, costs nothing more."""
        keys = [content_hash(self.model, self.url, self.explain, self.own_fields, each.code) for each in questions]
        known = {key: choice for key in keys if (choice := self._recall(key)) is not None}
        open_ = {key: question for key, question in zip(keys, questions, strict=True) if key not in known}
        fresh = dict(zip(open_, self._ask(list(open_.values())) if open_ else [], strict=True))
        rulings = []
        for key in keys:
            rulings.append(ruling := fresh.get(key) or Ruling(known[key]))
            if key in fresh:
                fresh[key] = replace(ruling, tokens=0)
                if ruling.choice is not None:
                    self._remember(key, ruling.choice)
        return rulings

    @functools.cached_property
    def _endpoint(self) -> "Endpoint":
        from components.judges.endpoint import Endpoint

        return Endpoint(self)

    @functools.cached_property
    def _ask(self) -> Callable[[Sequence[Question]], list[Ruling]]:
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
