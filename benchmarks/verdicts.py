"""How often `compare` and adaptive seeds name a winner, on simulated scores. Prints the tables of docs/statistics.md.

python benchmarks/verdicts.py [fixed] [adaptive] [unequal] [detectable]
"""

import itertools
import sys
from collections.abc import Callable

import numpy as np

from components.statistics.adastop import adastop
from components.statistics.aggregates import Array
from components.statistics.power import detectable_difference
from components.statistics.significance import holm
from components.statistics.verdict import choose_test, pairwise_p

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


def fixed_verdicts(scores: Array) -> tuple[Array, Array]:
    """[experiment]: the winner's index or -1, and whether any pair was declared different."""
    methods = scores.shape[1]
    chunks = np.array_split(scores, max(1, len(scores) // 20))  # Small enough for their relabellings to stay in cache.
    differs = holm(np.concatenate([pairwise_p(list(chunk.swapaxes(0, 1)), ALPHA) for chunk in chunks])) <= ALPHA
    best = scores.mean(axis=2).argmax(axis=1)
    has_best = (np.array(list(itertools.combinations(range(methods), 2))) == best[:, None, None]).any(axis=2)
    return np.where((differs & has_best).sum(axis=1) == methods - 1, best, -1), np.asarray(differs.any(axis=1))


def adaptive_verdicts(scores: Array) -> tuple[Array, Array]:
    """As `fixed_verdicts`. The seeds are split into `ROUNDS` rounds, of which AdaStop reads what it needs."""
    batches = scores.reshape(*scores.shape[:2], ROUNDS, -1)
    decisions = [
        adastop(
            {str(index): rounds for index, rounds in enumerate(experiment)},
            seeds_per_round=batches.shape[-1],
            max_rounds=ROUNDS,
            alpha=ALPHA,
        )
        for experiment in batches.tolist()
    ]
    return np.array([int(made.winner or -1) for made in decisions]), np.array([bool(m.decided) for m in decisions])


def table(adaptive: bool, null_experiments: int, power_experiments: int) -> None:
    verdicts, rounds = (adaptive_verdicts, ROUNDS) if adaptive else (fixed_verdicts, 1)
    leads = [(shape, lead) for lead in ((1.0, 2.0) if adaptive else (2.0, 4.0)) for shape in SHAPES]
    print(f"\nIn %. {null_experiments} experiments per false rate, {power_experiments} per power.")
    print_row("methods", "seeds", "test", *(f"false winner (any pair): {shape}" for shape in SHAPES), end="")
    print_row(*(f"power at {lead:g} sd: {shape}" for shape, lead in leads), start="")
    for methods, seeds in itertools.product((2, 6), (3, 5, 10)):
        cells = [str(methods), str(seeds), "AdaStop" if adaptive else choose_test([seeds] * methods, ALPHA)]
        for shape in SHAPES:
            winners, any_pair = verdicts(draw(shape, null_experiments, methods, seeds * rounds, 0))
            cells.append(f"{100 * np.mean(winners >= 0):.1f} ({100 * any_pair.mean():.1f})")
        for shape, lead in leads:
            winners, _ = verdicts(draw(shape, power_experiments, methods, seeds * rounds, lead))
            cells.append(f"{100 * np.mean(winners == 0):.0f}")
        print_row(*cells)


def unequal() -> None:
    print("\nFalse winners of 2 normal methods with equal means, where one has 4 times the other's spread.")
    for seeds in (3, 4, 5, 10):
        winners, _ = fixed_verdicts(draw("normal", 10_000, 2, seeds, 0) * [[1], [4]])
        print_row(f"{seeds} seeds", f"{np.mean(winners >= 0):.1%}")
    winners, _ = adaptive_verdicts(draw("normal", 2_000, 2, 3 * ROUNDS, 0) * [[1], [4]])
    print_row(f"up to {ROUNDS} rounds of 3", f"{np.mean(winners >= 0):.1%}")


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
        "fixed": lambda: table(adaptive=False, null_experiments=20_000, power_experiments=1_000),
        "adaptive": lambda: table(adaptive=True, null_experiments=2_000, power_experiments=300),
        "unequal": unequal,
        "detectable": detectable,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
