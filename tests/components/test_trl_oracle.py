"""Each method that TRL has too, against TRL's own code on the same rewards and log-probabilities."""

import dataclasses

import numpy as np
import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer, RLOOConfig, RLOOTrainer
from trl.experimental.gmpo import GMPOConfig, GMPOTrainer
from trl.rewards import get_soft_overlong_punishment

from components.models.tiny import tiny_model, tiny_tokenizer
from components.types import Group, Score, StopReason
from components.types.needs import Need
from components.utils.vocabulary import Entropy
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.controller.packing import split_into_updates
from tests.episodes import TASK, episode
from tests.plans import plan
from tests.tokens import stats

REWARDS = [1.0, 0.0, 0.0, 0.5, 0.2, 0.2, 0.2, 0.2, 0.0, 1.0, 1.0, 3.0]
SECOND_REWARDS = [0.0, 9.0, 1.0, 1.0, 0.0, 0.0, 5.0, 2.0, 1.0, 1.0, 1.0, 1.0]
LONGEST = 4
TRAINERS = {"grpo": (GRPOTrainer, GRPOConfig), "gmpo": (GMPOTrainer, GMPOConfig), "rloo": (RLOOTrainer, RLOOConfig)}
EPS = "algo.advantage.eps=1e-4"
KL = {"beta": 0.3, "use_bias_correction_kl": False}
"""By default TRL multiplies the KL term by the ratio, which GRPO's paper does not."""

CASES = {
    "grpo": ([EPS], {"loss_type": "grpo"}),
    "grpo with KL": ([EPS, "algo.beta=0.3"], {"loss_type": "grpo", **KL}),
    "grpo with a dual clip": ([EPS, "algo.loss.dual_clip=1.5"], {"loss_type": "grpo", "delta": 1.5}),
    "dr_grpo": ([], {"loss_type": "dr_grpo", "scale_rewards": "none"}),
    "lite_ppo": ([EPS], {"loss_type": "dapo", "scale_rewards": "batch"}),
    "dapo": ([EPS, "algo.shapers.overlong_penalty.window=0.5"], {"loss_type": "dapo", "epsilon_high": 0.28}),
    "lite_ppo without truncated": (
        [EPS, "filter=mask_truncated"],
        {"loss_type": "dapo", "scale_rewards": "batch", "mask_truncated_completions": True},
    ),
    "lite_ppo with entropy": (
        [EPS, "algo/regularisers=entropy", "algo.regularisers.entropy.weight=0.2"],
        {"loss_type": "dapo", "scale_rewards": "batch", "entropy_coef": 0.2},
    ),
    "gspo": (
        [EPS, "algo.loss.eps_low=0.1", "algo.loss.eps_high=0.15"],
        {"loss_type": "grpo", "importance_sampling_level": "sequence", "epsilon": 0.1, "epsilon_high": 0.15},
    ),
    "cispo": ([EPS, "algo.loss.cap=1.5"], {"loss_type": "cispo", "epsilon_high": 1.5}),
    "sapo": ([EPS], {"loss_type": "sapo"}),
    "vespo": ([EPS], {"loss_type": "vespo"}),
    "top_entropy": ([EPS], {"loss_type": "dapo", "epsilon_high": 0.28, "top_entropy_quantile": 0.2}),
    "gdpo": (
        [],
        {"loss_type": "dapo", "multi_objective_aggregation": "normalize_then_sum", "reward_weights": [1, 0.5]},
    ),
    "gmpo": ([EPS], {"epsilon": 0.4, "epsilon_high": 0.4}),
    "rloo": ([], {}),
    **{
        f"grpo with {ours}": (
            [EPS, f"algo/correction={ours}"],
            {"loss_type": "grpo", "vllm_importance_sampling_mode": theirs, "vllm_importance_sampling_clip_max": 2.0}
            | ({"vllm_importance_sampling_clip_min": 0.5} if "mask" in ours else {}),
        )
        for ours, theirs in {
            "tis": "token_truncate",
            "mask": "token_mask",
            "sequence_tis": "sequence_truncate",
            "sequence_mask": "sequence_mask",
        }.items()
    },
}


