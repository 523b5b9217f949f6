"""Keeping secrets out of MLflow and out of messages, also those that a user has typed into a config."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "***"
_SHORTEST = 8
"""A shorter secret is hidden under its own key only: replacing it everywhere would garble ordinary text."""

_VARIABLE = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_?\d+)?$", re.IGNORECASE)
_KEY = re.compile(
    r"(^|[.+])token$|(^|[.+_-])(api[_-]?key|password|secret(_key)?|authorization|(access|api|auth|hf|hub)_token)$",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/?#\"<>]+(?=@)")
_URL_QUERY = re.compile(r"([?&][\w-]*(?:key|token|secret|password|signature|sig)=)[^\s&\"'<>]+", re.IGNORECASE)


def hide_in_urls(text: str) -> str:
    return _URL_QUERY.sub(rf"\1{MASK}", _URL_LOGIN.sub(MASK, text))


class Secrets:
    """The values of variables that are named like a secret or named by `config`, and the secrets in `config` itself."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        values = {value for name, value in os.environ.items() if _VARIABLE.search(name)} | set(_secrets_in(config))
        self._values = sorted((value for value in values if len(value) >= _SHORTEST), key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return hide_in_urls(text)

    def hide_in(self, value: Any, key: str = "") -> Any:
        """A copy of plain data without the secrets."""
        if isinstance(value, Mapping):
            return {name: self.hide_in(item, str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.hide_in(item, key) for item in value]
        if value and _KEY.search(key):
            return MASK
        return self.hide(value) if isinstance(value, str) else value


def _secrets_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets_in(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, key)
    elif isinstance(value, str):
        if _KEY.search(key):
            yield value
        elif key.endswith(("_env", "_variable")):
            yield os.environ.get(value, "")
        yield from (login.rpartition(":")[2] for login in _URL_LOGIN.findall(value))
