import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

from components.models.policy import Policy
from components.models.sharding import whole
from components.models.spec import Lora, ModelSpec
from components.types.needs import Need
from components.utils.vocabulary import Entropy
from tests.episodes import episode
from tests.small_models import assert_same_gradients, nudge

EPISODES = [episode([1, 2, 3], [4, 5, 6]), episode([1, 2], [7])]


@pytest.fixture
def one_rank():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.mark.filterwarnings("error:.*returned a view tensor")
@pytest.mark.parametrize(("name", "rank"), [("llama", 0), ("gpt2", 4), ("opt", 0)])
def test_a_loss_may_change_a_sharded_policys_outputs_in_place(one_rank, saved_model, name, rank):
    def gradients(sharded):
        policy = nudge(Policy.load(ModelSpec(str(saved_model(name)), lora=Lora(rank)), torch.float32, 0))
        mesh = init_device_mesh("cpu", (1,)) if sharded else None
        outputs = policy.place(torch.device("cpu"), mesh=mesh).outputs(EPISODES, [Need.LOGPROBS, Entropy()])
        outputs[Need.LOGPROBS].mul_(2).sum().backward()
        return {name: whole(weight.grad) for name, weight in policy.trainable().items()}

    assert_same_gradients(gradients(sharded=True), gradients(sharded=False))
