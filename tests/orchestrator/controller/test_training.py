import json
import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from components.engines.native.engine import NativeEngine
from components.models.policy import Policy
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.runs import SHARD, assert_same_run, command, results, train

pytestmark = pytest.mark.usefixtures("project")
OWN = "tests.own_components"


def accuracies(run):
    return [line["eval/pass_at_1"] for line in run.metrics() if "eval/pass_at_1" in line]


def test_the_rehearsal_learns_and_the_random_control_does_not(tmp_path):
    for reward in ("math", "random"):
        assert command("model=tiny", "data=toy", f"reward={reward}", f"run_dir={reward}", "tracking.enabled=false") == 0
    learned, control = (accuracies(RunFolder(tmp_path / reward)) for reward in ("math", "random"))
    assert learned[0] < 0.1
    assert learned[-1] > 0.7
    assert max(control) < 0.2


def test_the_run_folder_and_what_is_printed(tmp_path, capsys):
    run = train(tmp_path / "run", "steps=3", "algo.beta=0.1", "eval.samples=2", "eval.test=true", "log.rollouts=5")
    record, lines, printed = run.record(), run.metrics(), capsys.readouterr().out
    assert (record["format_version"], record["status"], record["choices"]["algo"]) == (2, "finished", "grpo")
    assert {"git_commit", "data_fingerprint", "update_sparsity"} <= record.keys()
    assert record["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert [line["step"] for line in lines] == [0, 1, 2, 3]
    assert run.evals() == [("test", 3), ("validation", 0), ("validation", 2), ("validation", 3)]
    assert lines[3]["tokens/total"] == sum(line["tokens/generated"] for line in lines[1:])
    assert lines[1]["policy/kl"] == 0 < lines[2]["policy/kl"]
    manual = (Path(__file__).parents[3] / "docs" / "run-folder.md").read_text()
    assert [name for name in lines[3] if f"`{name}`" not in manual and not name.startswith("test/")] == [
        "eval/pass_at_2"
    ]
    rollouts = list(read_lines(run.rollouts_file))
    assert [row["step"] for row in rollouts] == [1] * 8 + [2] * 8 + [3] * 8  # Two whole groups hold 5 episodes.
    assert {"step", "task_id", "prompt", "response", "reward", "correct", "stop_reason"} <= rollouts[0].keys()
    assert [name for name in rollouts[0] if f"`{name}`" not in manual] == []
    for words in ("4 prompts × 4 samples = 16 responses", "Fast path    on", "step 3/3", "before,", "compare run"):
        assert words in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("settings", [["sampling.temperature=0.6"], ["sampling.temperature=1.5", "model.lora.rank=4"]])
def test_on_policy_the_ratio_is_one_at_any_temperature(tmp_path, settings):
    run = train(tmp_path / "run", *settings, "sampling.max_tokens=12", "eval.every=0")
    assert max(line["policy/gap"] for line in run.metrics()[1:]) < 1e-5
    assert run.evals() == []


def test_the_ids_that_are_trained_are_the_ids_that_were_sampled(tmp_path, monkeypatch):
    """The tiny model often samples bytes that are no text, so decoding and encoding again would change them."""
    asked, answered, trained = [], [], []
    submit, poll, read = NativeEngine.submit, NativeEngine.poll, Policy.outputs
    monkeypatch.setattr(NativeEngine, "submit", lambda self, requests: asked.extend(requests) or submit(self, requests))
    monkeypatch.setattr(NativeEngine, "poll", lambda self: answered.extend(done := poll(self)) or done)
    monkeypatch.setattr(
        Policy, "outputs", lambda self, batch, wanted: trained.extend(batch) or read(self, batch, wanted)
    )
    run = train(
        tmp_path / "run",
        "steps=1",
        "eval.every=0",
        "fast_path.enabled=false",
        "batch.samples=16",
        "guard.check_engine=false",
    )
    sampled = [[*asked[done.ticket].prompt, *done.tokens] for done in answered]
    assert sorted(sample.parts[0].tokens.tolist() for sample in trained) == sorted(sampled)
    assert any("\ufffd" in row["response"] for row in read_lines(run.rollouts_file))


def test_no_two_samples_of_two_runs_share_a_seed(tmp_path, monkeypatch):
    seeds, submit = [], NativeEngine.submit
    monkeypatch.setattr(
        NativeEngine, "submit", lambda self, asked: seeds.extend(r.seed for r in asked) or submit(self, asked)
    )
    for seed in (0, 1):
        train(tmp_path / str(seed), f"seed={seed}", "eval.samples=2", "eval.test=true")
    assert len(set(seeds)) == len(seeds) == 2 * (4 * 16 + 4 * 16 + 8)  # The last are those of the engine's check.


def test_evaluation_has_its_own_sampling_and_does_not_touch_training(tmp_path):
    drifting = f"reward._target_={OWN}.Drifting"
    often = train(tmp_path / "often", drifting, "eval.every=1", "eval.max_tokens=1", "eval.temperature=0")
    never = train(tmp_path / "never", drifting, "eval.every=0")
    assert often.rollouts_file.read_bytes() == never.rollouts_file.read_bytes()
    assert {line["eval/length"] for line in often.metrics()} == {1}


def test_a_stored_config_repeats_the_run(tmp_path):
    first = train(tmp_path / "first", "seed=3", "algo=rloo", "optim.schedule=cosine", "optim.warmup=2")
    assert command(first.path / "config.yaml", "run_dir=again") == 0
    assert_same_run(RunFolder(tmp_path / "again"), first)
    assert [line["optim/lr"] for line in first.metrics()[1:]] == pytest.approx([3e-3, 6e-3, 6e-3, 3e-3])


def test_bfloat16_computation_keeps_float32_weights_and_state(tmp_path):
    if not torch.cpu._is_avx512_bf16_supported():
        assert command("model=tiny", "data=toy", "hardware.precision=bfloat16", "tracking.enabled=false") == 2
        return
    run = train(tmp_path / "run", "hardware.precision=bfloat16", "steps=2")
    for file in ("model/model.safetensors", SHARD):
        saved = load_file(run.path / "checkpoints" / "step_000002" / file)
        assert {tensor.dtype for tensor in saved.values()} == {torch.float32}
    assert 0 < run.metrics()[1]["policy/gap"] < 0.05


def test_an_architecture_that_baton_has_no_code_for_trains_on_the_fast_path(tmp_path, capsys, saved_model):
    run = train(tmp_path / "run", f"model.path={saved_model('opt')}", "steps=2")
    assert "Fast path    on\n" in capsys.readouterr().out
    assert run.metrics()[2]["policy/gap"] < 1e-4


@pytest.mark.parametrize("rank", [0, 4])
def test_the_result_loads_with_plain_transformers_and_starts_another_run(tmp_path, saved_model, rank):
    from peft import AutoPeftModelForCausalLM

    base = saved_model("llama")
    run = train(tmp_path / "run", f"model.path={base}", f"model.lora.rank={rank}")
    ids = AutoTokenizer.from_pretrained(run.model_dir)("12", return_tensors="pt").input_ids
    result = AutoModelForCausalLM.from_pretrained(run.model_dir)(ids).logits
    assert not torch.allclose(result, AutoModelForCausalLM.from_pretrained(base)(ids).logits, atol=1e-2)
    assert not (run.model_dir / "adapter_config.json").exists()

    assert command("export", run.path, "as_is") == command("export", run.path, "merged", "--merge") == 0
    loader = AutoPeftModelForCausalLM if rank else AutoModelForCausalLM
    torch.testing.assert_close(loader.from_pretrained("as_is")(ids).logits, result, rtol=0, atol=1e-4)
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained("merged")(ids).logits, result)
    assert command("export", run.path, "merged") == 2

    starts = {"a": run.path, "b": run.path / "checkpoints" / "step_000004"}
    a, b = (train(tmp_path / name, f"model.path={start}", "steps=1", "algo.beta=0.1") for name, start in starts.items())
    assert results(a) == results(b)
    assert a.metrics()[1]["policy/kl"] == 0


