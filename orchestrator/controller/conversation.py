"""An episode of several turns, as the run folder keeps it."""

from dataclasses import replace
from typing import Any

from components.types import Episode


def conversation(episode: Episode) -> dict[str, Any]:
    """`prompt` is the one that the environment gave."""
    if episode.shown is None:
        return {}
    turns = [
        {"reply": each.action, "reward": each.reward, "observation": each.observed}
        | ({"calls": each.calls, "failed_calls": each.failed_calls} if each.calls else {})
        | ({} if each.valid else {"valid": False})
        for each in episode.exchanges
    ]
    if turns and (earned := episode.score.raw_reward) is not None:  # With what the run's reward gave the response.
        turns[-1]["reward"] = earned - sum(each.reward for each in episode.exchanges[:-1])
    prompt = replace(episode.task, prompt=episode.shown).prompt_text
    return {"prompt": prompt, "turns": turns} | ({"role": episode.role} if episode.role else {})
