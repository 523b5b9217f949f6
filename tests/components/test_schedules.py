import pytest

from components.utils.schedules import lr_share


@pytest.mark.parametrize(
    ("schedule", "final", "expected"),
    [
        ("constant", 0.0, [0.5, 1, 1, 1, 1, 1]),
        ("linear", 0.0, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("linear", 0.2, [0.5, 1, 1, 0.8, 0.6, 0.4]),
        # (1 + cos(45°)) / 2 = 0.8536
        ("cosine", 0.0, [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
    ],
)
def test_two_warmup_steps_of_six(schedule, final, expected):
    assert [lr_share(step, 6, 2, schedule, final) for step in range(1, 7)] == pytest.approx(expected, abs=1e-4)


def test_a_warmup_as_long_as_the_run():
    assert lr_share(4, 4, 4, "cosine", 0.0) == 1
