"""What the tests of every engine share."""

import json
import random
import time
from contextlib import suppress

import numpy as np
import psutil
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from components.engines.base import Decoding, EngineContext, Request
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.utils.processes import SUPERVISOR
from tests.episodes import episode

STOPS = {254, 255}
"""Not the end token that the model's config names. A response runs to some 130 tokens."""
SITE = EngineContext(longest=1024)


def save_tied_model(folder):
    """Heads as wide as vLLM's kernels need, a tied head, and a generation config that would spoil sampling."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=257, eos_token_id=256, tie_word_embeddings=True, initializer_range=0.1, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    settings = {"do_sample": True, "top_k": 1, "temperature": 0.1, "repetition_penalty": 5.0}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


def load_policy(folder, rank=0, dtype=torch.float32):
    return Policy.load(ModelSpec(str(folder), lora=Lora(rank)), dtype, seed=0)


def requests(temperature=0.7):
    rng = random.Random(0)
    prompts = [(1, 2, *(rng.randrange(200) for _ in range(length))) for length in (0, 3, 3, 11, 20)]
    return [
        Request(prompt, 100 * slot + index, Decoding(14 - slot, temperature))
        for slot, prompt in enumerate(prompts)
        for index in range(2 + slot)
    ]


def long_requests(count=24, max_tokens=300):
    return [Request((1, 2, seed % 4), seed, Decoding(max_tokens)) for seed in range(count)]


def forking_requests(count=24):
    """So cold that responses stay alike for a while, and long enough to outgrow the first cache."""
    prompts = [(1, 2, 3), (1, 2, 3, 4, 5, 6, 7, 8, 9, 10), (9,)]
    return [Request(prompts[n % 3], n, Decoding(20 + 3 * (n % 24), 0.15 if n % 6 else 1.0)) for n in range(count)]


@torch.no_grad()
def assert_drawn_by_seed(folder, asked, completions):
    """Each token's stretch of the distribution function, in float64, holds the uniform that the seed gave for it."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64).eval()
    assert max(len(done.tokens) for done in completions) > 70
    for request, done in zip(asked, completions, strict=True):
        logits = model(torch.tensor([[*request.prompt, *done.tokens]])).logits[0, len(request.prompt) - 1 : -1]
        masses, drawn = (logits / request.decoding.temperature).softmax(dim=1), torch.tensor(done.tokens)[:, None]
        mass, upper = masses.gather(1, drawn)[:, 0], masses.cumsum(dim=1).gather(1, drawn)[:, 0]
        uniforms = torch.from_numpy(np.random.default_rng(request.seed).random(len(drawn)))
        assert ((upper - mass - 1e-4 <= uniforms) & (uniforms <= upper + 1e-4)).all()
        assert (mass.log() - torch.tensor(done.logprobs)).abs().max() < 1e-3


@torch.no_grad()
def gaps(policy, asked, completions):
    """How far each token's log-probability is from the trainer's."""
    pairs = zip(asked, completions, strict=True)
    episodes = [
        episode(request.prompt, done.tokens, temperature=request.decoding.temperature) for request, done in pairs
    ]
    return (policy(episodes).cpu() - torch.tensor([value for done in completions for value in done.logprobs])).abs()


def poll_for(engine, count):
    """At least `count` completions."""
    completions, deadline = [], time.monotonic() + 300
    while len(completions) < count:
        assert time.monotonic() < deadline, "they never came"
        completions += engine.poll()
    return completions


def in_order(completions):
    return sorted(completions, key=lambda done: done.ticket)


def supervisors(root=None):
    """The supervisor of each server below this process."""
    found = []
    for process in psutil.Process(root).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if str(SUPERVISOR) in process.cmdline() else []
    return found


def family(process):
    return [process, *process.children(recursive=True)]


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            living += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return living
