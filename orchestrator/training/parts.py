"""Loads what both training and evaluation need: the policy, an engine that serves it, and the tasks that fit it."""

import dataclasses
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from components.data.base import Splits
from components.engines.base import Engine, EngineContext, NoEngine
from components.engines.native.engine import NativeEngine
from components.engines.spec import Native
from components.errors import ConfigError, DataError
from components.models.chat.prompts import PromptFormat
from components.models.loading import load_image_format, load_tokenizer, require_embeddings, stop_tokens
from components.models.policy import Policy
from components.models.run_settings import RunSettings
from components.models.spec import Lora, ModelSpec
from components.models.vision.image_formats import FORMATS
from components.rewards.scoring.scorer import Scorer
from components.rollouts.episode_builder import EpisodeBuilder
from components.rollouts.given_rows import GivenRows
from components.rollouts.offline import Offline
from components.tools.templates import offers_tools
from components.types import Task
from components.utils.seeds import derive_seed
from components.utils.thinking import recognising
from orchestrator.config.job import Job
from orchestrator.training.devices import LOADING_ADVICE, compute_dtype, out_of_memory_advice
from orchestrator.training.dialogues import DialogueSampler
from orchestrator.training.ranks import Ranks
from orchestrator.training.sampler import SharedSampler
from orchestrator.training.stopwatch import Stopwatch

SPLITS = ("train", "validation", "test")


@dataclasses.dataclass(frozen=True)
class Parts:
    ranks: Ranks
    device: torch.device
    policy: Policy
    """Still in main memory and whole: the caller places it."""
    tokenizer: Any
    prompts: PromptFormat
    stop_tokens: set[int]
    splits: Splits
    scorer: Scorer
    engine: Engine
    sampler: SharedSampler
    stopwatch: Stopwatch
    given: GivenRows | None = None
    """What is trained of the rows, in a run on given responses."""


