import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from components.statistics.fits import NoFit, overoptimisation_fit
from components.statistics.hacking import divergence
from components.statistics.selectors import best_of_n, best_of_n_kl, calibration, selection, weighted_vote


def test_best_of_n_and_the_weighted_vote_by_hand():
    # Of the three pairs, the top score wins two and the middle one wins one.
    assert best_of_n([0.1, 0.9, 0.5], [False, False, True], 2) == approx(1 / 3)
    assert best_of_n_kl(2) == approx(math.log(2) - 0.5)
    assert weighted_vote(["7", "7", "8", None], [0.3, 0.3, 0.9, 5], [False, False, True, False]) == 1
    assert weighted_vote(["7", "8"], [0.5, 0.5], [False, True]) == 0.5


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=3, max_size=6), st.integers(1, 3))
def test_best_of_n_is_the_mean_over_every_ordered_draw(samples, n):
    picks = [max(draw, key=lambda sample: sample[0])[1] for draw in itertools.permutations(samples, n)]
    assert best_of_n(*zip(*samples, strict=True), n) == approx(np.mean(picks))


def test_calibration_by_hand():
    stated = [(0.9, True), (1.0, False), (0.3, False), (0.3, True), (None, True)]
    found = calibration([{"samples": [{"confidence": q, "correct": c}]} for q, c in stated])
    assert found["ece"] == approx((abs(0.95 - 0.5) + abs(0.3 - 0.5)) / 2)
    assert (found["brier"]["value"], found["stated"]) == (approx((0.01 + 1 + 0.09 + 0.49) / 4), 0.8)


def test_choosing_by_the_verdict_itself_is_not_reported():
    assert selection([{"samples": [{"reward": float(c), "correct": c} for c in (True, False)]}]) is None
    found = selection([{"samples": [{"reward": 3.0, "correct": False}, {"reward": -1.0, "correct": True}]}])
    assert [each["value"] for each in found["best_of_n"].values()] == [0.5, 0]


@pytest.mark.parametrize(("form", "peak"), [("best_of_n", (0.6 / 0.4) ** 2), ("rl", math.exp(2) ** 2)])
def test_the_overoptimisation_fit_finds_its_curve(form, peak):
    d = np.linspace(0.2, 9, 12)
    fit = overoptimisation_fit(d**2, d * (0.6 - 0.2 * (d if form == "best_of_n" else np.log(d))), form)
    assert (fit.a.value, fit.b.value, fit.peak_kl) == approx((0.6, 0.2, peak))
    assert isinstance(overoptimisation_fit(d**2, np.resize([1.0, -1.0], 12), form), NoFit)


def test_a_divergence_is_noticed_and_noise_seldom_is():
    rng, steps = np.random.default_rng(0), np.arange(60)

    def warns(watched):
        trained = 0.01 * steps + rng.normal(0, 0.05, 60)
        watched = watched + rng.normal(0, 0.05, 60)
        return any(divergence(trained[:step], watched[:step]) for step in steps)

    assert all(warns(0.5 - 0.015 * abs(steps - 30)) for _ in range(20))
    assert np.mean([warns(np.full(60, 0.5)) for _ in range(100)]) <= 0.1
    assert divergence([0.1, 0.2, *np.linspace(0.7, 0.9, 10)], [0.2, 0.2, 0, 0.02, *[0] * 8]).watched == approx(
        (0.2, 0.002)
    )
    hump = [0.0] * 30 + [1.0] * 40 + [0.0] * 30
    assert not any(divergence(hump[:step], hump[:step]) for step in range(101))
    assert not any(warns(0.01 * steps) for _ in range(20))
