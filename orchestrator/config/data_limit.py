"""`data.limit`, which every data source has without declaring it."""

from collections.abc import Mapping
from typing import Any

from components.errors import ConfigError
from orchestrator.config.targets import accepted_keys, locate


def without_limit(section: Any) -> tuple[Any, int | None]:
    """The `data` section without that key, and its value. A source with a `limit` of its own keeps it."""
    if not (isinstance(section, Mapping) and "limit" in section):
        return section, None
    if "limit" in accepted_keys(locate(section.get("_target_"), "data._target_")):
        return section, None
    if (limit := section["limit"]) is not None and (type(limit) is not int or limit < 1):
        raise ConfigError(f"data.limit is {limit!r}, but it should be a number of tasks, such as 1000.")
    return {key: value for key, value in section.items() if key != "limit"}, limit
