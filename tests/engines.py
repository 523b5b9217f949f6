"""What the tests of every engine share."""

import json
import random
import time
from contextlib import suppress

import psutil
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from components.engines.base import Decoding, Request, Site
from components.engines.vllm import keeper
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.models.tiny import tiny_tokenizer
from tests.episodes import episode

STOPS = {254, 255}
"""Not the end token that the model's config names. A response runs to some 130 tokens."""
SITE = Site(longest=1024)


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


def keepers(root=None):
    """For each vLLM server below this process, the process that keeps it."""
    found = []
    for process in psutil.Process(root).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if keeper.__name__ in process.cmdline() else []
    return found


def family(process):
    return [process, *process.children(recursive=True)]


def alive(processes):
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            living += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return living
