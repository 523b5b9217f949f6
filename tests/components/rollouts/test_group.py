from components.engines.base import Decoding
from components.rollouts.group import GroupRollout
from tests.episodes import TASK


class Orders:
    def sample(self, orders):
        return orders


def test_no_two_samples_share_a_seed_even_for_one_task_and_neighbouring_seeds():
    orders = [
        order for seed in range(4) for order in GroupRollout().roll_out(Orders(), [TASK] * 3, 8, Decoding(4), seed)
    ]
    assert [len(order.seeds) for order in orders] == [8] * 12
    assert len({seed for order in orders for seed in order.seeds}) == 96
