"""Which rewards the controller may hand out to the ranks."""

import pytest

from components.judges.base import Judge
from components.judges.spec import RewardModelSpec
from components.rewards.code import CodeReward
from components.rewards.exact import ExactReward
from components.rewards.inverted import Inverted
from components.rewards.judged import JudgeReward
from components.rewards.reward_model import ProcessReward, RewardModel
from components.rewards.sum import SumReward


class OwnCodeReward(CodeReward):
    pass


def brevity(response):
    return 1 / (1 + len(response))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (ExactReward, False),
        (CodeReward, True),
        (OwnCodeReward, False),
        (lambda: RewardModel(RewardModelSpec("folder")), True),
        (lambda: JudgeReward(Judge("folder")), True),
        (lambda: JudgeReward(Judge("served", url="http://localhost:1/v1")), False),
        (lambda: SumReward({"code": CodeReward(), "exact": ExactReward()}), True),
        (lambda: SumReward({"exact": ExactReward()}), False),
        (lambda: SumReward({"code": CodeReward(), "own": Inverted(brevity)}), False),
        (lambda: ProcessReward(RewardModelSpec("folder"), ExactReward()), True),
        (lambda: ProcessReward(RewardModelSpec("folder"), brevity), False),
    ],
)
def test_only_built_in_work_on_a_local_model_or_the_sandbox_is_handed_out(build, expected):
    assert build().uses_rank_resources is expected