@contextmanager
def loaded(
    job: Job,
    splits: Splits,
    scorer: Scorer,
    ranks: Ranks,
    device: torch.device,
    saved: Path | None = None,
    *,
    generates: bool = True,
    trains: bool = False,
) -> Iterator[Parts]:
    """`saved` is a checkpoint's model, to go on from."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with ranks.stop.interruptible(), out_of_memory_advice("loading the model", LOADING_ADVICE):
        tokenizer = load_tokenizer(
            dataclasses.replace(job.model, path=str(saved), revision=None) if saved else job.model
        )
        dtype = compute_dtype(job.hardware.precision, device)
        policy = Policy.load(job.model, dtype, job.seed, savings=job.fast_path, saved=saved)
        _check_images(job, policy, splits)
        require_embeddings(policy.model, tokenizer, job.model.path)
        settings = _run_settings(job, tokenizer, ranks, resumed=saved is not None)
        settings.store_in(tokenizer)
        context = getattr(policy.model.config.get_text_config(), "max_position_embeddings", None)
        prompts = PromptFormat(tokenizer, job.model, stop_tokens(policy.model, tokenizer), policy.images, context)
        stops = prompts.stop_tokens
        dataclasses.replace(settings, stop_tokens=sorted(stops)).store_in(tokenizer)
        limit, advice = _prompt_limit(job, context)
        skips = getattr(job.data, "bad_rows", None) == "skip"
        given = GivenRows(job.rollout, prompts, skips) if trains and isinstance(job.rollout, Offline) else None
        if settings.keeps_rows_by_prompt:
            splits = _as_kept_by_0_1_0(splits, prompts, limit, advice, with_tools=not job.rollout.samples)
        elif given:
            sampled = SPLITS if job.rollout.samples else SPLITS[1:] if generates else ()
            splits = _without_overlong(_within_context(splits, given), prompts, limit, advice, sampled)
        else:
            splits = _without_overlong(splits, prompts, limit, advice, SPLITS)
        splits = dataclasses.replace(splits, notes=[*splits.notes, *_notes_on_tools(splits, prompts)])
        scorer.thinking_opening = prompts.thinking_opening
        longest = limit + job.longest_response
        site = EngineContext(
            longest, ranks.rank, ranks.size, ranks.gather, job.hardware.reach_server_nodes(), tokenizer
        )
        engine = job.engine.start(policy, device, stops, site) if generates else NoEngine()
    stopwatch = Stopwatch(device)
    opener = EpisodeBuilder(prompts, limit, job.sampling.max_tokens)
    with (
        closing(engine),
        recognising(prompts.thinking),
        _sampler(job, engine, opener, scorer, ranks, stopwatch) as sampler,
    ):
        sampler.max_score_time = job.guard.max_score_time
        yield Parts(ranks, device, policy, tokenizer, prompts, stops, splits, scorer, engine, sampler, stopwatch, given)


def _run_settings(job: Job, tokenizer: Any, ranks: Ranks, *, resumed: bool) -> RunSettings:
    """A resumed run keeps the date that it began with, so that a chat template writes the same prompts."""
    stored = RunSettings.stored_in(tokenizer) if resumed else None
    return RunSettings(
        started=stored.started if stored else ranks.from_leader(lambda: datetime.now().isoformat(timespec="seconds")),
        system_prompt=job.model.system_prompt,
        template_args=job.model.template_args,
        uses_template=job.model.chat_template not in ("none", None),
        temperature=job.eval.temperature,
        top_p=job.eval.top_p,
        top_k=job.eval.top_k,
        keeps_rows_by_prompt=stored.keeps_rows_by_prompt if stored else resumed,
    )


@contextmanager
def _sampler(
    job: Job, engine: Engine, opener: EpisodeBuilder, scorer: Scorer, ranks: Ranks, stopwatch: Stopwatch
) -> Iterator[SharedSampler]:
    common, concurrent = (engine, opener, scorer, ranks, stopwatch), job.engine.concurrent
    if not job.has_env:
        yield SharedSampler(*common, concurrent=concurrent)
        return
    try:
        with ranks.stop.interruptible():
            job.env.start(opener.text)
        with closing(DialogueSampler(*common, job.env, job.episode, concurrent=concurrent)) as sampler:
            yield sampler
    finally:
        job.env.shut_down()


def other_model(job: Job, parts: Parts, key: str, path: str, revision: str | None = None) -> ModelSpec:
    """Another model, which is given the policy's token ids as they are."""
    spec = dataclasses.replace(job.model, path=path, revision=revision, lora=Lora())
    try:
        words, images = load_tokenizer(spec).get_vocab(), load_image_format(spec)
    except ConfigError as error:
        raise ConfigError(str(error).replace("model.path", key)) from None
    if not parts.tokenizer.get_vocab().items() <= words.items():
        raise ConfigError(
            f"{key}={path} has another vocabulary than the policy, so it would read other text. "
            "Give a model with the same tokenizer."
        )
    if (own := parts.policy.images) and own.settings() != (images and images.settings()):
        raise ConfigError(
            f"{key}={path} does not make the same tokens of an image as the policy. "
            f"Give a {own.name} model with the same number of vectors for each image."
        )
    return spec


def starting_engine(start: Policy, parts: Parts) -> NativeEngine:
    """A second engine, which serves the weights under any adapter for good."""
    engine = Native().start(start, parts.device, parts.stop_tokens)
    engine.load_weights(start.base_weights(), version=0)
    return engine


def seed_global_generators(*names: int | str) -> None:
    """Baton never draws from these, but users' code does, and it should resume exactly too."""
    seed = derive_seed(*names)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def _check_images(job: Job, policy: Policy, splits: Splits) -> None:
    if policy.images and job.trains_reward_model:
        raise ConfigError("A reward model cannot be trained from a vision-language model. Give a text-only model.")
    tasks = (task for split in (splits.train, splits.validation, splits.test) for task in split)
    if not policy.images and (first := next((task for task in tasks if task.images), None)):
        raise DataError(
            f"{first.origin or first.id} has an image, which {job.model.path} cannot be shown. Baton shows images to "
            f"{' and '.join(family.name for family in FORMATS.values())} models, such as model=smolvlm-256m or "
            "model=tiny_vision. To train on a file's text alone, set data.image_column=none."
        )


