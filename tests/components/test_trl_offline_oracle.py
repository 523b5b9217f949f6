"""The real update on given responses, against TRL's trainers on the same model and token ids."""

import copy
import dataclasses
import functools
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification
from trl import DPOConfig, DPOTrainer, KTOConfig, KTOTrainer, RewardConfig, RewardTrainer, SFTConfig, SFTTrainer
from trl.experimental.cpo import CPOTrainer
from trl.experimental.gkd import GKDTrainer
from trl.experimental.orpo import ORPOTrainer
from trl.experimental.sdft import loss_utils

from components.losses.distillation import POLICY_LOGPROBS, Distillation
from components.losses.pairs import LENGTH
from components.losses.preference import Orpo, Simpo
from components.losses.self_distillation import HAS_TEACHER, TEACHER_ALL, TEACHER_SAMPLED, Sdft, Sdpo
from components.models.tiny import tiny_tokenizer
from components.types import Group, Task
from components.types.needs import Need, Of
from orchestrator.config.job import check
from tests.gradients import config_of, controller_for, note_gradients, take_update
from tests.small_models import assert_same_gradients, nudge
from tests.tokens import stats

ROWS = [
    '{"prompt": "One?", "chosen": "yes", "rejected": "not at all", "completion": "yes", "label": true}',
    '{"prompt": "And two?", "chosen": "a longer one", "rejected": "a", "completion": "never", "label": false}',
    '{"prompt": "Three", "chosen": "same start", "rejected": "same end", "completion": "perhaps so", "label": true}',
]
CASES = {
    "sft": ([], {}),
    "dpo": (["algo.loss.beta=0.3"], {"beta": 0.3}),
    "ipo": ([], {"loss_type": "ipo"}),
    "rpo": (["algo.loss.nll=0.5"], {"beta": 0.01, "loss_type": ["sigmoid", "sft"], "loss_weights": [1, 0.5]}),
    "kto": (["algo.loss.good=2"], {"desirable_weight": 2.0}),
    "bradley_terry": (["algo.loss.centring=0.1"], {"center_rewards_coefficient": 0.1}),
}


def response(episode):
    return episode.tokens[episode.prompt_length :]


def trl_loss(preset, settings, model, reference, groups, folder):
    common = {"use_cpu": True, "bf16": False, "report_to": [], "gradient_checkpointing": False}
    firsts = [group.episodes[0] for group in groups]
    prompts = [{"prompt_ids": each.tokens[: each.prompt_length]} for each in firsts]
    made = {"processing_class": tiny_tokenizer()}
    if preset == "sft":
        rows = [{"input_ids": each.tokens, "labels": [-100] * each.prompt_length + response(each)} for each in firsts]
        trainer = SFTTrainer(model, SFTConfig(folder, **common), train_dataset=Dataset.from_list(rows), **made)
    elif preset == "kto":
        data = Dataset.from_list([{"prompt": "a", "completion": "b", "label": True}] * 2)
        trainer = KTOTrainer(model, reference, KTOConfig(folder, **common, **settings), train_dataset=data, **made)
        rows = [
            prompt
            | {"completion_ids": response(own), "KL_completion_ids": response(other), "label": own.score.succeeded}
            for prompt, own, other in zip(prompts, firsts, [firsts[-1], *firsts[:-1]], strict=True)
        ]
    elif preset == "bradley_terry":
        rows = [
            {"chosen_ids": each.episodes[0].tokens[:-1], "rejected_ids": each.episodes[1].tokens[:-1]}
            for each in groups
        ]
        data = Dataset.from_list(rows)
        trainer = RewardTrainer(model, RewardConfig(folder, **common, **settings), train_dataset=data, **made)
    else:
        data = Dataset.from_list([{"prompt": "a", "chosen": "b", "rejected": "c"}])
        trainer = DPOTrainer(model, reference, DPOConfig(folder, **common, **settings), train_dataset=data, **made)
        rows = [
            prompt | {"chosen_ids": response(each.episodes[0]), "rejected_ids": response(each.episodes[1])}
            for prompt, each in zip(prompts, groups, strict=True)
        ]
    trainer.model.eval()
    return trainer.compute_loss(trainer.model, trainer.data_collator(rows))


