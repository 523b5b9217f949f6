"""The start-up summary: what is about to happen, in plain words."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from rich.filesize import decimal

from components.models.quantization.packed import packed_matrices, weight_shapes
from components.rewards.scoring.startup_check import warnings_about
from components.types import POLICY
from orchestrator.config import catalogue
from orchestrator.config.job import Job
from orchestrator.config.suggestions import Suggestion, suggestions
from orchestrator.console import counted, labelled, near
from orchestrator.controller.runtime import Runtime
from orchestrator.planning.estimate import Estimate
from orchestrator.planning.wording import cache_words, gigabytes
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.devices import device_name


def training_summary(
    job: Job, runtime: Runtime, folder: RunFolder, step: int, disk: tuple[int, int, int], estimate: Estimate | None
) -> str:
    choices, batch, splits = folder.record().get("choices", {}), job.batch, runtime.splits
    episodes = batch.prompts * batch.samples
    evaluated = len(splits.validation[: job.eval.problems]) if job.eval.every else 0
    every = f"every {job.checkpoint.every} steps" if job.checkpoint.every else "at the end"
    updates = f"{counted(batch.updates * batch.epochs, 'update')} at lr {job.optim.lr:g}"
    held_out = f"{len(splits.validation):,} for validation, {len(splits.test):,} for the test"
    rows = [
        ("Model", model_words(job, runtime, training=True)),
        *role_rows(job),
        ("Data", f"{job.data.describe()}: {len(splits.train):,} training tasks, {held_out}"),
        *(runtime.given.summary(splits.train) if runtime.given else ()),
        *method_rows(job, choices, folder.record().get("overrides", []), folder.record().get("suggestions")),
        (
            "Each step",
            f"{batch.prompts} prompts × {batch.samples} samples = {episodes} responses of up to "
            f"{job.sampling.max_tokens} tokens, then {updates}"
            if job.rollout.samples
            else f"{batch.prompts} rows, {updates}",
        ),
        ("Hardware", hardware_words(job, runtime)),
        ("Memory", memory_words(estimate)),
        ("Engine", engine_words(job)),
        ("Fast path", fast_path_words(job, runtime)),
        ("Evaluation", f"{evaluated} held-out tasks every {job.eval.every} steps" if evaluated else "off"),
        ("Checkpoints", f"{every}, {decimal(disk[0])} each, {decimal(disk[1])} at most ({decimal(disk[2])} free)"),
        ("Folder", str(near(folder.path))),
    ]
    title = f"Resuming after step {step} of {job.steps}" if step else f"Training for {counted(job.steps, 'step')}"
    title += f" or {job.token_budget:,} generated tokens" if job.token_budget else ""
    return f"{title}, seed {job.seed}\n{labelled(rows + [('Note', note) for note in splits.notes])}\n"


def method_rows(
    job: Job, choices: Mapping[str, str], typed: Sequence[str], recorded: Sequence[Suggestion] | None = None
) -> list[tuple[str, str]]:
    algo, preset = job.algo, choices.get("algo", "custom")
    added = [*algo.modifiers, *algo.token_weights, *algo.regularisers]
    added += [f"KL to the reference in the {algo.kl_in} at beta {algo.beta:g}"] if algo.beta else []
    added += (
        [f"a critic ({choices.get('algo/critic', 'custom')})"]
        if algo.has_critic and not job.trains_reward_model
        else []
    )
    terms = f"with {', '.join(added)}" if added else "no KL term"
    if job.rollout.reads_rows:
        rows = [("Method", f"{preset} on the data's own responses{f', {terms}' if added else ''}")]
    else:
        rows = [("Method", f"{preset} on the {choices.get('reward', 'custom')} reward, {terms}")]
    if formula := job.scorer().reward.summary_line():
        rows.append(("Reward", formula))
    if job.has_env:
        limits = f"up to {job.episode.max_tokens} tokens and {job.episode.timeout:g} s of waiting in an episode"
        rows.append(
            ("Environment", f"{choices.get('env', 'custom').replace('custom', type(job.env).__name__)}, {limits}")
        )
    chains = {"Shapers": job.selection.shapers, "Filters": job.selection.filters}
    rows += [(label, ", then ".join(chain)) for label, chain in chains.items() if chain]
    suggested = suggestions(typed, catalogue.groups()) if recorded is None else recorded  # 0.1.0 recorded none.
    suggested = [each for each in suggested if not each[0].startswith("models.")]  # They have rows of their own.
    for by, own in itertools.groupby((each for each in suggested if each[2]), key=lambda each: each[1]):
        rows.append(("Suggested", f"{' '.join(word for word, _, _ in own)}, by {by}"))
    for word, by, taken in suggested:
        key, _, value = word.partition("=")
        if not taken and (chosen := choices.get(key, value)) != value:
            rows.append(("Chosen", f"{key}={chosen}, in place of {by}'s {value}"))
    said = {word.partition("=")[0] for word, _, _ in suggested}
    usual = {"curriculum": "uniform", "guidance": "none", "rollout": "group", "watch": None}
    rows += [
        (key.capitalize(), choices[key])
        for key in usual
        if choices.get(key, usual[key]) != usual[key] and key not in said
    ]
    return rows


def role_rows(job: Job) -> list[tuple[str, str]]:
    rows = []
    for name, role in job.models.items():
        state = f"trained by {type(role.loss).__name__}" if role.loss else "frozen"
        words = f"{role.path or 'the starting model'}{' with a head' * bool(role.head)}, {state}"
        if role.copies_policy_every:
            words = f"a copy of the policy, taken every {counted(role.copies_policy_every, 'step')}"
        rows.append(("Model", f"{name}: {words}"))
    return rows


def reward_check_words(earned: dict[str, float | None]) -> str:
    rows = [(name, "not scored" if value is None else f"{value:.3g}") for name, value in earned.items()]
    return f"What the reward gives\n{labelled(rows)}\n" + "".join(f"  {line}\n" for line in warnings_about(earned))


def model_words(job: Job, runtime: Runtime, *, training: bool) -> str:
    policy = runtime.trainer.policy
    words = f"{job.model.path}, {_millions(sum(shape.numel() for shape in weight_shapes(policy).values()))} weights"
    if packed := packed_matrices(policy.model):
        words += f", {_millions(sum(each.form.shape.numel() for each in packed.values()))} of them in 4 bits"
    if training and policy.adapter:
        words += f", {_millions(sum(item.numel() for item in policy.trainable().values()))} of them trained (LoRA)"
    return words if runtime.trainer.text.uses_template else f"{words}, no chat template"


def hardware_words(job: Job, runtime: Runtime) -> str:
    words = device_name(runtime.trainer.ranks.device)
    if runtime.trainer.ranks.device.type == "cpu":
        words += f", {counted(torch.get_num_threads(), 'thread')}"
    if runtime.trainer.ranks.size > 1:
        strategy = "FSDP2" if job.hardware.is_sharded(runtime.trainer.ranks.size) else "DDP"
        if job.hardware.replicas > 1:
            strategy += f" in {job.hardware.replicas} replicas"
        if runtime.trainer.context_parallel > 1:
            strategy += f", {runtime.trainer.context_parallel} to a micro-batch"
        words = f"{runtime.trainer.ranks.size} ranks under {strategy}, each: {words}"
    return f"{words}, computing in {str(runtime.trainer.policy.dtype).removeprefix('torch.')}"


def memory_words(estimate: Estimate | None) -> str:
    if not estimate:
        return "not estimated"
    machine = estimate.machine
    words = f"about {gigabytes(estimate.host_peak)} of {gigabytes(machine.host_memory)} of main memory"
    if machine.gpu_memory:
        words = f"about {gigabytes(estimate.gpu_peak)} of {gigabytes(machine.gpu_memory)} on each GPU, and {words}"
    return f"{words}; the engine has {cache}" if (cache := cache_words(estimate)) else words


def engine_words(job: Job) -> str:
    nodes = job.hardware.reach_server_nodes()
    return job.engine.describe() + (f" on {', '.join(nodes)}" if nodes else "")


def fast_path_words(job: Job, runtime: Runtime) -> str:
    if not job.fast_path.enabled:
        return "off (fast_path.enabled=false): the plain computation gives the same result, more slowly"
    trainer, by_reason = runtime.trainer, defaultdict(list)
    refused = {**trainer.policy.capabilities.refused, **getattr(trainer.engines.by_name[POLICY], "refused", {})}
    if trainer.policy.images and not trainer.policy.capabilities.structure.packs_images:
        refused.setdefault("packing", "for tasks with images, whose tokens attend to later ones")
    for saving, reason in refused.items():
        by_reason[reason].append(saving)
    off = [*job.fast_path.switched_off(), *(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())]
    return f"on, without {', '.join(off)}" if off else "on"


def _millions(number: int) -> str:
    return f"{number / 1e9:.1f}B" if number >= 999.5e6 else f"{number / 1e6:.3g}M"
