"""A spread of configs whose gradients and metrics are kept in `recorded.json`, so that no rewrite changes them unseen.

A change that is meant to alter a result records them again: `python -m tests.recorded.cases`.
"""

import contextlib
import json
import os
import tempfile
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import torch
from safetensors.torch import load_file

from components.models.loading import load_model
from components.models.spec import ModelSpec
from tests.algorithms import PRESETS
from tests.gradients import config_of, update_gradients
from tests.methods import together, words_for
from tests.runs import results, train

FILE = Path(__file__).with_name("recorded.json")
_DIRECTIONS = 4

_TWO_UPDATES = ("algo.teacher.path=builtin:tiny", "batch.samples=6", "batch.updates=2", "optim.lr=0.03")
_OLDER_PRESETS = [name for name in PRESETS if f'"update {name}"' in FILE.read_text()]
UPDATES = {name: (*_TWO_UPDATES, f"algo={name}") for name in _OLDER_PRESETS} | {
    "value_head": (*_TWO_UPDATES, "algo=ppo", "algo/critic=value_head", "algo/value_loss=hl_gauss"),
    "lora_critic": (*_TWO_UPDATES, "algo=ppo", "model.lora.rank=4"),
    "moving_reference": (*_TWO_UPDATES, "algo/loss=kl_cov", "algo/reference=moving_average", "algo.beta=0.3"),
}
"""The overrides of one update on a fixed batch."""

# With so large an epsilon, AdamW moves each weight in proportion to its gradient.
_LINEAR = ("optim.eps=1", "optim.lr=0.01", "optim.warmup=0", "checkpoint.every=0", "steps=3", "eval.every=3")
_CHATTER = ("env=custom", "env._target_=tests.dialogues.Chatter", "episode.patience=null", "episode.max_turns=3")
_MIXES = {f"mix_{number}": choices for number, choices in enumerate(together())}
_OTHER_RUNS = {
    "grpo": (),
    "kl_and_updates": ("algo.beta=0.1", "batch.updates=3", "algo/kl_control=adaptive"),
    "stateful_reward": ("reward._target_=tests.own_components.Drifting",),
    "lora": ("model.lora.rank=4", "algo.beta=0.1"),
    "vision": ("model=tiny_vision", "data=counting", "data.problems=40", "model.vision.train=true"),
    "dialogue": (*_CHATTER, "sampling.max_tokens=24", "episode.max_turn_tokens=6"),
    "dialogue_async": (*_CHATTER, "sampling.max_tokens=24", "episode.max_turn_tokens=6", "rollout=async"),
    "reference_probability": ("reward=reference_probability",),
    **{name: (f"rollout={name}", "sampling.max_tokens=24") for name in ("async", "partial_rollout", "segment_rollout")},
    **{
        name: (f"algo={name}", "algo.teacher.path=builtin:tiny", "data.problems=410")
        for name in ("ppo", "remax", "aent", "prorl", "sft", "dpo", "kto", "hypo", "nash_md", "xpo", "rto")
    },
}
RUNS = [*_OTHER_RUNS, *_MIXES]
"""The names of whole runs of three steps."""


def sketch(tensors):
    """The norm of the tensors together, and their products with a few fixed random directions."""
    flat = torch.cat([tensors[name].flatten() for name in sorted(tensors)]).double()
    directions = torch.randn(_DIRECTIONS, len(flat), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return [flat.norm().item(), *(directions @ flat).tolist()]


def of_update(gradients, metrics):
    return {"gradients": [sketch(each) for each in gradients], "metrics": metrics}


def of_run(name, folder, *more):
    """The run's metrics, and how its weights have moved."""
    own = _OTHER_RUNS[name] if name in _OTHER_RUNS else words_for(_MIXES[name], folder)
    run = train(folder / name, *own, *_LINEAR, *more)
    start = load_model(ModelSpec(run.config()["model"]["path"]), torch.float32, seed=0)
    start.save_pretrained(folder / "start")
    before, after = (load_file(each / "model.safetensors") for each in (folder / "start", run.model_dir))
    return {"gradients": [sketch({key: after[key] - before[key] for key in after})], "metrics": results(run)}


def _rounded(value):
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{value:.7g}") if isinstance(value, float) else value


def record():
    found = {f"update {name}": of_update(*update_gradients(config_of(*words))) for name, words in UPDATES.items()}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found |= {f"run {name}": of_run(name, Path(folder)) for name in RUNS}
    lines = (f"{json.dumps(name)}: {json.dumps(_rounded(each))}" for name, each in found.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
