"""How often `compare` and adaptive seeds name a winner, on simulated scores. Prints the tables of docs/statistics.md.

python benchmarks/verdicts.py [fixed] [adaptive] [unequal] [collapse] [detectable] [intervals]
"""

import itertools
import sys
from collections.abc import Callable

import numpy as np
from scipy import special

from components.statistics.adastop import adastop
from components.statistics.aggregates import Array, iqm_interval, mean_interval, prob_improvement
from components.statistics.power import detectable_difference
from components.statistics.significance import holm, largest_share
from components.statistics.verdict import pairwise_p

ALPHA = 0.05
ROUNDS = 4
Shape = Callable[[np.random.Generator, tuple[int, ...]], Array]

# Each has a standard deviation of 1, so that a lead means the same for all.
SHAPES: dict[str, Shape] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: -rng.exponential(size=size),  # Most seeds do well, and a few do much worse.
    "two-peaked": lambda rng, size: (rng.choice([-1, 1], size) + 0.2 * rng.normal(size=size)) / np.sqrt(1.04),
}


def draw(shape: str, experiments: int, methods: int, seeds: int, lead: float) -> Array:
    """[experiment, method, seed]. The first method is `lead` ahead of the others, which are equal."""
    scores = SHAPES[shape](np.random.default_rng([methods, seeds]), (experiments, methods, seeds))
    scores[:, 0] += lead
    return scores


def draw_collapsing(experiments: int, seeds: int) -> Array:
    """[experiment, method, seed]. Both means are 0.48: the first scores 0.6, but 0 in one run of five."""
    rng = np.random.default_rng(seeds)
    scores = np.full((experiments, 2, seeds), 0.48)
    scores[:, 0] = np.where(rng.random((experiments, seeds)) < 0.2, 0.0, 0.6)
    return scores + rng.normal(0, 0.01, scores.shape)


def fixed_verdicts(scores: Array) -> tuple[Array, Array]:
    """[experiment]: the winner's index or -1, and whether any pair was declared different."""
    methods = scores.shape[1]
    differs = holm(pairwise_p(list(scores.swapaxes(0, 1)))) <= ALPHA
    best = scores.mean(axis=2).argmax(axis=1)
    has_best = (np.array(list(itertools.combinations(range(methods), 2))) == best[:, None, None]).any(axis=2)
    return np.where((differs & has_best).sum(axis=1) == methods - 1, best, -1), np.asarray(differs.any(axis=1))


def adaptive_verdicts(scores: Array, rounds: int = ROUNDS) -> tuple[Array, Array]:
    """As `fixed_verdicts`. The seeds are split into rounds, of which AdaStop reads what it needs."""
    batches = scores.reshape(*scores.shape[:2], rounds, -1)
    decisions = [
        adastop(
            {str(index): batch for index, batch in enumerate(experiment)},
            seeds_per_round=batches.shape[-1],
            max_rounds=rounds,
            alpha=ALPHA,
        )
        for experiment in batches.tolist()
    ]
    return np.array([int(made.winner or -1) for made in decisions]), np.array([bool(m.decided) for m in decisions])


def table(adaptive: bool, null_experiments: int, power_experiments: int) -> None:
    verdicts, rounds = (adaptive_verdicts, ROUNDS) if adaptive else (fixed_verdicts, 1)
    leads = [(shape, lead) for lead in ((1.0, 2.0) if adaptive else (2.0, 4.0)) for shape in SHAPES]
    print(f"\nIn %. {null_experiments} experiments per false rate, {power_experiments} per power.")
    print_row("methods", "seeds", *(f"false winner (any pair): {shape}" for shape in SHAPES), end="")
    print_row(*(f"power at {lead:g} sd: {shape}" for shape, lead in leads), start="")
    for methods, seeds in itertools.product((2, 6), (3, 5, 10)):
        cells = [str(methods), str(seeds)]
        for shape in SHAPES:
            winners, any_pair = verdicts(draw(shape, null_experiments, methods, seeds * rounds, 0))
            cells.append(f"{100 * np.mean(winners >= 0):.1f} ({100 * any_pair.mean():.1f})")
        for shape, lead in leads:
            winners, _ = verdicts(draw(shape, power_experiments, methods, seeds * rounds, lead))
            cells.append(f"{100 * np.mean(winners == 0):.0f}")
        print_row(*cells)