def test_overlong_prompts_are_counted_and_left_out(tmp_path, capsys):
    rows = [{"question": f"${{seed}} {n} " + "x" * (50 if n in (2, 5) else 0), "answer": "1"} for n in range(8)]
    Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = ["data=file", "data.path=tasks.jsonl", "data.validation_size=0", "data.test_size=0", "sampling.max_tokens=4"]
    run = train(tmp_path / "run", *data, "model.max_prompt_tokens=20")
    assert "2 of 8 train prompts are longer than 20 tokens (the first: tasks.jsonl, line 3)" in capsys.readouterr().out
    assert {row["prompt"].strip() for row in read_lines(run.rollouts_file)} == {
        f"${{seed}} {n}" for n in (0, 1, 3, 4, 6, 7)
    }


def test_gsm8k_trains_as_it_is(tmp_path):
    if "BATON_TEST_DATA" not in os.environ:
        pytest.skip("BATON_TEST_DATA does not name the folder that holds gsm8k/")
    path = Path(os.environ["BATON_TEST_DATA"], "gsm8k", "train.jsonl")
    run = train(tmp_path / "run", "data=file", f"data.path={path}", "reward=math", "steps=1", "sampling.max_tokens=8")
    answers = [problem["answer"] for problem in read_lines(run.eval_file("validation", 0))]
    assert len(answers) == 8
    assert all(answer.replace(",", "").isdigit() for answer in answers)
