"""Detects secrets in configs and text, so that they can be refused, or masked where they are already stored."""

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

MASK = "***"
REDACTED = "REDACTED_SECRET"
"""Replaces a secret in a stored file, where `MASK` would not be valid YAML."""
SHORTEST = 8
"""A shorter secret is hidden under its own key only: replacing it everywhere would garble ordinary text."""
REFERENCE = re.compile(r"env:([A-Za-z_]\w*)")
"""A value that names the environment variable which holds the secret."""

_SERVICES = "api|access|auth|hf|hub|wandb|openai|anthropic|azure|aws|github|gh|slack|tracking"
_SURE_NAME = re.compile(
    rf"(^|_)(({_SERVICES}|bearer|refresh|session|bot)_?token|({_SERVICES}|secret|private|license|subscription)_?key"
    r"|(client|app|api)_?secret|(pg|db)?password|passwd|passphrase|authorization)(_?\d+)?$",
    re.IGNORECASE,
)
_LIKELY_NAME = re.compile(r"(token|secret|credentials?|auth|cookie)|[A-Z\d_]+_(TOKEN|SECRET)|TOKEN|SECRET")
_POSSIBLE_NAME = re.compile(r"(key|token|secret|credentials?|auth|pass|pwd|pat)(_?\d+)?s?$", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*(?:[A-Za-z\d]{16}|[\da-f]{8}(?:-[\da-f]{4}){3}))(?=.*\d)(?=.*[A-Za-z])[\w+/=.~:-]+")
"""A long run of letters and digits, or a UUID. A file's or a project's name has separators."""
_NOT_A_VALUE = re.compile(
    r"[$`]|(~|\.{1,2})/|/[\w.-]{1,15}/|[\w./-]+\.(json|ya?ml|txt|pem)$|<.*>$|\[.*\]$|\?\?\?$|~$|\.\.\."
    r"|(?i:none|null|true|false|yes|no|empty)$"
)

_KNOWN_SHAPES = re.compile(
    r"(?<![\w-])(?:sk-(?=[\w-]*[\dA-Z])[\w-]{16,}|hf_[A-Za-z\d]{20,}|gh[pousr]_[A-Za-z\d]{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|xox[abprs]-[\w-]{10,}|AKIA[A-Z\d]{16}|AIza[\w-]{30,}|wandb_v1_\w{20,}|eyJ[\w-]{8,}\.eyJ[\w.-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
)
_IN_CONTEXT = re.compile(
    r"://[^\s/?#:@]*:([^\s/?#]+)@|https?://([^\s/?#:@]{16,})@|hooks\.slack\.com/services/([\w/]+)"
    r"|[?&][\w-]*(?:api[_-]?key|token|secret|password|signature)=([^\s&\"'<>]+)|[?&](?:key|sig)=([^\s&\"'<>]+)"
    r"|\bAuthorization: *(?:Bearer|Basic|token) +([^\s\"']+)|\bBearer +((?=\S*\d)[\w.~+/=-]{8,})"
    r"|\bX-[\w-]*(?:key|token): *([^\s\"']+)"
    r"|\bwandb +login +(?:--\w+ +)*(\w{8,})|\b(?:curl|wget)\b[^\n]{0,500}? (?:-u|--user)[ =][\"']?[^\s:]+:([^\s\"']+)",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    r"(?<![\w-])(?:(?:setenv +|--)(?P<option>[\w-]+)[ =]+|(?P<name>[\w-]+)=|[\"'](?P<field>[\w-]+)[\"']: *(?=[\"']))"
    r"(?=(?P<value>\"[^\"]*\"|'[^']*'|[^\s,;&\"']+))"
)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/?#\"<>]+(?=@)")
_URL_QUERY = re.compile(r"([?&][\w-]*(?:key|token|secret|password|signature|sig)=)[^\s&\"'<>]+", re.IGNORECASE)
_VARIABLE = re.compile(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|(PG|DB)?PASSWORD|PASSWD|CREDENTIALS?)(_?\d+)?$", re.IGNORECASE)


@functools.cache
def may_name_a_secret(key: str) -> bool:
    name = _last_part(key)
    return bool(_SURE_NAME.search(name) or _LIKELY_NAME.fullmatch(name) or _POSSIBLE_NAME.search(name))


def secrets_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields each secret in nested dicts and lists, with its dotted key."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from secrets_in(item, f"{key}.{name}" if key else str(name))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, key)
        words = [item for item in value if isinstance(item, str)]  # Such as [--token, VALUE].
        yield from ((key, secret) for secret in _assigned_in(" ".join(words)))
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield from ((key, secret) for secret in _secrets_under(key, str(value)))


@functools.lru_cache(maxsize=4096)  # The runs of a study share nearly all their settings.
def _secrets_under(key: str, text: str) -> list[str]:
    # Only a shell reads `$name` as a variable, and no shell reads a setting of its own.
    has_dollar = bool(re.match(r"\$[a-z\d]", text) and _SURE_NAME.search(_last_part(key)))
    return [text] if has_dollar or _is_secret(key, text) else list(_secrets_in_text(text))