def _prompt_limit(job: Job, context: int | None) -> tuple[int, str]:
    """The longest prompt, and what to change for a longer one."""
    response, key = job.longest_response, "episode.max_tokens" if job.has_env else "sampling.max_tokens"
    if context and response >= context:
        raise ConfigError(
            f"Responses of {response} tokens leave no room for a prompt in this model's context of {context}. "
            f"Lower {key} and eval.max_tokens."
        )
    if context and context - response < job.model.max_prompt_tokens:
        return context - response, f"Lower {key}: prompt and response share a context of {context}."
    return job.model.max_prompt_tokens, "Raise model.max_prompt_tokens to keep them."


def _without_overlong(splits: Splits, prompts: PromptFormat, limit: int, advice: str, names: Sequence[str]) -> Splits:
    """Without the tasks of the named splits whose prompt is too long to sample from."""
    fault = f"prompts are longer than {limit} tokens"
    return _filtered(splits, names, lambda tasks: prompts.fit(tasks, limit), fault, advice)


def _as_kept_by_0_1_0(splits: Splits, prompts: PromptFormat, limit: int, advice: str, *, with_tools: bool) -> Splits:
    """The tasks that a run of 0.1.0 began with, which its state refers to. It measured prompts without their tools."""

    def bare(tasks: Sequence[Task]) -> list[Task]:
        return [dataclasses.replace(task, tools=()) for task in tasks]

    fault = f"prompts are longer than {limit} tokens"
    kept = _filtered(splits, SPLITS, lambda tasks: prompts.fit(bare(tasks), limit), fault, advice)
    if with_tools:
        return kept
    return dataclasses.replace(kept, train=bare(kept.train), validation=bare(kept.validation), test=bare(kept.test))


def _within_context(splits: Splits, given: GivenRows) -> Splits:
    fault = f"rows are longer than the model's context of {given.text.context} tokens"
    splits = _filtered(splits, SPLITS, given.fit, fault, "To keep them, shorten them or choose another model.")
    if given.rejected:
        fault, first = "rows cannot be written by the chat template", next(iter(given.rejected.values()))
        splits = _filtered(
            splits, SPLITS, lambda tasks: [each.id not in given.rejected for each in tasks], fault, first
        )
    return dataclasses.replace(splits, notes=[*splits.notes, *given.notes()])


def _filtered(
    splits: Splits, names: Sequence[str], fit: Callable[[Sequence[Task]], list[bool]], fault: str, advice: str
) -> Splits:
    kept: dict[str, Any] = {}
    notes = list(splits.notes)
    for name in names:
        tasks: Sequence[Task] = getattr(splits, name)
        fits = fit(tasks)
        kept[name] = [task for task, each in zip(tasks, fits, strict=True) if each]
        if not all(fits):
            first = tasks[fits.index(False)]
            problem = f"{fits.count(False):,} of {len(tasks):,} {name} {fault} (the first: {first.origin or first.id})"
            if not kept[name]:
                raise DataError(f"{problem}. {advice}")
            notes.append(f"{problem} and are left out. {advice}")
    return dataclasses.replace(splits, **kept, notes=notes)


def _notes_on_tools(splits: Splits, prompts: PromptFormat) -> list[str]:
    count = sum(bool(task.tools) for name in SPLITS for task in getattr(splits, name))
    if not count or offers_tools(prompts):
        return []
    return [
        f"The chat template lists no tools, so the model does not see those of {count:,} rows. "
        "Describe them in the prompt, or set model.chat_template."
    ]
