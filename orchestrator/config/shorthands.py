"""Keys that take a plain word in place of a section: `env.agent=my_file.my_agent` and `eval.sets.NAME=gsm8k`."""

import re
from collections.abc import Sequence
from typing import Any

FROM = "_from_"
_AGENT = "components.envs.agents.agent.Agent"
_EVAL_SET = re.compile(r"(\+*eval\.sets\.[^.=]+)(?:\.data)?=(?!null$|\{)(.+)", re.DOTALL)


def with_eval_sets_written_out(overrides: Sequence[str]) -> list[str]:
    """On the command line this comes first, so that further keys of a set can be given beside its preset or file."""
    first, rest = [], []
    for override in overrides:
        if found := _EVAL_SET.fullmatch(override):
            first += [f"{found[1]}.data.{key}={value}" for key, value in _data_section(found[2]).items()]
        else:
            rest.append(override)
    return first + rest


def with_shorthands_written_out(config: dict[str, Any]) -> dict[str, Any]:
    env, evaluation = config.get("env"), config.get("eval")
    if isinstance(env, dict) and env.get("_target_") == _AGENT and isinstance(env.get("agent"), str):
        env["agent"] = {"_target_": env["agent"]}
    if isinstance(evaluation, dict) and isinstance(sets := evaluation.get("sets"), dict):
        for name, given in sets.items():
            sets[name] = section = {"data": given} if isinstance(given, str) else given
            if isinstance(section, dict) and isinstance(section.get("data"), str):
                section["data"] = _data_section(section["data"])
    return config


def _data_section(word: str) -> dict[str, str]:
    return {FROM: f"data/{word}"} if word.isidentifier() else {FROM: "data/file", "path": word}
