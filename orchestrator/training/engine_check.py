"""After the first sync and before any result: does the engine compute what the trainer does?"""

from collections.abc import Sequence

import torch

from components.engines.base import Decoding, NoEngine, Request
from components.engines.vllm import weight_warnings
from components.errors import RunError
from components.models.policy import Policy
from components.types import Author, Episode, Task
from components.utils.seeds import derive_seed
from orchestrator.config.job import Job
from orchestrator.training.guard import BFLOAT16_GAP, FLOAT32_GAP
from orchestrator.training.parts import Parts

_TOKENS, _SAMPLES, _FURTHER_SAMPLES, _CANDIDATE_TASKS = 8, 8, 32, 16
_PROMPT_TOKENS, _TIMES_OWN_ROUNDING = 256, 3


def check_engine(job: Job, parts: Parts) -> None:
    """Raise `RunError` on every rank if any rank's engine disagrees with the policy about tokens that it samples."""
    if not job.guard.check_engine or isinstance(parts.engine, NoEngine):
        return
    policy = parts.policy
    # Where vLLM itself has doubts about its weights, only the rounding that is measured below is allowed.
    is_doubted = any(parts.ranks.gather(weight_warnings.take())) and not policy.adapter
    limit = job.guard.max_gap or (FLOAT32_GAP if policy.dtype == torch.float32 or is_doubted else BFLOAT16_GAP)
    if _compare(job, parts, _SAMPLES)[0] <= limit:
        return
    # One token can be far off in a healthy model, as where a router rounds to another expert. So it gets more tokens,
    # and three times the gap that rounding leaves within the trainer itself.
    gap, episodes = _compare(job, parts, _FURTHER_SAMPLES)
    if not job.guard.max_gap and policy.dtype != torch.float32 and not policy.adapter:
        rounding = _mean_distance(_logprobs(policy, episodes, policy.dtype), _logprobs(policy, episodes, torch.float32))
        limit = max(limit, _TIMES_OWN_ROUNDING * max(parts.ranks.gather(rounding)))
    if not gap <= limit:
        advice = "Set fast_path.enabled=false" if job.engine.exact else "Set engine=native, which serves any model"
        raise RunError(
            f"The engine ({job.engine.describe()}) does not compute this model: its log-probabilities are {gap:.3g} "
            f"from the trainer's on average, where guard.max_gap allows {limit:.3g}. It may not have loaded all of "
            f"the weights. Nothing was recorded. {advice}."
        )


def _compare(job: Job, parts: Parts, samples: int) -> tuple[float, list[Episode]]:
    """The largest of the ranks' mean gaps, and this rank's episodes."""
    splits, policy = parts.splits, parts.policy
    tasks = (splits.train or splits.test)[:_CANDIDATE_TASKS]
    task, prompt = min(zip(tasks, parts.prompts.encode(tasks), strict=True), key=lambda pair: len(pair[1]))
    decoding = Decoding(min(_TOKENS, job.longest_response))
    prompt = prompt or parts.prompts.tokens("Hello")  # An environment's task may have none.
    if not task.images:  # Any tokens will do, and a given row may be longer than an engine has room for.
        prompt = prompt[: min(_PROMPT_TOKENS, job.model.max_prompt_tokens)]
    seeds = (derive_seed(job.seed, "engine check", samples, index) for index in range(samples))
    with parts.ranks.stop.interruptible():
        completions = parts.engine.generate([Request(tuple(prompt), seed, decoding, task.images) for seed in seeds])
    episodes = [_episode(task, prompt, each.tokens, each.logprobs) for each in completions]
    sampled = torch.tensor([logprob for each in completions for logprob in each.logprobs])
    # Under `eval` the policy is in main memory, and that processor may have no bfloat16.
    dtype = torch.float32 if policy.device != parts.device and not policy.adapter else policy.dtype
    gap = _mean_distance(sampled, _logprobs(policy, episodes, dtype))
    return torch.tensor(parts.ranks.gather(gap)).max().item(), episodes


def _episode(task: Task, prompt: Sequence[int], tokens: list[int], logprobs: list[float]) -> Episode:
    episode = Episode(task)
    episode.append(prompt, Author.PROMPT)
    episode.append_turn(tokens, logprobs, 1.0, [0] * len(tokens))
    return episode


@torch.no_grad()
def _logprobs(policy: Policy, episodes: list[Episode], dtype: torch.dtype) -> torch.Tensor:
    """The plain path holds every episode's logits, so it reads one at a time."""
    batches = [episodes] if policy.fast else [[episode] for episode in episodes]
    with policy.computing_in(dtype):
        return torch.cat([policy(batch) for batch in batches]).cpu()


def _mean_distance(first: torch.Tensor, second: torch.Tensor) -> float:
    return (first - second).abs().mean().item()
