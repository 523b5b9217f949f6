"""A secret stays out of the config, which names the environment variable that holds it: `reward.api_key=env:NAME`."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from components.errors import ConfigError
from orchestrator.keys import flatten
from orchestrator.runs.secrets import (
    REDACTED,
    REFERENCE,
    is_distinctive,
    may_name_a_secret,
    secret_variables,
    secrets_in,
)

_INTERPOLATED = re.compile(r"\$\{oc\.env:\s*(\w*(?:KEY|TOKEN|SECRET|PASSWORD)(?:_\w*)?)\s*[,}]", re.IGNORECASE)


def refuse_secrets(settings: Mapping[str, Any]) -> None:
    """`settings` are nested, or by dotted key. No message repeats a value."""
    keys = [key for key, _ in secrets_in(settings)]
    known = [*secret_variables().values(), REDACTED]
    for key, value in flatten(settings):
        if any(secret == value or (is_distinctive(secret) and secret in str(value)) for secret in known):
            keys.append(key)
    if keys:
        problem = "holds a password, a key or a token, which would be stored with the run."
        raise ConfigError("\n".join(f"{key} {problem} {_advice(key)}" for key in dict.fromkeys(keys)))


def refuse_typed_secrets(overrides: Sequence[str]) -> None:
    """Also one that a later override replaces is stored, as part of the command."""
    for word in overrides:
        key, _, value = word.lstrip("+~").partition("=")
        refuse_secrets({key: value.strip("\"'")})


def refuse_interpolated_secrets(unresolved: Mapping[str, Any]) -> None:
    for key, value in flatten(unresolved):
        if secret := _INTERPOLATED.search(str(value)):
            raise ConfigError(
                f"{key} would copy the secret {secret[1]} into config.yaml and MLflow. {_advice(key, secret[1])}"
            )


def with_variables(value: Any, key: str, *, is_users: bool) -> Any:
    """The value, with each `env:NAME` read from the environment.

    In Baton's own components that is done only under a key such as `api_key`, so that a prompt stays text.
    """
    if isinstance(value, Mapping) and "_target_" not in value:
        return {name: with_variables(item, f"{key}.{name}", is_users=is_users) for name, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, key, is_users=is_users) for item in value]
    named = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    if not named or not (is_users or may_name_a_secret(key) or key.lower().endswith("authorization")):
        return value
    if not os.environ.get(named[1]):
        raise ConfigError(f"{key} names the environment variable {named[1]}, which is not set. Export it.")
    return os.environ[named[1]]


def _advice(key: str, variable: str = "NAME") -> str:
    if key.startswith("hardware."):
        return (
            f"Set {key} without it (an empty list is []), and export the variable in your own shell, whose variables "
            "jobs inherit. Or read it from a private file in hardware.setup: export HF_TOKEN=$(cat ~/.hf_token)."
        )
    if key.startswith("tracking."):
        return "Put the address in the MLFLOW_TRACKING_URI variable, or the password in MLFLOW_TRACKING_PASSWORD."
    if found := re.match(r"(.*judge|.*\.mcp)\.", key):
        return f"Leave it out, export it as a variable, and name that: {found[1]}.api_key_env={variable}."
    if key.startswith(("model.", "data.", "engine.", "run_dir")) and not may_name_a_secret(key):
        return "Leave it out. The Hugging Face hub reads its token from the variable HF_TOKEN."
    return f"Export it as an environment variable, and name that: {key}=env:{variable}."
