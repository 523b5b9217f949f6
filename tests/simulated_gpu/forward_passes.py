"""The update's forward pass and decoding, on fake CUDA tensors: `python -m tests.simulated_gpu.forward_passes`.

It prints the error of each case, or null. Backward passes and autocast do not work on such tensors.
"""

import json
import traceback

import torch
from transformers import AutoModelForCausalLM

from components.engines.native.fast_decoder import FastDecoder
from components.engines.native.next_turns import CachedPrefix
from components.engines.native.projections import Projections
from components.engines.native.served_model import ServedModel
from components.models.capabilities import capabilities
from components.models.fast.model_head import LogitTransform
from components.models.heads import CriticHead
from components.models.policy import Policy
from components.types.needs import Need
from components.utils.fast_path import FastPath
from components.utils.vocabulary import Entropy
from tests.episodes import random_groups
from tests.simulated_gpu.fake_cuda import GPU, fake_cuda
from tests.simulated_gpu.peak_memory import with_fake_weights
from tests.small_models import FAST, small_config


def update(name, savings, wanted):
    policy = Policy(AutoModelForCausalLM.from_config(small_config(name)), torch.float32, savings=savings)
    policy.add_value_head(lambda width: CriticHead(width, 1))
    episodes = [each for group in random_groups([[0] * 5] * 3, prompt_length=600) for each in group.episodes]
    with fake_cuda() as mode, torch.no_grad():
        policy.device, policy.runner.logit_transform = GPU, LogitTransform()
        readings = with_fake_weights(policy, mode, GPU).outputs(episodes, wanted)
    assert all(each.is_cuda and len(each) == sum(one.length for one in episodes) for each in readings.values())


def decoding(name, padded):
    model = AutoModelForCausalLM.from_config(small_config(name), dtype=torch.bfloat16).eval()
    found = capabilities(type(model), model.config)

    def unrecorded(function, inputs, memory):
        return function(*(each.to(GPU) for each in inputs))

    with fake_cuda() as mode, torch.no_grad():
        Projections(with_fake_weights(model, mode, GPU))
        decoder = FastDecoder(ServedModel(model, FastPath(), found), unrecorded if padded else None)
        decoder.start([(1, 2, 3), (1, 2, 3), tuple(range(70))])
        decoder.step([0, 1, 2, 0], [5] * 4)
        decoder.offer({(1, 2, 3, 5, 6, 7): CachedPrefix((1, 2, 3, 5), decoder.states(0))})
        decoder.start([(1, 2, 3, 5, 6, 7), (9,)])
        logits = decoder.step([5, 4, 2], [5] * 3)
    assert logits.is_cuda and logits.shape == (3, 257)


CASES = {
    **{f"update of {name}": (update, name, FastPath(), [Need.LOGPROBS, Need.VALUES]) for name in FAST},
    "update with a statistic": (update, "qwen3", FastPath(), [Need.LOGPROBS, Entropy()]),
    "plain update": (update, "qwen3", FastPath(False), [Need.LOGPROBS, Need.VALUES, Entropy()]),
    **{f"decoding of {name}": (decoding, name, True) for name in FAST},
    "decoding without graphs": (decoding, "qwen3", False),
}


def error_of(function, *arguments):
    try:
        function(*arguments)
    except Exception:
        return traceback.format_exc(limit=-6)[:2000]
    return None


if __name__ == "__main__":
    print(json.dumps({name: error_of(*case) for name, case in CASES.items()}))
