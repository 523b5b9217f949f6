import numpy as np
import pytest

from components.statistics.fits import EntropyFit, NoFit, SigmoidFit, entropy_performance_fit, sigmoid_compute_fit

COMPUTE = np.linspace(0, 4e6, 41)
ENTROPY = np.linspace(1.0, 0.1, 21)


def sigmoid(compute: np.ndarray, midpoint: float = 1e6) -> np.ndarray:
    return 0.2 + 0.5 * compute**2 / (compute**2 + midpoint**2)


def noise(points: int, seed: int = 0, size: float = 0.015) -> np.ndarray:
    return np.random.default_rng(seed).normal(0, size, points)


def assert_recovered(fits: list, truth: dict[str, float]) -> None:
    for name, value in truth.items():
        intervals = [getattr(fit, name) for fit in fits]
        assert np.mean([interval.value for interval in intervals]) == pytest.approx(value, rel=0.02), name
        assert 0.90 <= np.mean([interval.low <= value <= interval.high for interval in intervals]) <= 0.99, name


def test_sigmoid_recovers_its_parameters_with_honest_intervals() -> None:
    fits = [sigmoid_compute_fit(COMPUTE, sigmoid(COMPUTE) + noise(41, seed)) for seed in range(200)]
    assert_recovered(fits, {"start": 0.2, "ceiling": 0.7, "midpoint": 1e6, "exponent": 2})


def test_entropy_fit_recovers_its_parameters_with_honest_intervals() -> None:
    fits = [entropy_performance_fit(ENTROPY, 0.9 - 0.25 * np.exp(ENTROPY) + noise(21, seed)) for seed in range(200)]
    assert_recovered(fits, {"a": 0.25, "b": 0.9, "ceiling": 0.65})


def test_exact_curves_are_reproduced() -> None:
    by_compute = sigmoid_compute_fit(COMPUTE, sigmoid(COMPUTE))
    by_entropy = entropy_performance_fit(ENTROPY, 0.9 - 0.25 * np.exp(ENTROPY))
    assert isinstance(by_compute, SigmoidFit) and isinstance(by_entropy, EntropyFit)
    assert by_compute.predict(np.array([0, 1e6, 3e6])) == pytest.approx([0.2, 0.45, 0.65], abs=1e-4)
    assert by_entropy.predict(np.log([1, 2])) == pytest.approx([0.65, 0.4])


@pytest.mark.parametrize(
    ("accuracy", "reason"),
    [
        (np.full(41, 0.3), "did not change"),
        (1 - sigmoid(COMPUTE), "does not rise"),
        (sigmoid(COMPUTE, midpoint=8e6) + noise(41, size=0.005), "has not begun to level off"),
        (sigmoid(COMPUTE, midpoint=2e4) + noise(41), "before the first evaluation"),
        (0.1 + 0.7 * (COMPUTE > 1.05e6) + noise(41), "too few evaluations lie on the rise"),
        (sigmoid(COMPUTE) + noise(41, size=0.2), "explains only"),
        (sigmoid(COMPUTE) - 0.2 * np.clip(COMPUTE / 1e6 - 3, 0, 1), "bend away"),
        (np.r_[np.nan, sigmoid(COMPUTE[1:])], "not finite"),
        (sigmoid(COMPUTE[:5]), "takes 8 evaluations"),
    ],
)
def test_sigmoid_is_refused(accuracy: np.ndarray, reason: str) -> None:
    refusal = sigmoid_compute_fit(COMPUTE[: len(accuracy)], accuracy)
    assert isinstance(refusal, NoFit) and reason in refusal.reason


def test_noise_alone_is_never_fitted() -> None:
    for seed in range(30):
        assert isinstance(sigmoid_compute_fit(COMPUTE[:21], 0.3 + noise(21, seed)), NoFit)
        assert isinstance(entropy_performance_fit(ENTROPY, 0.3 + noise(21, seed)), NoFit)


@pytest.mark.parametrize(
    ("entropy", "accuracy", "reason"),
    [
        (ENTROPY[:4], 1 - ENTROPY[:4], "takes 5 evaluations"),
        (np.ones(21), 1 - ENTROPY, "entropy did not change"),
        (ENTROPY, ENTROPY, "does not clearly rise"),
        (3 * ENTROPY, 1 - ENTROPY, "bend away"),
        (1 + ENTROPY / 10, 0.5 - ENTROPY / 10, "fallen too little"),
        (ENTROPY + 1, 1.5 - 0.2 * np.exp(ENTROPY + 1), "cannot hold"),
    ],
)
def test_entropy_fit_is_refused(entropy: np.ndarray, accuracy: np.ndarray, reason: str) -> None:
    refusal = entropy_performance_fit(entropy, accuracy)
    assert isinstance(refusal, NoFit) and reason in refusal.reason
