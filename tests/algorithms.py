"""The shipped algorithms and their slots, as tests go through them."""

import random

from orchestrator.config import catalogue

GROUPS = catalogue.groups()
PRESETS = list(GROUPS["algo"])
SLOTS = {name: list(choices) for name, choices in GROUPS.items() if name.startswith("algo/")}
SCORER_LOSSES = ("bradley_terry", "odin", "gpm", "goal_conditioned")
"""They train no policy, and combine with little."""
ROLE_LOSSES = ("value_regression", "pair_hinge", "turn_critic", "outcome_classifier")
"""They are for one of `models`, on the batches of a method that is made for them."""
SLOTS["algo/loss"] = [name for name in SLOTS["algo/loss"] if name not in (*SCORER_LOSSES, *ROLE_LOSSES)]
SLOTS |= {
    "shaper": ["overlong_penalty"],
    "filter": ["dynamic_sampling", "mask_truncated", "pf_ppo"],
    "curriculum": ["no_positive_resampling", "uniform"],
}
"""With what presets choose outside `algo`. `tests/methods.py` covers the rest of those groups."""


def with_models(choices, other_model):
    """Overrides for these choices, and another model for those that need one."""
    words = [f"{group}={name}" for group, name in choices.items()] + [f"algo.teacher.path={other_model}"]
    return words + ([f"algo.reference.path={other_model}"] if choices.get("algo/reference") == "soup" else [])


def covering(is_allowed, seed=0):
    """Seeded choices for all slots, until each choice has come up where it has an effect."""
    rng = random.Random(seed)
    left = {(group, name) for group, names in SLOTS.items() for name in names}
    for _ in range(1000):
        choices = {}
        for group, names in SLOTS.items():
            new = [name for name in names if (group, name) in left]
            if group in ("shaper", "filter") and rng.random() < 0.5:
                continue
            choices[group] = rng.choice(new if new and rng.random() < 0.8 else names)
        if left & {(group, name) for group in ("algo/critic", "algo/value_loss") for name in SLOTS[group]}:
            choices["algo/advantage"] = "gae"
        settings = ["algo.beta=0.01", f"algo.kl_in={rng.choice(['loss', 'reward'])}"]
        if left & choices.items() and is_allowed(choices, settings):
            left -= choices.items()
            yield choices, settings
    assert not left