def trl_batch(folder, preset, settings):
    """A real trainer, and the batch that it samples and gives advantages to."""
    trainer_class, config_class = TRAINERS.get(preset, TRAINERS["grpo"])
    said = []

    def reward(completion_ids, **unused):
        said.extend(completion_ids)
        return REWARDS

    rewards = [reward, get_soft_overlong_punishment(LONGEST, LONGEST // 2)] if preset == "dapo" else [reward]
    rewards += [lambda **unused: SECOND_REWARDS] * (preset == "gdpo")
    config = config_class(
        str(folder),
        per_device_train_batch_size=len(REWARDS),
        num_generations=4,
        max_completion_length=LONGEST,
        use_cpu=True,
        bf16=False,
        report_to=[],
        **settings | {"beta": 0.0},
    )
    data = Dataset.from_list([{"prompt": "1"}] * len(REWARDS))
    trainer = trainer_class(tiny_model(0), rewards, config, train_dataset=data, processing_class=tiny_tokenizer())
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._generate_and_score_completions(list(data))
    trainer.beta = settings.get("beta", 0.0)
    trainer.use_vllm = "vllm_importance_sampling_mode" in settings
    return trainer, batch, said


@pytest.mark.parametrize("case", CASES)
def test_loss_and_gradient_are_trls(tmp_path, case):
    preset, (overrides, settings) = case.split()[0], CASES[case]
    trainer, batch, said = trl_batch(tmp_path, preset, settings)
    mask = batch["completion_mask"].bool()
    assert len(set(map(len, said))) > 2 and any(ids[-1] != 256 for ids in said)
    old, moved, away, off, entropy = torch.randn(5, *mask.shape, generator=torch.Generator().manual_seed(0))
    # TRL's RLOO clips the whole response's ratio, so the two agree only on-policy.
    logprobs, entropy = (old + 0.5 * moved * (preset != "rloo")).requires_grad_(), entropy.abs().requires_grad_()
    off *= preset != "vespo"  # Its ratio is to the sampler, which is the old policy in TRL without vLLM.
    batch |= {"old_per_token_logps": old, "ref_per_token_logps": old + away, "old_logps": (old * mask).sum(dim=1)}
    batch["sampling_per_token_logps"] = old + 0.5 * off
    trainer._get_per_token_logps_and_entropies = lambda *_, **__: (logprobs, entropy, None)
    expected = trainer._compute_loss(trainer.model, batch)

    job = check(compose([f"algo={preset}", *overrides]).config)
    episodes = [episode(response=ids, reward=reward) for ids, reward in zip(said, REWARDS, strict=True)]
    for each in episodes:
        each.stop_reason = StopReason.STOP if each.tokens[-1] == 256 else StopReason.LENGTH
    for each, first, second in zip(episodes, REWARDS, SECOND_REWARDS, strict=True) if preset == "gdpo" else ():
        each.score = Score(first + second / 2, parts={"a": first, "b": second}, weights={"a": 1.0, "b": 0.5})
    groups = [Group(TASK, episodes[start : start + 4]) for start in (0, 4, 8)]
    job.selection.shape(groups, plan(max_tokens=LONGEST))
    groups = job.filter["mask_truncated"].keep(groups, seed=0) if job.filter else groups
    (samples,) = split_into_updates(groups, job.algo.advantages(groups), 1, job.algo.aggregation, LONGEST)
    number = np.repeat(range(len(samples)), [sample.episode.length for sample in samples])
    tokens = stats(
        old[mask],
        advantages=np.concatenate([sample.advantages for sample in samples]),
        episode=number,
        measured={Need.REFERENCE: (old + away)[mask], Entropy(gradient=True): entropy[mask], Entropy(): entropy[mask]},
        sampler=(old + 0.5 * off)[mask],
        weights=np.array([sample.weight for sample in samples])[number],
    )
    found = (job.algo.objective(dataclasses.replace(tokens, logprobs=logprobs[mask])).values * tokens.weights).sum()

    ours, theirs = (
        torch.autograd.grad(loss, (logprobs, entropy), materialize_grads=True) for loss in (found, expected)
    )
    assert theirs[0].abs().max() > 1e-3
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-6)
    if preset != "rloo":  # Whose value counts each response once, and ours each of its tokens.
        assert found.item() == pytest.approx(expected.item(), rel=1e-4, abs=1e-6)
