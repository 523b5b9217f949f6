"""`score FILE [overrides]`: applies a reward to finished responses."""

import contextlib
import json
import statistics
import sys
from collections.abc import Sequence
from typing import Any

from components.data.responses import read_responses
from components.errors import ConfigError
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.scorer import Scorer
from components.types import Episode, Failure, Score
from components.utils.seeds import derive_seed
from orchestrator.commands._arguments import Parser, add_config_dir
from orchestrator.config.build import build
from orchestrator.config.compose import compose
from orchestrator.config.overrides import key_of
from orchestrator.console import console, warn

_KEYS_READ = ("reward", "verifier", "seed")
_FILE_KEYS = ("data.sheet", "data.encoding", "data.decimal_mark", "data.literal")


def main(arguments: list[str]) -> int:
    """Print one JSON line per row. The exit code is 1 if a fault of the scorer left any row without a reward."""
    options = _parser().parse_intermixed_args(arguments)
    keys = list(map(key_of, options.overrides))
    file_keys = [key for key in keys if key in _FILE_KEYS]
    config = compose(["data=file", *options.overrides] if file_keys else options.overrides, options.config_dir).config
    file_options = {name: config["data"][name] for name in (key.removeprefix("data.") for key in file_keys)}
    for key in keys:
        if key not in file_keys and key.replace("/", ".").partition(".")[0] not in _KEYS_READ:
            warn(f"score reads only {', '.join(_KEYS_READ + _FILE_KEYS)}; check that you meant {key}.")

    # What a user's reward prints must not land among the JSON lines.
    with contextlib.redirect_stdout(sys.stderr):
        scorer = Scorer(as_reward(build(config["reward"], "reward")), build(config["verifier"], "verifier"))
        episodes = [
            Episode(task, seed=derive_seed(config["seed"], "score", index), response=response)
            for index, (task, response) in enumerate(read_responses(options.file, **file_options))
        ]
        if scorer.reward.reads_policy:
            raise ConfigError("This reward needs the policy's probabilities, which a file does not have. Use `eval`.")
        with contextlib.closing(scorer):
            scorer.check([episode.task for episode in episodes])
            scorer.score(episodes)

    for episode in episodes:
        print(json.dumps(_as_row(episode.score)))
    console(errors=True).print(_summary(episodes))
    return int(any(episode.score.reward is None and episode.score.failure for episode in episodes))


def _parser() -> Parser:
    parser = Parser("score", "Apply a reward to rows with `response` and `answer`, and print one JSON line for each.")
    parser.add_argument("file", metavar="FILE", help="JSONL, JSON, CSV, TSV, Parquet or xlsx")
    parser.add_argument("overrides", nargs="*", default=[], help="such as reward=exact or reward.accept=boxed")
    add_config_dir(parser)
    return parser


def _as_row(score: Score) -> dict[str, Any]:
    return {
        "reward": score.reward,
        "correct": score.correct,
        "final_answer": score.final_answer,
        "parts": dict(score.parts),
        "failure": score.failure,
        "detail": score.detail,
    } | ({"notes": dict(score.notes)} if score.notes else {})


def _summary(episodes: Sequence[Episode]) -> str:
    scores = [episode.score for episode in episodes]
    rewards = [score.reward for score in scores if score.reward is not None]
    verdicts = [score.correct for score in scores if score.correct is not None]
    facts = [f"{len(rewards):,} of {len(scores):,} rows scored"]
    if rewards:
        facts.append(f"mean reward {statistics.fmean(rewards):.4g}")
    if verdicts:
        facts.append(f"{sum(verdicts):,} of {len(verdicts):,} correct ({statistics.fmean(verdicts):.1%})")
    lines = [", ".join(facts) + "."]
    for failure, label in ((Failure.TIMEOUT, "Time-outs"), (Failure.ERROR, "Scorer errors")):
        if failed := [episode for episode in episodes if episode.score.failure == failure]:
            lines.append(f"{label}: {len(failed):,}. The first, at {failed[0].task.origin}: {failed[0].score.detail}")
    return "\n".join(lines)
