"""The first sync, and the check before any result that the engines compute what the trainer does."""

from collections.abc import Sequence

import numpy as np
import torch

from components.engines.base import Decoding
from components.errors import RunError
from components.types import Author, Episode
from components.types.needs import Need
from components.utils.seeds import derive_seed
from orchestrator.config.job import Job
from orchestrator.controller.forward_passes import inputs_of
from orchestrator.controller.health import BFLOAT16_GAP, FLOAT32_GAP
from orchestrator.controller.runtime import Runtime
from orchestrator.trainer.setup import Setup

_TOKENS, _SAMPLES, _FURTHER_SAMPLES, _CANDIDATE_TASKS = 8, 8, 32, 16
_PROMPT_TOKENS, _TIMES_OWN_ROUNDING = 256, 3


def check_engine(job: Job, setup: Setup, runtime: Runtime, step: int) -> None:
    """Sync the weights, and raise `RunError` if any rank's engine disagrees with the policy about what it samples."""
    has_warned, policy = runtime.sync_weights(step), runtime.trainer.policy
    if not (job.guard.check_engine and setup.generates):
        return
    # Where vLLM itself has doubts about its weights, only the rounding that is measured below is allowed.
    is_doubted = has_warned and not policy.adapter
    limit = job.guard.max_gap or (FLOAT32_GAP if policy.dtype == torch.float32 or is_doubted else BFLOAT16_GAP)
    with runtime.trainer.ranks.stop.interruptible():
        if _largest_gap(runtime, _sampled(job, runtime, _SAMPLES)) <= limit:
            return
        # One token can be far off in a healthy model, as where a router rounds to another expert. So it gets more
        # tokens, and three times the gap that rounding leaves within the trainer itself.
        gap = _largest_gap(runtime, episodes := _sampled(job, runtime, _FURTHER_SAMPLES))
        if not job.guard.max_gap and policy.dtype != torch.float32 and not policy.adapter:
            rounded, exact = (_logprobs(runtime, episodes, in_float32=each) for each in (False, True))
            limit = max(limit, _TIMES_OWN_ROUNDING * _mean_distance(rounded, exact))
    if not gap <= limit:
        advice = "Set fast_path.enabled=false" if job.engine.exact else "Set engine=native, which serves any model"
        raise RunError(
            f"The engine ({job.engine.describe()}) does not compute this model: its log-probabilities are {gap:.3g} "
            f"from the trainer's on average, where guard.max_gap allows {limit:.3g}. It may not have loaded all of "
            f"the weights. Nothing was recorded. {advice}."
        )


def _sampled(job: Job, runtime: Runtime, samples: int) -> list[Episode]:
    """So many short responses from each rank's engine, rank after rank."""
    splits, sampler = runtime.splits, runtime.sampler.single_turn
    tasks = (splits.train or splits.test)[:_CANDIDATE_TASKS]
    task, prompt = min(zip(tasks, sampler.text.encode(tasks), strict=True), key=lambda pair: len(pair[1]))
    prompt = prompt or sampler.text.tokens("Hello")  # An environment's task may have none.
    if not task.images:  # Any tokens will do, and a given row may be longer than an engine has room for.
        prompt = prompt[: min(_PROMPT_TOKENS, job.model.max_prompt_tokens)]
    count = samples * runtime.trainer.ranks.size
    episodes = [Episode(task, derive_seed(job.seed, "engine check", samples, index)) for index in range(count)]
    for episode in episodes:
        episode.append(prompt, Author.PROMPT)
    sampler.generate(episodes, Decoding(min(_TOKENS, job.longest_response)))
    runtime.stopwatch.take()
    return episodes


def _largest_gap(runtime: Runtime, episodes: Sequence[Episode]) -> float:
    """Of the ranks' mean gaps. It is NaN if any is."""
    policy, ranks = runtime.trainer.policy, runtime.trainer.ranks
    # Under `eval` the policy is in main memory, and that processor may have no bfloat16.
    own = _logprobs(runtime, episodes, in_float32=policy.device != ranks.device and not policy.adapter)
    sampled, each = [episode.of_sampled(episode.logprobs) for episode in episodes], len(episodes) // ranks.size
    shares = (slice(rank * each, (rank + 1) * each) for rank in range(ranks.size))
    return float(np.max([_mean_distance(own[share], sampled[share]) for share in shares]))


def _logprobs(runtime: Runtime, episodes: Sequence[Episode], *, in_float32: bool) -> list[np.ndarray]:
    return runtime.forward_passes.outputs(inputs_of(episodes), [Need.LOGPROBS], in_float32=in_float32)[Need.LOGPROBS]


def _mean_distance(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    return float(np.abs(np.concatenate(first) - np.concatenate(second)).mean())
