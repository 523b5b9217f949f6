"""Leaves out the tasks that the loaded model has no room for, and says so."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, cast

from transformers import AutoModelForSequenceClassification

from components.data.base import Splits
from components.errors import ConfigError, DataError
from components.models.chat.prompts import PromptFormat
from components.models.policy import Policy
from components.models.vision.loading import why_no_images
from components.models.vision.towers import has_towers
from components.rollouts.given_rows import GivenRows
from components.rollouts.offline import Offline
from components.tools.templates import offers_tools
from components.types import Task
from orchestrator.config.job import Job
from orchestrator.trainer.setup import LoadedPolicy, Setup

SPLITS = ("train", "validation", "test")


def tasks_that_fit(job: Job, setup: Setup, loaded: LoadedPolicy, splits: Splits) -> tuple[Splits, GivenRows | None]:
    """The splits with notes on what was left out and, in a run on given responses, what is trained of the rows."""
    _check_images(job, loaded.policy, splits)
    prompts, limit, given = loaded.text, loaded.prompt_limit, None
    advice = "Raise model.max_prompt_tokens to keep them."
    if limit < job.model.max_prompt_tokens:
        advice = f"Lower {job.response_limit_key}: prompt and response share a context of {prompts.context}."
    if setup.trains and job.rollout.reads_rows:
        given = GivenRows(cast(Offline, job.rollout), prompts, getattr(job.data, "bad_rows", None) == "skip")
    if loaded.settings.keeps_rows_by_prompt:
        splits = _as_kept_by_0_1_0(splits, prompts, limit, advice, with_tools=not job.rollout.samples)
    elif given:
        sampled = SPLITS if job.rollout.samples else SPLITS[1:] if setup.generates else ()
        splits = _without_overlong(_within_context(splits, given), prompts, limit, advice, sampled)
    else:
        splits = _without_overlong(splits, prompts, limit, advice, SPLITS)
    for name, tasks in splits.sets.items():
        own = _without_overlong(
            Splits([], [], tasks), prompts, limit, f"They are of eval.sets.{name}. {advice}", ["test"]
        )
        splits = dataclasses.replace(splits, sets={**splits.sets, name: own.test}, notes=[*splits.notes, *own.notes])
    return dataclasses.replace(splits, notes=[*splits.notes, *_notes_on_tools(splits, prompts)]), given


def _check_images(job: Job, policy: Policy, splits: Splits) -> None:
    config = policy.model.config
    if job.trains_reward_model and has_towers(config):
        if splits.has_images:
            raise ConfigError("A reward model cannot be trained on images. Set data.image_column=none.")
        if type(config) not in AutoModelForSequenceClassification._model_mapping:
            raise ConfigError(
                f"A reward model cannot be trained from {job.model.path}: transformers has no classifier of the "
                f"{config.model_type} architecture to export it as. Give a text-only model."
            )
    if splits.has_images and (reason := why_no_images(policy.model)):
        first = next(task for name in SPLITS for task in getattr(splits, name) if task.images)
        raise DataError(
            f"{first.origin or first.id} has an image, which {job.model.path} cannot be shown. {reason} "
            "Give a vision-language model, such as model=smolvlm-256m or model=tiny_vision. "
            "To train on a file's text alone, set data.image_column=none."
        )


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