@pytest.mark.parametrize("preset", CASES)
def test_loss_and_gradient_are_trls(preset, saved_model, tmp_path):
    overrides, settings = CASES[preset]
    # TRL's supervised term is a mean over the batch's tokens, which is RPO's only for one pair.
    rows = (
        ROWS[:1]
        if preset == "rpo"
        else [row.replace('"chosen"', '"other"') if preset == "kto" else row for row in ROWS]
    )
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    path = saved_model("llama")
    config = config_of(f"algo={preset}", f"model.path={path}", "batch.max_tokens=30", *overrides)
    job = check(
        config
        | {
            "data": {
                "_target_": "components.data.file.File",
                "path": str(tmp_path / "rows.jsonl"),
                "validation_size": 0,
                "test_size": 0,
            }
        }
    )
    gradients = []
    with controller_for(job) as controller:
        controller.runtime.trainer.policy.model.model.norm.weight.data /= (
            2  # Any text is likelier now, so KTO's drift is above 0.
        )
        weights = copy.deepcopy(nudge(controller.runtime.trainer.policy).model.state_dict())
        head = (
            controller.runtime.trainer.policy.value_head.weight.detach().normal_().clone()
            if job.trains_reward_model
            else None
        )
        for optimiser in controller.runtime.trainer.optimisers.values():
            optimiser.adamw.register_step_post_hook(functools.partial(note_gradients, gradients, optimiser.parameters))
        groups = job.rollout.given(controller.runtime.splits.train, controller.runtime.sampler)
        metrics = take_update(controller, groups)

    reference = AutoModelForCausalLM.from_pretrained(path)
    if head is None:
        (model := AutoModelForCausalLM.from_pretrained(path)).load_state_dict(weights)
    else:
        model = AutoModelForSequenceClassification.from_pretrained(path, num_labels=1)
        model.load_state_dict(
            {name: each for name, each in weights.items() if "lm_head" not in name} | {"score.weight": head}
        )
    loss = trl_loss(preset, settings, model, reference, groups, str(tmp_path / "trl"))
    loss.backward()
    assert metrics["optim/loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert metrics.get("kto/drift", 1) > 0
    found = gradients[0] | ({} if head is None else {"score.weight": gradients[1]["weight"]})
    assert_same_gradients(found, {name: weight.grad for name, weight in model.named_parameters()})


def test_simpo_is_trls():
    tokens = stats([-1, -2, -4], None, [1, 1, 0], [0, 0, 1], {LENGTH: [2.0, 2.0, 1.0]}, weights=[0.5, 0.5, 1])
    settings = {"loss_type": "simpo", "beta": 2.5, "simpo_gamma": 1.375, "label_smoothing": 0, "alpha": 0}
    trainer = SimpleNamespace(accelerator=SimpleNamespace(device="cpu"), **settings)
    theirs = CPOTrainer.cpo_loss(trainer, tokens.logprobs[:2].mean()[None], tokens.logprobs[2:])[0].mean()
    assert_same(tokens.logprobs, (Simpo()(tokens).values * tokens.weights).sum(), theirs)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_distillation_is_trls(share):
    student, teacher = torch.randn(2, 1, 5, 7, generator=torch.Generator().manual_seed(0))
    student.requires_grad_()
    theirs = GKDTrainer.generalized_jsd_loss(student, teacher, torch.zeros(1, 5, dtype=torch.long), beta=share)
    known = {
        POLICY_LOGPROBS: student[0].log_softmax(dim=1),
        Of(Need.TEACHER, POLICY_LOGPROBS): teacher[0].log_softmax(dim=1),
    }
    assert_same(student, Distillation(share)(stats([0] * 5, measured=known)).values.mean(), theirs)


def test_orpos_odds_ratio_term_is_trls():
    tokens = stats([-1, -2, -4], None, [1, 1, 0], [0, 0, 1], {LENGTH: [2.0, 2.0, 1.0]}, weights=[0.5, 0.5, 1])
    trainer, chosen = SimpleNamespace(accelerator=SimpleNamespace(device="cpu"), beta=0.3), tokens.logprobs[:2].mean()
    theirs = -chosen - ORPOTrainer.odds_ratio_loss(trainer, chosen[None], tokens.logprobs[2:])[0].mean()
    assert_same(tokens.logprobs, (Orpo(0.3)(tokens).values * tokens.weights).sum(), theirs)


@pytest.mark.parametrize("loss", [Sdft(top_k=4), Sdft(share=0, top_k=None), Sdpo()], ids=["top-k", "whole", "sampled"])
def test_self_distillation_is_trls(loss):
    student, teacher = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0))
    sampled, old, options = torch.arange(5), torch.linspace(-4, -1, 5), {"distillation_alpha": loss.share}
    own, theirs = student.requires_grad_().log_softmax(dim=1), teacher.log_softmax(dim=1)
    if loss.sampled_only:
        values = loss_utils.compute_sampled_token_self_distillation_loss(student, teacher, sampled, **options)
    elif loss.top_k:
        options |= {"distillation_topk": loss.top_k, "distillation_add_tail": False}
        values = loss_utils.compute_topk_self_distillation_loss(student, teacher, **options)
    else:
        values = loss_utils.compute_full_logit_self_distillation_loss(student, teacher, **options)
    expected = loss_utils.apply_importance_sampling_clipping(values, own.diagonal(), old, 2.0).mean()
    known = {POLICY_LOGPROBS: own, TEACHER_ALL: theirs, TEACHER_SAMPLED: theirs.diagonal(), HAS_TEACHER: [1.0] * 5}
    tokens = dataclasses.replace(stats([0] * 5, old, measured=known), logprobs=own.diagonal())
    assert_same(student, loss(tokens).values.mean(), expected)


def test_the_teacher_of_sdft_reads_the_solution_and_the_policy_does_not(saved_model):
    path = saved_model("llama")
    with controller_for(
        check(config_of("algo=sdft", f"model.path={path}", "algo.loss.top_k=null", "algo.loss.share=1"))
    ) as made:
        said = made.runtime.sampler.role("policy").encode(Task("t", "Two?", solution="It is 2."), "so 2")
        found = take_update(made, [Group(said.task, [said])])["teacher/kl"]
    model, encode = AutoModelForCausalLM.from_pretrained(path), tiny_tokenizer().encode
    own, teacher = (
        model(torch.tensor([encode(f"{prompt}so 2")])).logits[0, -5:].log_softmax(dim=1)
        for prompt in ("Two?", "Two?\n\nIt is 2.")
    )
    assert found == pytest.approx((own.exp() * (own - teacher)).sum(dim=1).mean().item(), rel=1e-3)


def assert_same(leaf, ours, theirs):
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, leaf, retain_graph=True) for loss in (ours, theirs)))
