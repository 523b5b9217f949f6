"""What holds for every algorithm."""

import math

import pytest

from components.errors import ConfigError
from components.models.fast import chunked_head
from orchestrator.config.job import check
from tests.algorithms import PRESETS, covering, with_models
from tests.gradients import MIXED, PLAIN, assert_same_updates, changed, config_of, on_two_ranks, update_gradients
from tests.roles import SMALL_SETTINGS
from tests.runs import train

BITING = {
    "clip_cov": ["algo.loss.share=0.05", "algo.loss.low=0.1"],
    "kl_cov": ["algo.loss.share=0.1"],
    "lp_reg": ["algo.regularisers.lp_reg.share=0.5", "algo.regularisers.lp_reg.floor=0.001"],
    "mask_mastered": [
        "algo.token_weights.mask_mastered.probability=0.002",
        "algo.token_weights.mask_mastered.entropy=9",
    ],
    "aent": ["algo.regularisers.aent.weight=1"],
    "apo": ["algo.regularisers.dads.beta=1"],
    "kdrl": ["algo.regularisers.kdrl.beta=0.1"],
    "prorl": ["algo.beta=0.3"],
    "reinforce_pp": ["algo.beta=0.3"],
    "step_value_ppo": ["algo.critic.warmup=0"],
    "xpo": ["algo.loss.alpha=0.1"],
    "inpo": ["algo.loss.eta=1", "optim.lr=0.01"],
    "ipo": ["optim.lr=0.01"],
    "pass_at_k": ["algo.advantage.k=2"],
    "oreal": ["algo.train_policy_from=1"],
    "effective_rank": ["algo.modifiers.effective_rank.stride=2"],
    "simko": ["algo.loss.smoothing=0.5"],
}
"""Settings under which a method's own part acts on so small a batch, and is large enough to be seen."""
BEYOND_PRESETS = [
    ["algo=ppo", "algo/critic=value_head", "algo/value_loss=hl_gauss"],
    ["algo=ppo", "model.lora.rank=4"],
    [
        "algo/regularisers=[sqrt_chi2,entropy]",
        "algo.regularisers.sqrt_chi2.beta=1",
        "algo.regularisers.entropy.weight=1",
    ],
    ["algo/advantage=gae", "algo/loss=kl_cov", "algo/reference=moving_average", "algo.beta=0.3"],
]


WITHOUT_OTHER_ROLLOUTS = [name for name in PRESETS if name not in SMALL_SETTINGS]
IN_CI = ("grpo", "ppo", "dapo", "gspo", "pacs", "aent", "simko", "kdrl", "clip_cov", "kl_cov", "lp_reg", "steer")
IN_CI += ("dpo", "kto", "oreo", "xpo", "odin", "bradley_terry", "on_policy_distill", "step_value_ppo")
IN_CI += ("oreal", "sdft", "token_hidden_reward", "goal_conditioned")


@pytest.mark.parametrize(
    "presets", [IN_CI, pytest.param(WITHOUT_OTHER_ROLLOUTS, marks=pytest.mark.slow)], ids=["sample", "all"]
)
@pytest.mark.integration
def test_no_gradient_depends_on_the_micro_batches_the_ranks_or_the_fast_path(
    presets, saved_model, other_llama, tmp_path, monkeypatch
):
    shared = [
        f"model.path={saved_model('llama')}",
        f"algo.teacher.path={other_llama}",
        "batch.updates=2",
        "optim.lr=0.3",
    ]
    cases = [[f"algo={name}", *BITING.get(name, [])] for name in presets] + BEYOND_PRESETS
    configs = [config_of(*shared, *case) for case in cases]
    strategies = ("ddp", "fsdp")
    spread = [
        changed(each, hardware={"strategy": how}, batch={"max_tokens": 40}) for each in configs for how in strategies
    ]
    results = on_two_ranks(tmp_path, [(config, MIXED) for config in spread])
    expected = [update_gradients(changed(config, **PLAIN)) for config in configs]
    monkeypatch.setitem(
        chunked_head.KEPT_ELEMENTS, "cpu", 257 * 7
    )  # So that statistics are taken seven tokens at a time.
    alone = [update_gradients(changed(config, batch={"max_tokens": 60})) for config in configs]
    first, second = results()
    for number, case in enumerate(cases):
        for found in (alone[number], *first[2 * number : 2 * number + 2], *second[2 * number : 2 * number + 2]):
            try:
                assert_same_updates(found, expected[number])
            except AssertionError as error:
                raise AssertionError(case) from error
    for name, metric in (
        ("clip_cov", "policy/restrained"),
        ("kl_cov", "policy/restrained"),
        ("lp_reg", "lp_reg/protected"),
    ):
        assert expected[presets.index(name)][1][metric] > 0.02


@pytest.mark.slow  # `test_everything.py` has a quick sample.
def test_a_seeded_sample_of_combinations_covers_every_choice_and_trains(project, saved_model, other_llama):
    common = [f"model.path={saved_model('llama')}", "batch.samples=6", "batch.updates=2", "steps=2", "eval.every=0"]
    common += ["data.problems=50", "data.validation_size=0", "data.test_size=0", "sampling.max_tokens=48"]

    def is_allowed(choices, settings):
        try:
            return check(config_of("batch.samples=6", *with_models(choices, other_llama), *settings))
        except ConfigError:
            return False

    for number, (choices, settings) in enumerate(covering(is_allowed)):
        lines = train(project / str(number), *common, *with_models(choices, other_llama), *settings).metrics()[1:]
        assert all(math.isfinite(value) for line in lines for value in line.values() if value is not None), choices
        assert any(line.get("optim/grad_norm") for line in lines), choices
        assert not any(line.get("optim/skipped") for line in lines), choices


@pytest.mark.parametrize("preset", ["ppo", "dapo"])
def test_a_sample_of_the_presets_learns_the_toy_task(project, preset):
    """`make bench-presets` runs them all, to their ends."""
    settings = ("batch.prompts=16", "batch.samples=16", "eval.problems=200", "eval.every=25", "checkpoint.every=0")
    lines = train(project / "run", f"algo={preset}", "reward=exact", "steps=25", *settings).metrics()
    assert lines[-1]["eval/pass_at_1"] > lines[0]["eval/pass_at_1"] + 0.1
