from typing import Any

import pytest

from orchestrator.tracking.names import distinguishing_settings, run_name

CHOICES = {"algo": "dapo", "reward": "math", "model": "tiny", "hardware": "auto"}


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ({"overrides": ["algo=dapo", "+seed=1", "tracking.uri=http://a", "eval.every=5"]}, "dapo math tiny seed=1"),
        ({"overrides": ["data=aime"], "kind": "eval"}, "eval math tiny data=aime"),
        ({"overrides": [f"data.path=/{'long/' * 9}a.csv"]}, f"dapo math tiny data.path=…/{'long/' * 5}a.csv"),
        ({"overrides": ["steps=5"], "swept": {"algo": "dapo", "seed": 2}}, "algo=dapo seed=2"),
    ],
)
def test_a_name_says_what_differs(record: dict[str, Any], name: str) -> None:
    assert run_name(record | {"choices": CHOICES}, distinguishing_settings(record)) == name
