"""The config keys of a judge, and of a reward model or an embedding model."""

import re
from dataclasses import dataclass, field
from typing import Any

from components.errors import ConfigError
from components.utils.bounds import Count, Positive, PositiveInt
from components.utils.optional import require


@dataclass(frozen=True)
class JudgeSettings:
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
        if self.url:
            require("openai", "'rlbaton[judge]'", "judge.url")
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.api_key_env):
            raise ConfigError("judge.api_key_env takes a variable's name, such as OPENAI_API_KEY, and never the key.")
        if self.explain and not self.url:
            raise ConfigError("A local judge gives its verdict at once. For judge.explain, serve it and set judge.url.")

    @property
    def chat_template_args(self) -> dict[str, Any]:
        """The arguments of the judge's chat template. A local judge answers at once, so it is told not to think."""
        return ({} if self.url else {"enable_thinking": False}) | self.template_args

    @property
    def own_fields(self) -> dict[str, Any]:
        """The user's additions to a request. vLLM and SGLang take template arguments as `chat_template_kwargs`."""
        arguments = self.chat_template_args
        return ({"chat_template_kwargs": arguments} if arguments else {}) | self.options


@dataclass(frozen=True)
class RewardModelSpec:
    path: str
    device: str | None = None
    max_tokens: PositiveInt = 4096
    """The most tokens in one batch, padding included."""
    trust_remote_code: bool = False
