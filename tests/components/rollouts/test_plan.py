from components.engines.base import Decoding
from components.rollouts.base import StepPlan
from tests.episodes import TASK


def test_no_two_samples_share_a_seed_even_for_one_task_a_refill_and_neighbouring_seeds():
    plans = [StepPlan(1, 3, 8, Decoding(4), seed, lambda count: [TASK] * count, None) for seed in range(4)]
    requests = [request for plan in plans for count in (2, 0, 1) for request in plan.requests(count)]
    assert [len(request.seeds) for request in requests] == [8] * 12
    assert len({seed for request in requests for seed in request.seeds}) == 96