def unequal() -> None:
    print("\nFalse winners of 2 normal methods with equal means, where one has 4 times the other's spread.")
    for seeds in range(3, 11):
        fixed, _ = fixed_verdicts(draw("normal", 100_000, 2, seeds, 0) * [[1], [4]])
        adaptive, _ = adaptive_verdicts(draw("normal", 10_000, 2, seeds * ROUNDS, 0) * [[1], [4]])
        print_row(f"{seeds} seeds", f"{np.mean(fixed >= 0):.1%}", f"in {ROUNDS} rounds: {np.mean(adaptive >= 0):.1%}")


def understated(scores: Array) -> float:
    """How often the collapsing method wins, with a verdict that allows for fewer failures than its one in five."""
    failed = (scores[:, 0] < scores[:, 1].mean(axis=1, keepdims=True)).sum(axis=1)
    return float(np.mean((fixed_verdicts(scores)[0] == 0) & (largest_share(failed, scores.shape[2], ALPHA) < 0.2)))


def collapse() -> None:
    print("\nWinners of 2 methods with equal means, where one collapses in one run of five.")
    for seeds in (3, 5, 10, 20):
        scores = draw_collapsing(100_000, seeds)
        fixed, _ = fixed_verdicts(scores)
        adaptive, _ = adaptive_verdicts(draw_collapsing(2_000, seeds * ROUNDS))
        named = f"{np.mean(fixed >= 0):.1%}", f"in {ROUNDS} rounds: {np.mean(adaptive >= 0):.1%}"
        print_row(f"{seeds} seeds", *named, f"said to be safer than it is: {understated(scores):.1%}")


def coverage(experiments: int, seeds: int) -> list[float]:
    """How often the intervals of the mean, the IQM and the probability of improvement hold the truth."""
    held = []
    for ours, theirs in draw("normal", experiments, 2, seeds, 1):
        found = [mean_interval([ours], ours[:, None]), iqm_interval([ours], ours[:, None])]
        found.append(prob_improvement([ours], [theirs]))
        truths = 1, 1, special.ndtr(0.5**0.5)
        held.append([each.low <= truth <= each.high for each, truth in zip(found, truths, strict=True)])
    return np.mean(held, axis=0).tolist()


def intervals() -> None:
    print("\nHow often the 95% intervals hold the true mean, IQM and probability of improvement, for normal scores.")
    for seeds in (3, 4, 5, 10):
        print_row(f"{seeds} seeds", *(f"{share:.1%}" for share in coverage(10_000, seeds)))


def detectable() -> None:
    print("\nPower at the difference that is reported as detectable, for 2 methods with normal scores.")
    for seeds in (3, 4, 5, 7, 10):
        unit = np.arange(seeds) / np.arange(seeds).std(ddof=1)
        lead = detectable_difference(unit, unit, ALPHA) or 0
        winners, _ = fixed_verdicts(draw("normal", 10_000, 2, seeds, lead))
        print_row(f"{seeds} seeds", f"{lead:.2f} sd", f"{np.mean(winners == 0):.0%}")


def print_row(*cells: str, start: str = "|", end: str = "\n") -> None:
    print(start + "".join(f" {cell} |" for cell in cells), end=end, flush=True)


if __name__ == "__main__":
    parts = {
        "fixed": lambda: table(adaptive=False, null_experiments=100_000, power_experiments=10_000),
        "adaptive": lambda: table(adaptive=True, null_experiments=2_000, power_experiments=300),
        "unequal": unequal,
        "collapse": collapse,
        "detectable": detectable,
        "intervals": intervals,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
