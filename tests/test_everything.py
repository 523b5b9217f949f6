"""A sample of `make pairwise`, and the rule by which it chooses its runs."""

import itertools
import random

import pytest

from components.errors import ConfigError
from orchestrator.config.job import check
from tests import everything


def test_every_pair_that_is_allowed_meets_in_a_row_that_is(monkeypatch):
    choices = {"algo": list("abcd"), "env": list("efg"), "rollout": list("hi"), "reward": list("jk")}
    monkeypatch.setattr(everything, "CHOICES", choices)
    monkeypatch.setattr(everything, "USUAL", dict.fromkeys(choices))
    rows, refused = everything.covering(lambda row: (row["algo"] == "d") == (row["rollout"] == "i"))
    met = {"".join(pair) for row in rows for pair in itertools.combinations(row.values(), 2)}
    assert sorted(first + second for (_, first), (_, second) in refused) == ["ai", "bi", "ci", "dh"]
    assert len(met) == 12 + 8 + 8 + 6 + 6 + 4 - 4 and len(rows) < 18


@pytest.mark.parametrize("seed", range(3))
def test_a_random_combination_trains(project, seed):
    rng = random.Random(seed)
    while True:
        row = {group: rng.choice(names) for group, names in everything.CHOICES.items()}
        row |= {"hardware": "cpu", "engine": "native"}
        try:
            check(everything.composed_for(row, project).config)
            break
        except ConfigError:
            continue
    everything.train(row, project)