def holds_secret(key: str, value: Any) -> bool:
    """Returns whether the value contains a secret, a redacted secret, or an `env:NAME` reference to one."""
    is_named = isinstance(value, str) and bool(REFERENCE.fullmatch(value))
    return is_named or REDACTED in str(value) or any(secrets_in(value, key))


def _is_secret(key: str, value: str) -> bool:
    """Judges by both name and value. Keys such as `eos_token` are ambiguous, so their values must look random."""
    name = _last_part(key)
    if not value or _NOT_A_VALUE.match(value) or REFERENCE.fullmatch(value):
        return False
    if _SURE_NAME.search(name):
        return True
    if _LIKELY_NAME.fullmatch(name):
        return len(value) >= SHORTEST and " " not in value
    return bool(_POSSIBLE_NAME.search(name) and _RANDOM.fullmatch(value))


def _last_part(key: str) -> str:
    return key.rpartition(".")[2].lstrip("+~").replace("-", "_")


def _secrets_in_text(text: str) -> Iterator[str]:
    yield from _KNOWN_SHAPES.findall(text)
    in_context = (match[match.lastindex or 0] for match in _IN_CONTEXT.finditer(text))
    yield from (secret for secret in in_context if not _NOT_A_VALUE.match(secret))
    yield from _assigned_in(text)


def _assigned_in(text: str) -> Iterator[str]:
    for match in _ASSIGNMENT.finditer(text):
        value = match["value"].strip("\"'")
        if _is_secret(match["option"] or match["name"] or match["field"], value) and not value.startswith("-"):
            yield value


def is_distinctive(secret: str) -> bool:
    """Returns whether the secret is unlikely to occur in other text, unlike a number or a word such as `postgres`."""
    is_plain = secret.isdecimal() or (secret.isalpha() and secret.islower())
    return len(secret) >= (2 * SHORTEST if is_plain else SHORTEST)


def secret_variables() -> dict[str, str]:
    """Returns the environment variables that hold secrets, which a shell may have expanded into any setting."""
    variables = {name: value for name, value in os.environ.items() if _VARIABLE.search(name)}
    return {name: value for name, value in variables.items() if _is_secret(name, value) and len(value) >= SHORTEST}


def hide_in_urls(text: str) -> str:
    return _URL_QUERY.sub(rf"\1{MASK}", _URL_LOGIN.sub(MASK, text))


class Secrets:
    """Masks the secrets in `config`, and the values of variables that it names or that are named like a secret."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        values = {value for name, value in os.environ.items() if _VARIABLE.search(name)}
        values |= {secret for _, secret in secrets_in(config)}
        values |= {os.environ.get(name, "") for name in _variables_named_in(config)}
        self._values = sorted((value for value in values if len(value) >= SHORTEST), key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return hide_in_urls(text)

    def hide_in(self, value: Any, key: str = "") -> Any:
        """Returns a copy of nested dicts and lists with the secrets masked."""
        if isinstance(value, Mapping):
            return {name: self.hide_in(item, str(name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.hide_in(item, key) for item in value]
        if _last_part(key) == "token" and isinstance(value, str) and value and not REFERENCE.fullmatch(value):
            return MASK  # It may be too short to be detected, and no report needs it.
        for _, secret in list(secrets_in(value, key)):
            value = str(value).replace(secret, MASK)
        return self.hide(value) if isinstance(value, str) else value


class _Masked:
    """A text stream that masks secrets as it writes."""

    def __init__(self, stream: TextIO, secrets: Secrets) -> None:
        self._stream, self._secrets = stream, secrets

    def write(self, text: str) -> int:
        self._stream.write(self._secrets.hide(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def masked_output(config: Mapping[str, Any]) -> Iterator[None]:
    """Masks the secrets that the config names in all printed text, which may go to the run's log."""
    with ExitStack() as stack:
        if any(_variables_named_in(config)):
            secrets = Secrets(config)
            stack.enter_context(redirect_stdout(cast(TextIO, _Masked(sys.stdout, secrets))))
            stack.enter_context(redirect_stderr(cast(TextIO, _Masked(sys.stderr, secrets))))
        yield


def without_secrets(record: dict[str, Any], settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a run's record and flattened config for a report, with secret keys dropped and other secrets masked."""
    kept = {key: value for key, value in settings.items() if not (may_name_a_secret(key) and holds_secret(key, value))}
    stored = {"settings": settings, "typed": record.get("overrides"), "swept": record.get("swept")}
    if not any(secrets_in(stored)):
        return record, kept
    secrets = Secrets(stored)
    return secrets.hide_in(record), secrets.hide_in(kept)


def _variables_named_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _variables_named_in(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _variables_named_in(item, key)
    elif isinstance(value, str):
        if named := REFERENCE.fullmatch(value):
            yield named[1]
        elif key.endswith(("_env", "_variable", "variables")):
            yield value
