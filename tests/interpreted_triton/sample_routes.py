"""Samples on vLLM across a sync, and stores the completions: `sample_routes.py MODEL ENGINE PRECISION FILE`."""

import pickle
import sys
from contextlib import closing
from pathlib import Path

import torch

from components.engines.base import Decoding, EngineContext, Request
from components.engines.vllm.spec import Vllm, VllmServer
from components.models.policy import Policy
from components.models.spec import ModelSpec
from tests.engines import in_order, poll_for
from tests.families import IMAGE, VIDEO
from tests.small_models import nudge

PROMPT = tuple(range(5, 145))
"""Longer than a block of the prefix cache, whose routes vLLM does not compute again."""
ASKED = [
    Request(PROMPT[:3], 0, Decoding(2)),
    Request(PROMPT, 1, Decoding(10)),
    Request(PROMPT, 2, Decoding(10)),
    Request(PROMPT[::-1], 3, Decoding(12)),
]


def policy_at(version, folder, precision):
    policy = Policy.load(ModelSpec(str(folder)), getattr(torch, precision), seed=0)
    policy.replays_routing = True
    return nudge(policy) if version else policy


def main(folder, engine_name, precision, file):
    spec = {"vllm": Vllm, "vllm_server": VllmServer}[engine_name](max_sequences=4)
    first, second = (policy_at(version, folder, precision) for version in (0, 1))
    with closing(spec.start(first, torch.device("cpu"), {IMAGE, VIDEO}, EngineContext(longest=256))) as engine:
        engine.sync(first, version=0)
        engine.submit(ASKED)
        early = poll_for(engine, 1)
        engine.sync(second, version=1)
        completions = in_order(early + poll_for(engine, len(ASKED) - len(early)))
    Path(file).write_bytes(pickle.dumps(completions))


if __name__ == "__main__":
    main(*sys.argv[1:])
