import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.utils.fast_path import FastPath
from tests.episodes import episode
from tests.small_models import nudge


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("name", ["llama", "gpt2", "opt"])
def test_an_adapter_is_served_beside_base_weights_that_never_change(saved_model, name, fused):
    policy = Policy.load(
        ModelSpec(str(saved_model(name)), lora=Lora(4)),
        torch.float32,
        seed=0,
        savings=FastPath(fused_projections=fused),
    )
    engine = Native().start(policy, torch.device("cpu"), ())
    engine.sync(policy, version=0)
    base = {key: weight.clone() for key, weight in engine._model.state_dict().items()}
    for version in (1, 2):
        engine.sync(nudge(policy, version), version)
        (done,) = engine.generate([Request((1, 2, 3), 0, Decoding(8))])
        assert policy([episode((1, 2, 3), done.tokens)]).tolist() == pytest.approx(done.logprobs, abs=1e-4)
    torch.testing.assert_close(engine._model.state_dict(), base, rtol=0, atol=0)
