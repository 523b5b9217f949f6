"""A saving applies where a comparison shows that it holds, whatever the architecture is called."""

import warnings
from collections import Counter

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, Cache, LlamaForCausalLM
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from components.engines.native.engine import NativeEngine
from components.models.capabilities import capabilities_of
from components.models.policy import Policy
from components.models.rotary import fix_long_rope
from components.utils.fast_path import FastPath
from tests.engines import gaps, requests
from tests.episodes import episode, random_groups
from tests.families import family_config
from tests.small_models import small_config


class Renamed(LlamaForCausalLM):
    """No code of Baton's knows this class."""


class BentLogits(LlamaForCausalLM):
    def forward(self, **inputs):
        output = super().forward(**inputs)
        output.logits = output.logits + output.logits.sin()
        return output


class OwnPositions(LlamaForCausalLM):
    """It counts positions itself, so a packed row would be one long sequence."""

    def forward(self, position_ids=None, **inputs):
        hidden = self.get_input_embeddings()(inputs.pop("input_ids"))
        seen = sum(each.get_seq_length() for each in inputs.values() if isinstance(each, Cache))
        return super().forward(inputs_embeds=hidden + (seen + torch.arange(hidden.shape[1])).sin()[:, None], **inputs)


@pytest.mark.parametrize(
    ("kind", "in_update", "in_engine"),
    [
        (Renamed, set(), set()),
        (BentLogits, {"chunked_head"}, set()),
        (OwnPositions, {"packing", "shared_prefixes"}, {"paged_cache", "mixed_lengths"}),
    ],
)
def test_only_the_savings_that_would_be_wrong_are_refused(kind, in_update, in_engine):
    policies = []
    for fast in (True, False):
        torch.manual_seed(0)
        policies.append(Policy(kind(small_config("llama")), torch.float32, savings=FastPath(fast)))
    fast, plain = policies
    assert set(fast.capabilities.refused) == in_update
    episodes = [each for group in random_groups([[0] * 4] * 2) for each in group.episodes]
    torch.testing.assert_close(fast(episodes), plain(episodes), rtol=0, atol=5e-5)
    engine = NativeEngine(kind(small_config("llama")).eval().requires_grad_(False), fast, (), 256, None)
    engine.sync(fast, version=0)
    assert set(engine.refused) == in_engine
    assert gaps(plain, requests(), engine.generate(requests())).max() < 1e-4


def test_the_comparison_leaves_the_random_state_alone():
    config, before = small_config("mistral"), torch.get_rng_state()
    config.rms_norm_eps = 3e-6  # So that no earlier test has compared it.
    capabilities_of(config)
    assert torch.equal(torch.get_rng_state(), before)


@torch.no_grad()
@pytest.mark.parametrize("fast", [True, False])
def test_with_long_rope_a_tokens_probability_does_not_depend_on_its_batch(fast):
    config = family_config("phi3")
    config.rope_parameters["original_max_position_embeddings"] = config.original_max_position_embeddings = 16
    policy = Policy(AutoModelForCausalLM.from_config(config), torch.float32, savings=FastPath(fast))
    short, long = episode(range(5), [6, 7, 8]), episode(range(30), [6])

    def difference():
        return (policy([short]) - policy([short, long])[:3]).abs().max()

    assert difference() > 1e-3
    fix_long_rope(policy.model, longest=31)
    assert difference() < 1e-5


@pytest.mark.slow
def test_most_causal_models_of_transformers_get_the_savings_and_none_makes_the_comparison_raise():
    """At each architecture's default config. With `-s` it prints the figures of docs/models.md."""
    refusals, total = Counter(), 0
    for name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        try:
            with warnings.catch_warnings(action="ignore"), torch.device("meta"):
                config = AutoConfig.for_model(name)
                AutoModelForCausalLM.from_config(config)
        except Exception:  # Its defaults are not a model, or it needs a further package.
            continue
        total += 1
        refused = capabilities_of(config).refused
        refusals.update(refused.keys())
        print(name, dict(refused))
    print(f"Of {total} architectures, refused: {dict(refusals)}")
    assert total > 100 and refusals["chunked_head"] < total / 5 and refusals["shared_prefixes"] < total / 2
