"""Whole runs of vision-language policies."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from components.data.images import as_cell
from components.envs.base import Env, Step
from components.models.loading import load_image_format, load_model
from components.models.runner import ModelRunner
from components.models.spec import TINY_VISION, ModelSpec
from orchestrator.runs.folder import RunFolder
from tests.pictures import noise, picture, save_vision_model
from tests.runs import SHARD, assert_resumes, command, results, train
from tests.vision_families import VISION_FAMILIES, save_vision_family, with_quick

pytestmark = pytest.mark.usefixtures("project")
slow = pytest.mark.slow
SEEING = ("model=tiny_vision", "data=counting", "data.problems=40", "steps=2", "checkpoint.every=1")
TRAINED = "model.vision.train=true"


class Twice(Env):
    def reset(self, task, seed):
        self.turns = 0
        return "Look closely."

    def step(self, action):
        self.turns += 1
        return Step("Again: <image>", reward=len(action) % 2, done=self.turns == 2)


def assert_on_policy(run):
    assert all(line["policy/gap"] < 1e-5 and line["optim/grad_norm"] > 0 for line in run.metrics()[1:])


def weights(path):
    return load_model(ModelSpec(str(path)), torch.float32, seed=0).state_dict()


def test_a_frozen_tower_stays_as_it_was_and_the_run_resumes(project):
    run = train(project / "run", *SEEING, "algo.beta=0.1")
    assert_on_policy(run)
    start, end = weights(TINY_VISION), weights(run.model_dir)
    assert all(torch.equal(start[name], end[name]) == ("vision" in name or "connector" in name) for name in start)
    assert_resumes(run)
    processor = transformers.AutoProcessor.from_pretrained(run.model_dir)
    inputs = processor(images=[torch.rand(3, 40, 40).numpy()], text="<image>How many?", return_tensors="pt")
    assert transformers.AutoModelForImageTextToText.from_pretrained(run.model_dir)(**inputs).logits.isfinite().all()


@pytest.mark.parametrize(
    ("family", "rank"),
    [
        pytest.param(family, rank, marks=() if (family, rank) == ("qwen3_vl", 0) else slow)
        for family in VISION_FAMILIES
        for rank in (0, 2)
    ],
)
def test_each_family_trains_resumes_and_is_exported_as_it_came(project, family, rank):
    base = save_vision_family(family, project / "base")
    words = (f"model.path={base}", f"model.lora.rank={rank}", TRAINED, "batch.prompts=2", "eval.every=0")
    run = train(project / "run", *SEEING, *words)
    assert_on_policy(run)
    assert_resumes(run)

    before, after = (load_file(folder / "model.safetensors") for folder in (base, run.model_dir))
    assert before.keys() == after.keys()
    assert {"vis" in name for name in before if not before[name].equal(after[name])} == {True, False}
    for file in base.glob("*processor_config.json"):
        assert (run.model_dir / file.name).read_bytes() == file.read_bytes()
    served = transformers.AutoModelForImageTextToText.from_pretrained(run.model_dir)
    assert served.config.architectures == transformers.AutoConfig.from_pretrained(base).architectures
    trained = load_model(ModelSpec(str(run.path / "checkpoints/step_000002")), torch.float32, seed=0)
    logits = []
    for model, folder in ((served, run.model_dir), (trained, base)):
        images, tokenizer = (
            load_image_format(ModelSpec(str(folder))),
            transformers.AutoTokenizer.from_pretrained(folder),
        )
        parts = [{"type": "image"}, {"type": "text", "text": "How many?"}]
        prompt = tokenizer.apply_chat_template([{"role": "user", "content": parts}], tokenize=False)
        logits.append(model(**images.processor(images=[[noise(0)]], text=[prompt], return_tensors="pt")).logits)
    torch.testing.assert_close(*logits, rtol=0, atol=1e-5)


@pytest.mark.parametrize("tower", [pytest.param((), marks=slow, id="frozen"), pytest.param((TRAINED,), id="trained")])
@pytest.mark.parametrize("rank", [0, pytest.param(2, marks=slow)])
@pytest.mark.parametrize("family", with_quick("idefics3", "qwen2_5_vl"))
def test_it_trains_in_bfloat16(project, with_bfloat16, capsys, family, rank, tower):
    model = (f"model.path={save_vision_family(family, project / 'base')}", f"model.lora.rank={rank}", *tower)
    run = train(project / "run", *SEEING, *model, with_bfloat16, "eval.every=0")
    assert "computing in bfloat16" in capsys.readouterr().out
    # That model's own forward pass in bfloat16 is so far from its pass in float32.
    rounding = 0.14 if family == "gemma4_moe" else 0.05
    least = 0 if rank else 1e-5  # Under LoRA both sides have the same weights, and may round alike.
    assert all(least <= line["policy/gap"] < rounding and line["optim/grad_norm"] > 0 for line in run.metrics()[-2:])


def test_micro_batches_that_have_to_be_padded_keep_to_their_budget(project, monkeypatch, capsys):
    sizes, forward = [], ModelRunner.forward

    def noted(runner, sequences, *arguments, **named):
        if sequences[0].images:
            sizes.append(len(sequences) * max(len(each.tokens) for each in sequences))
        return forward(runner, sequences, *arguments, **named)

    monkeypatch.setattr(ModelRunner, "forward", noted)
    words = ("steps=1", "eval.every=0", "batch.prompts=2", "batch.max_tokens=120", "guard.check_engine=false")
    train(project / "run", *SEEING, f"model.path={save_vision_family('gemma3', project / 'base')}", *words)
    assert 60 < max(sizes) <= 120
    assert "without packing (for tasks with images" in " ".join(capsys.readouterr().out.split())


def test_the_update_is_the_plain_one_whatever_the_micro_batch(project):
    one_step = (*SEEING, TRAINED, "steps=1", "eval.every=0")
    moments = [
        load_file(train(project / str(number), *one_step, word).path / "checkpoints/step_000001" / SHARD)
        for number, word in enumerate(["fast_path.enabled=false", "batch.max_tokens=8192", "batch.max_tokens=1"])
    ]
    for found in moments[1:]:  # AdamW's first moment is a tenth of the first gradient.
        torch.testing.assert_close(found, moments[0], rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("history", ["append", pytest.param("template", marks=slow)])
def test_an_environments_prompt_keeps_the_images(project, monkeypatch, history):
    shown, encode = [], transformers.Idefics3ForConditionalGeneration.get_image_features
    monkeypatch.setattr(
        transformers.Idefics3ForConditionalGeneration,
        "get_image_features",
        lambda *arguments, **named: shown.append(1) or encode(*arguments, **named),
    )
    words = ("env=custom", f"env._target_={__name__}.Twice", f"episode.history={history}", "episode.max_turn_tokens=3")
    words += ("steps=1", "eval.every=0", "sampling.max_tokens=8", "guard.check_reward=0", "episode.patience=null")
    words += ("guard.check_engine=false", "fast_path.skip_zero_advantage=false")
    assert_on_policy(train(project / "run", *SEEING, *words))
    assert len(shown) == 2 * 4, "once by the engine and once by the policy, for each group"


@pytest.mark.parametrize("algo", ["dpo", pytest.param("sft", marks=slow)])
def test_given_responses_follow_their_images(project, algo):
    """The words are the same in both rows, so only the image can tell which response is wanted."""
    rows = [{"prompt": "?", "image": as_cell(picture(n)), "chosen": "12"[n], "rejected": "21"[n]} for n in range(2)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    words = ("data=file", "data.path=rows.jsonl", "data.validation_size=0", "data.test_size=0", "eval.every=0")
    words += ("model=tiny_vision", "batch.prompts=2", "checkpoint.every=0", "hardware=cpu", "tracking.enabled=false")
    assert command(*words, f"algo={algo}", "steps=30", "optim.lr=0.005", "run_dir=run") == 0
    assert results(RunFolder(project / "run"))[-1]["optim/loss"] < 0.2


def test_images_are_refused_to_a_model_that_reads_only_text(project, capsys):
    train(project / "run", *SEEING, "model=tiny", code=2)
    assert "has an image, which builtin:tiny cannot be shown" in " ".join(capsys.readouterr().err.split())


@slow
def test_a_teacher_has_to_read_the_same_image_tokens(project, capsys):
    teacher = save_vision_model("idefics3", project / "teacher")
    train(project / "run", *SEEING, "algo=on_policy_distill", f"algo.teacher.path={teacher}", code=2)
    assert "does not make the same tokens of an image" in " ".join(capsys.readouterr().err.split())


@slow
@pytest.mark.parametrize(
    "words",
    [
        (TRAINED, "algo=ppo", "algo/critic=own_model"),
        ("algo=on_policy_distill", f"algo.teacher.path={TINY_VISION}:1"),
        ("algo=nash_md", "batch.samples=2"),
        (TRAINED, "hardware=fsdp", "hardware.devices=2", "hardware.accelerator=cpu"),
        ("data=jigsaw",),
    ],
    ids=["critic", "teacher", "blended sampler", "sharded", "jigsaw"],
)
def test_other_models_and_ranks_see_the_images_and_resume(project, words):
    run = train(project / "run", *SEEING, *words)
    assert all(line["optim/grad_norm"] > 0 for line in run.metrics()[1:])
    assert_resumes(run)


@slow
@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("gemma3", ("algo=nash_md", "batch.samples=2")),
        ("qwen3_vl", (TRAINED, "hardware=fsdp", "hardware.devices=2", "hardware.accelerator=cpu")),
    ],
    ids=["blended sampler", "sharded"],
)
def test_blends_and_shards_also_serve_families_that_do_more_with_an_image(project, family, words):
    model = f"model.path={save_vision_family(family, project / 'base')}"
    run = train(project / "run", *SEEING, model, "eval.every=0", *words)
    assert [line["optim/grad_norm"] > 0 for line in run.metrics()[-2:]] == [True, True]


@slow
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("family", ["tiny", "qwen2_5_vl"])
def test_a_checkpoint_is_exported_and_evaluated_with_its_processor(project, family, rank):
    path = TINY_VISION if family == "tiny" else save_vision_model(family, project / "base")
    setting = "model.vision.processor={image_std:[0.3,0.3,0.3]}"
    run = train(project / "run", *SEEING, TRAINED, f"model.path={path}", f"model.lora.rank={rank}", setting)
    assert_on_policy(run)
    assert_resumes(run)
    assert command("export", run.path, "merged", "--merge") == 0
    assert json.loads(Path("merged/preprocessor_config.json").read_text())["image_std"] == [0.3] * 3
    torch.testing.assert_close(weights("merged"), weights(run.model_dir))
    words = ("data=counting", "data.problems=40", "model=tiny_vision", "tracking.enabled=false", "hardware=cpu")
    assert command("eval", *words, "model.path=merged", "run_dir=scored") == 0


@pytest.mark.vllm
@pytest.mark.parametrize(
    "words",
    [(TRAINED,), *(pytest.param(("model.lora.rank=2", *more), marks=slow) for more in ((), (TRAINED,)))],
    ids=["full", "adapter", "merged adapter"],
)
def test_vllm_samples_from_the_policy_with_its_tiles(project, words):
    """Every step shows the same images, so that vectors kept from older weights would be noticed."""
    rows = [
        {"prompt": "<image> or <image>?", "images": [as_cell(picture(n + k, (64, 30))) for k in (0, 1)], "answer": "1"}
        for n in range(4)
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = ("data=file", "data.path=rows.jsonl", "data.validation_size=0", "data.test_size=0", "eval.every=0")
    model = ("model=tiny_vision", f"model.path={save_vision_model('idefics3', project / 'base')}")
    run = train(
        project / "run", *data, *model, *words, "engine=vllm", "steps=3", "sampling.max_tokens=8", "optim.lr=0.01"
    )
    assert max(line["policy/gap"] for line in run.metrics() if "policy/gap" in line) < 1e-4
