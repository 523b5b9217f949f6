"""The default of `episode.max_tokens`, which must not undercut the limit that the data or the user set for replies."""

from collections.abc import Mapping
from typing import Any

_AT_LEAST = 2048


def with_episode_limit(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replaces a null `episode.max_tokens` by the largest of 2,048, `sampling.max_tokens` and `eval.max_tokens`."""
    episode = config.get("episode")
    if not isinstance(episode, Mapping) or episode.get("max_tokens") is not None:
        return config
    # Nothing is checked yet, and a value of the wrong kind is reported under its own key.
    sections = (config.get("sampling"), config.get("eval"))
    limits = [str(section.get("max_tokens")).removesuffix(".0") for section in sections if isinstance(section, Mapping)]
    longest = max([_AT_LEAST, *(int(limit) for limit in limits if limit.isdecimal())])
    return {**config, "episode": {**episode, "max_tokens": longest}}
