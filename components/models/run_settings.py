"""How a run prompted and sampled its model. It is kept in the tokenizer's config, and so in every checkpoint."""

import datetime
from dataclasses import asdict, dataclass, field
from typing import Any

KEY = "baton_run"
OWN_TEMPLATE = "baton_own_chat_template"
"""In an export: the chat template as it was before the run's system prompt and arguments were written into it."""


@dataclass(frozen=True)
class RunSettings:
    started: str
    """The date and time that chat templates are given throughout the run, in ISO format."""
    system_prompt: str | None = None
    template_args: dict[str, Any] = field(default_factory=dict)
    uses_template: bool = True
    temperature: float = 1.0
    """The temperature of the run's evaluations. `top_p` and `top_k` are those of its evaluations too."""
    top_p: float = 1.0
    top_k: int | None = None
    stop_tokens: list[int] = field(default_factory=list)
    stop_strings: list[str] = field(default_factory=list)
    keeps_rows_by_prompt: bool = False
    """Whether only the length of its prompt decides if a row is kept, as in a run that 0.1.0 began."""

    def store_in(self, tokenizer: Any) -> None:
        tokenizer.init_kwargs[KEY] = asdict(self)

    @classmethod
    def stored_in(cls, tokenizer: Any) -> "RunSettings | None":
        stored = tokenizer.init_kwargs.get(KEY)
        return cls(**stored) if stored else None


def template_date(tokenizer: Any) -> datetime.datetime | None:
    """When the run began that this tokenizer belongs to, if it belongs to one."""
    settings = RunSettings.stored_in(tokenizer)
    return datetime.datetime.fromisoformat(settings.started) if settings else None
