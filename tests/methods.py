"""The shipped shapers, filters, curricula, guidance and rollout strategies, in runs that make them act."""

import json

from components.data.toy import Toy
from tests.algorithms import GROUPS
from tests.roles import SMALL_SETTINGS

LUCKY = ("reward=custom", "reward._target_=tests.own_components.lucky", "verifier=auto")
SMALL = ("data.digits=[2,3]", "data.problems=16", "data.validation_size=4", "data.test_size=0", "sampling.max_tokens=6")
COMMON = (*LUCKY, *SMALL, "steps=6", "checkpoint.every=4", "eval.every=6", "batch.samples=4", "optim.lr=1e-3")
KINDS = ("curriculum", "guidance", "rollout", "filter", "shaper")
WITH_IMAGES = ("box_iou", "cls_rl", "gui_action", "detection", "svg_render")
"""The rewards whose own data has images."""
GIVING = (
    "demonstrations",
    "pairs",
    "scored_pairs",
    "labelled",
    "pairs_and_samples",
    "reward_augmented",
    "against_start",
)
"""The strategies that bring responses of their own, and `priority` with them, are tested with their presets."""
_APART = (*GIVING, "priority", "one_of_each", *SMALL_SETTINGS)
NAMES = {kind: [name for name in GROUPS[kind] if name not in _APART] for kind in KINDS}
CHOICES = [(kind, name) for kind in KINDS for name in NAMES[kind]]
BITING = {
    "staged": [
        *("curriculum.stages.short.steps=2", "curriculum.stages.short.reward=random"),
        *("curriculum.stages.longer.steps=1", "curriculum.stages.longer.samples=3"),
    ],
    "hard_focus": ["curriculum.samples_factor=2"],
    "historical_variance": ["curriculum.keep=3"],
    "adaptive_sft_rl": ["guidance.warmup=1", "guidance.gamma=3"],
    "interleaved_sft": ["guidance.size=3"],
    "irt_hint": ["guidance.rounds=2"],
    "rubric_scaffold": ["guidance.midpoint=0.9"],
    "broad_rollout": ["rollout.samples_factor=4"],
    "annealed_decoding": ["rollout.plain=1", "rollout.stretch=0.1"],
    "progress_bonus": ["rollout.boundary='1'", "rollout.interruption='='"],
    "entropy_temperature": ["rollout.base=rank_budget"],
    "recompose": ["filter.recompose.share=0.3", "filter.recompose.floor=1"],
    "reward_std_filter": ["filter.reward_std_filter.warmup=1"],
    "dpo_tokens": ["algo.teacher.path=builtin:tiny"],
    "reflect_retry": ["rollout.reflection_tokens=4"],
    "laser": ["shaper.laser.needs_box=false"],
    "laser_d": ["shaper.laser_d.every=3", "shaper.laser_d.monitor=4", "shaper.laser_d.needs_box=false"],
    "calibrate_transform": ["shaper.calibrate_transform.samples=3", "shaper.calibrate_transform.t=1"],
    "preference_as_reward": ["shaper.preference_as_reward.samples=2"],
    "consistency_bonus": ["algo.reference.every=1", "algo.reference.share=0.5"],
}


def words_for(choices, folder):
    """The overrides for these (kind, name) pairs."""
    words = list(COMMON)
    for kind, name in choices:
        words += [f"{kind}={name}", *BITING.get(name, [])]
        if name in ("learning_impact", "historical_variance"):
            words.append(f"curriculum.history_path={_history(folder)}")
    return words


def together():
    """Each choice at least once, one of every kind to a run. Strategies that carry episodes on have their own tests."""
    names = {kind: [name for name in NAMES[kind] if name not in CARRYING] for kind in KINDS}
    for number in range(max(map(len, names.values()))):
        yield [(kind, own[number % len(own)]) for kind, own in names.items()]


CARRYING = ("async", "partial_rollout", "segment_rollout")


def _history(folder):
    tasks = Toy(16, (2, 3), validation_size=4, test_size=0).load().train
    visits = [
        {"task_id": task.id, "attempts": 4, "correct": (place + visit) % 3}
        for visit in range(2)
        for place, task in enumerate(tasks)
    ]
    (folder / "pilot.jsonl").write_text("".join(json.dumps(visit) + "\n" for visit in visits))
    return folder / "pilot.jsonl"
