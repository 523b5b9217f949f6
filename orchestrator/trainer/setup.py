"""What each rank loads first: the policy and its tokenizer, as the controller has settled them."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import transformers

from components.engines.base import EngineSpec
from components.errors import ConfigError
from components.models.chat.prompts import PromptFormat
from components.models.deferred import ONLY_SHARD, Shard
from components.models.loading import load_image_format, load_tokenizer, require_embeddings, stop_tokens
from components.models.policy import Policy
from components.models.rotary import fix_long_rope
from components.models.run_settings import RunSettings
from components.models.spec import Lora, ModelSpec, TextModelSpec
from orchestrator.config.job import Job
from orchestrator.planning.mesh import reads_in_parts
from orchestrator.trainer.channel import sendable
from orchestrator.trainer.devices import LOADING_ADVICE, compute_dtype, out_of_memory_advice
from orchestrator.trainer.ranks import Ranks


@sendable
@dataclass(frozen=True)
class Setup:
    """What the controller has decided from the data, the machine and the run folder. It is a rank's first message."""

    trains: bool
    generates: bool
    model_path: str
    engine: EngineSpec | None = None
    """With its cache sized, where that is not the config's own."""
    checkpoint: str | None = None
    reads_policy: bool = False
    """Whether an evaluation needs the policy on the device, beside the engine's copy."""
    has_images: bool = False
    """Whether any task has an image. If none has, a vision-language model is served like any other."""

    def applied_to(self, job: Job) -> Job:
        job = replace(job, model=replace(job.model, path=self.model_path), engine=self.engine or job.engine)
        job = job.with_engine_chosen(has_gpu=job.hardware.gpus() > 0, has_images=self.has_images)
        return job.corrected() if self.trains else replace(job, eval=replace(job.eval, kl=False))


@dataclass(frozen=True)
class LoadedPolicy:
    policy: Policy
    """Not placed yet: it is in main memory, or with a `shard` on the meta device."""
    text: PromptFormat
    settings: RunSettings
    prompt_limit: int
    """The most tokens that a prompt may have."""
    shard: Shard | None = None
    """This rank's part of every model, where models are read in parts."""

    def as_begun(self, spec: ModelSpec) -> ModelSpec:
        return _as_begun(spec, self.settings)

    @property
    def tokenizer(self) -> Any:
        return self.text.tokenizer


def load_policy(job: Job, setup: Setup, ranks: Ranks) -> LoadedPolicy:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    saved = Path(setup.checkpoint, "model") if setup.checkpoint else None
    with out_of_memory_advice("loading the model", LOADING_ADVICE):
        tokenizer = load_tokenizer(replace(job.model, path=str(saved), revision=None) if saved else job.model)
        dtype = compute_dtype(job.hardware.precision, ranks.device)
        settings = _run_settings(job, tokenizer, resumed=saved is not None)
        shard = _shard(job, ranks) if setup.trains else None
        spec = _as_begun(job.model, settings)
        policy = Policy.load(spec, dtype, job.seed, savings=job.fast_path, saved=saved, shard=shard)
    require_embeddings(policy.model, tokenizer, job.model.path)
    settings.store_in(tokenizer)
    context = getattr(policy.model.config.get_text_config(), "max_position_embeddings", None)
    fix_long_rope(policy.model, _prompt_limit(job, context) + job.longest_response)
    policy.replays_routing = setup.trains and job.model.routing_replay and policy.capabilities.structure.has_routers
    text = PromptFormat(
        tokenizer, job.model, stop_tokens(policy.model, tokenizer), policy.images, context, job.sampling.stop
    )
    if not setup.has_images:
        policy.images = None
    replace(settings, stop_tokens=sorted(text.stop_tokens)).store_in(tokenizer)
    return LoadedPolicy(policy, text, settings, _prompt_limit(job, context), shard)


def _shard(job: Job, ranks: Ranks) -> Shard | None:
    if not reads_in_parts(job, ranks.size, on_gpu=ranks.device.type == "cuda"):
        return None
    if (count := job.hardware.shards(ranks.size)) == 1:
        return ONLY_SHARD
    return Shard(ranks.rank % count, count, lambda value: ranks.all_gather(value)[:count])


def other_model(
    job: Job, loaded: LoadedPolicy, key: str, path: str, revision: str | None = None
) -> tuple[ModelSpec, Any]:
    """The spec and the tokenizer of another model, which is given the policy's token ids as they are."""
    spec = loaded.as_begun(replace(job.model, path=path, revision=revision, lora=Lora(), quantize=None))
    try:
        tokenizer, images = load_tokenizer(spec), load_image_format(spec) if loaded.policy.images else None
        if images:
            images.check()
    except ConfigError as error:
        raise ConfigError(str(error).replace("model.path", key)) from None
    if not loaded.tokenizer.get_vocab().items() <= tokenizer.get_vocab().items():
        raise ConfigError(
            f"{key}={path} has another vocabulary than the policy, so it would read other text. "
            "Give a model with the same tokenizer."
        )
    if (own := loaded.policy.images) and not (images and own.makes_tokens_like(images)):
        raise ConfigError(
            f"{key}={path} does not make the same tokens of an image as the policy. "
            "Give a model of its family with the same number of vectors for each image."
        )
    return spec, tokenizer


def _as_begun(spec: ModelSpec, settings: RunSettings) -> ModelSpec:
    """A run that 0.1.0 began goes on loading its models as that did, or its checkpoints would not fit them."""
    return TextModelSpec(**vars(spec)) if settings.keeps_rows_by_prompt else spec


def _run_settings(job: Job, tokenizer: Any, *, resumed: bool) -> RunSettings:
    """A resumed run keeps the date that it began with, so that a chat template writes the same prompts."""
    stored = RunSettings.stored_in(tokenizer) if resumed else None
    return RunSettings(
        started=stored.started if stored else datetime.now().isoformat(timespec="seconds"),
        system_prompt=job.model.system_prompt,
        template_args=job.model.template_args,
        uses_template=job.model.chat_template not in ("none", None),
        temperature=job.eval.temperature,
        top_p=job.eval.top_p,
        top_k=job.eval.top_k,
        stop_strings=list(job.sampling.stop),
        keeps_rows_by_prompt=stored.keeps_rows_by_prompt if stored else resumed,
    )


def _prompt_limit(job: Job, context: int | None) -> int:
    if context and job.longest_response >= context:
        raise ConfigError(
            f"Responses of {job.longest_response} tokens leave no room for a prompt in this model's context of "
            f"{context}. Lower {job.response_limit_key} and eval.max_tokens."
        )
    return min(job.model.max_prompt_tokens, context - job.longest_response) if context else job.model.max_prompt_tokens
