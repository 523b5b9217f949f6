"""Stop strings, a base model's prompt format, top-p, several epochs, `data.limit` and `eval.sets`."""

import json
import math

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, GenerationConfig

from components.engines.base import Decoding, Request, StopStrings
from components.engines.native.sampling import kept_tokens, shaped
from components.engines.stopping import StoppingEarly
from components.models.chat.prompts import PromptFormat
from components.models.policy import Policy
from components.models.spec import TINY, ModelSpec
from components.rollouts.reflect_retry import ReflectRetry
from components.types import Author, Episode, StopReason, Supports, Task
from components.utils.fast_path import FastPath
from components.utils.line_breaks import with_line_breaks
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.dialogues import Parrot
from tests.plans import TEXT
from tests.runs import QUICK, assert_resumes, command, train
from tests.small_models import assert_same_gradients


@pytest.mark.parametrize("engine", ["native", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_a_base_model_is_prompted_in_its_format_and_stopped_also_after_its_export(project, engine):
    words = (r"model.prompt_format='Q: {prompt}\nA:'", "sampling.stop=['3','77']", "sampling.max_tokens=80")
    run = train(project / "run", *words, f"engine={engine}", "steps=2")
    lines = list(read_lines(run.rollouts_file))
    stopped = [line for line in lines if line["tokens"][-1] == "3"]
    assert len(stopped) > 2 and all(
        line["response"] + "3" == "".join(line["tokens"]) for line in stopped if line["response"].isascii()
    )
    assert all(line["stop_reason"] == "stop" for line in stopped) and not any(
        "3" in line["tokens"][:-1] for line in lines
    )
    assert all(line["policy/gap"] < 1e-4 for line in run.metrics()[1:])

    assert command("export", run.path, "exported") == 0
    tokenizer, question = AutoTokenizer.from_pretrained("exported"), [{"role": "user", "content": "Why?"}]
    assert tokenizer.apply_chat_template(question, tokenize=False, add_generation_prompt=True) == "Q: Why?\nA:"
    assert GenerationConfig.from_pretrained("exported").stop_strings == ["3", "77"]
    for path in (run.path, project / "exported"):
        assert check(compose([f"model.path={path}"]).config).sampling.stop == ("3", "77")


def test_only_a_closing_tag_stays_in_the_response_and_latex_has_no_line_breaks():
    text = PromptFormat(TEXT.tokenizer, ModelSpec(TINY), TEXT.stop_tokens, stop_strings=["</answer>", "\nQ:"])
    assert [text.response_end(each) for each in ("42</answer>.", "42\nQ: </answer>", "42")] == [11, 2, None]
    assert with_line_breaks(r"a \neq b\nnext\n\nA:") == "a \\neq b\nnext\n\nA:"


def test_an_engine_that_knows_no_strings_is_stopped_across_its_pieces():
    class InPieces(Parrot):
        def submit(self, requests):
            tickets = super().submit(requests)
            for done in self._done:
                done.stop_reason = StopReason.STOP if TEXT.stops(done.tokens[-1]) else StopReason.LENGTH
            return tickets

    whole = "x" * 63 + "END" + "y" * 99
    engine = StoppingEarly(InPieces(lambda context: whole[len(context) - 1 :]))
    cases = [("END", 200), ("never", 100), ("never", 200)]
    engine.submit(
        [Request((1,), 0, Decoding(most), until=StopStrings((stop,), (), TEXT.decode)) for stop, most in cases]
    )
    done = sorted((each for _ in range(3) for each in engine.poll()), key=lambda each: each.ticket)
    assert [(len(each.tokens), each.stop_reason) for each in done] == [(66, "stop"), (100, "length"), (166, "stop")]


def test_top_p_keeps_the_fewest_tokens_that_reach_it_however_many_those_are():
    few, flat = torch.tensor([0.1, 0.5, 0.15, 0.25]).log(), -1e-6 * torch.arange(3000.0)
    assert kept_tokens(shaped(few[None], [Decoding(1, top_p=0.8)])) == [[1, 2, 3]]
    assert kept_tokens(shaped(few[None], [Decoding(1, top_p=0.6, top_k=2)])) == [[1]]  # 0.5 is two thirds of the two.
    assert len(kept_tokens(shaped(flat[None], [Decoding(1, top_p=0.9)]))[0]) == 2700


def test_the_trainer_normalises_over_the_kept_tokens(saved_model):
    episode = Episode(Task("", ""))
    episode.append([1, 2], Author.PROMPT)
    episode.append_turn([5], [0], 0.5, [0])  # From the whole vocabulary.
    episode.append_turn([6, 7], [0, 0], 0.5, [0, 0], Supports.of([[9, 6, 3], [7]]))
    assert Episode.from_plain(episode.task, episode.to_plain()) == episode
    assert episode.branch(2, seed=1).supports == Supports.of([[], [9, 6, 3]])
    gradients = []
    for savings in (FastPath(), FastPath(cpu_kernels=False), FastPath(enabled=False), None):
        policy = Policy.load(ModelSpec(str(saved_model("llama"))), torch.float32, 0, savings=savings or FastPath(False))
        logits = policy.model(torch.tensor([[1, 2, 5, 6]])).logits[0] / 0.5
        by_hand = torch.stack([logits[1].log_softmax(0)[5], logits[2, [9, 6, 3]].log_softmax(0)[1], torch.tensor(0.0)])
        found = policy([episode]) if savings else by_hand
        torch.testing.assert_close(found, by_hand, atol=1e-5, rtol=0)
        found.sum().backward()
        gradients.append({name: weight.grad for name, weight in policy.trainable().items()})
    for each in gradients[:-1]:
        assert_same_gradients(each, gradients[-1])


@pytest.mark.parametrize(
    "words",
    [
        ["algo.beta=0.1"],
        ["rollout=partial_rollout", "sampling.max_tokens=12", "sampling.top_k=8"],
        pytest.param(
            ["env=agent", "env.agent=tests.agents.random_agent", "sampling.max_tokens=64"], marks=pytest.mark.slow
        ),
        pytest.param(["algo=aent", "hardware=fsdp", "hardware.context_parallel=2"], marks=pytest.mark.slow),
    ],
    ids=lambda words: words[0],
)
def test_under_top_p_the_ratio_is_one_and_a_run_resumes(tmp_path, words):
    run = train(tmp_path / "run", "sampling.top_p=0.7", "sampling.temperature=0.9", *words)
    first, *_ = lines = run.metrics()[1:]
    assert all(line["policy/gap"] < 1e-5 for line in lines) and abs(first.get("policy/kl", 0)) < 1e-8
    assert first["policy/entropy"] < math.log(8) and first["optim/grad_norm"] > 0
    assert_resumes(run)


def test_top_p_is_refused_where_the_kept_tokens_are_unknown():
    job = check(compose(["engine=vllm", "sampling.top_p=0.9"]).config, runs_here=False)
    with pytest.raises(Exception, match="Set engine=native"):
        job.check_for("train")


def test_each_epoch_is_further_steps_on_the_same_batch_against_the_first_policy(tmp_path):
    once, thrice = (
        train(tmp_path / str(n), f"batch.epochs={n}", "batch.updates=2", "steps=1", "optim.lr=0.02") for n in (1, 3)
    )
    assert once.rollouts_file.read_text() == thrice.rollouts_file.read_text()
    first, second = once.metrics()[1], thrice.metrics()[1]
    assert second["tokens/trained"] == 3 * first["tokens/trained"]
    assert second["policy/clip_fraction"] > first["policy/clip_fraction"] and second["policy/gap"] < 1e-5


def test_a_limit_keeps_a_nested_sample_of_the_training_tasks_and_all_others():
    whole, many, few = (
        check(compose(words).config).data.load_limited() for words in ([], ["data.limit=500"], ["data.limit=50"])
    )
    assert (len(many.train), len(few.train)) == (500, 50) and {each.id for each in few.train} < {
        each.id for each in many.train
    }
    assert (few.validation, few.test) == (whole.validation, whole.test)
    assert {each.category for each in few.train} == {"add", "subtract"}


def test_further_sets_have_their_own_size_and_samples(project, capsys):
    rows = [{"question": f"last digit of 1{digit}", "answer": str(digit)} for digit in range(5)]
    (project / "my file.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    words = ["eval.sets.sums=arithmetic", "eval.sets.sums.problems=3", "eval.sets.sums.data.largest=40"]
    words += ["eval.sets.mine.samples=4", "eval.sets.mine=my file.jsonl"]
    run = train(project / "run", *words, "data.limit=9")
    assert len({line["task_id"] for line in read_lines(run.history_file)}) == 9
    for name, shape in {"sums": [1] * 3, "mine": [4] * 5}.items():
        problems = list(read_lines(run.eval_file(f"set-{name}", 4)))
        assert [len(each["samples"]) for each in problems] == shape
        correct = np.mean([sample["correct"] for each in problems for sample in each["samples"]])
        assert run.metrics()[4][f"eval/{name}/pass_at_1"] == pytest.approx(correct)
    assert "eval/mine/pass_at_4" in run.metrics()[2] and "eval/mine/pass_at_1" not in run.metrics()[1]
    assert_resumes(run)

    assert command("eval", *QUICK, *words, "run_dir=evaluated") == 0
    assert "eval/mine/pass_at_4" in RunFolder(project / "evaluated").metrics()[0]
    assert "\nmine " in capsys.readouterr().out


def test_the_turns_after_a_reflections_pivot_keep_their_own_kept_tokens(project, monkeypatch):
    monkeypatch.setattr(ReflectRetry, "pivot", staticmethod(lambda reflection, turns: turns - 1))
    words = ("algo=reflect_retry", "env=unary_feedback", "env.verifier=random", "episode.max_turn_tokens=4")
    words += ("rollout.reflection_tokens=2", "rollout.attempt_tokens=8", "sampling.top_k=5", "steps=1", "eval.every=0")
    assert train(project / "run", *words).metrics()[-1]["policy/gap"] < 1e-4
