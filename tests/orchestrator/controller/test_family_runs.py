"""Whole runs of each family: they train, resume exactly, and export a model that loads as it came."""

import json

import pytest
import torch
from safetensors.torch import load_file

from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from tests.episodes import episode
from tests.families import loader_of
from tests.family_checks import WITH_EXPERTS, every_family
from tests.runs import assert_resumes, command, train

SHORT = ("steps=2", "checkpoint.every=1", "eval.every=0", "sampling.max_tokens=6", "optim.lr=1e-3")
SHORT += ("data.problems=26", "data.validation_size=4", "data.test_size=0")


def with_one_quick_case(name, rank):
    return [
        pytest.param(family, each, marks=() if (family, each) == (name, rank) else pytest.mark.slow)
        for (family,), _, _ in every_family()
        for each in (0, 4)
    ]


@pytest.mark.parametrize(("name", "rank"), with_one_quick_case("qwen3_next", 4))
def test_it_trains_resumes_exactly_and_exports_a_model_that_loads_as_it_came(project, saved_family, capfd, name, rank):
    start = saved_family(name)
    run = train(project / "run", *SHORT, f"model.path={start}", f"model.lora.rank={rank}")
    assert "cannot be estimated" not in capfd.readouterr().err
    for line in run.metrics()[-2:]:
        assert line["optim/grad_norm"] > 0 and line["policy/gap"] < 1e-4
        assert ("moe/balance_loss" in line) == (name in WITH_EXPERTS)
    assert_resumes(run)

    assert command("export", run.path, project / "exported", *(["--merge"] if rank else [])) == 0
    before, after = (load_file(each / "model.safetensors") for each in (start, project / "exported"))
    assert {key: each.shape for key, each in after.items()} == {key: each.shape for key, each in before.items()}
    assert any(not torch.equal(after[key], before[key]) for key in before)
    configs = [json.loads((each / "config.json").read_text()) for each in (start, project / "exported")]
    assert configs[1]["architectures"] == configs[0]["architectures"]

    model, report = loader_of(name).from_pretrained(project / "exported", output_loading_info=True)
    assert not any(report.values())
    saved = run.path / "checkpoints" / "step_000002" / "model"
    trained = Policy.load(ModelSpec(str(start), lora=Lora(rank)), torch.float32, seed=0, saved=saved)
    tokens = list(range(40, 70))
    with torch.no_grad():
        exported = model.eval()(input_ids=torch.tensor([tokens])).logits[0].log_softmax(dim=1)[range(29), tokens[1:]]
        torch.testing.assert_close(exported, trained([episode(tokens[:1], tokens[1:])]), rtol=0, atol=2e-4)


@pytest.mark.parametrize("name", every_family())
def test_it_trains_in_bfloat16(project, saved_family, name, with_bfloat16):
    run = train(project / "run", *SHORT, f"model.path={saved_family(name)}", with_bfloat16)
    assert all(line["optim/grad_norm"] > 0 and line["policy/gap"] < 0.05 for line in run.metrics()[-2:])
