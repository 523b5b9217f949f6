"""`baton.train` and its kin, with live objects."""

import asyncio
import copy
import datetime
import functools
import gc
import importlib
import os
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
import transformers
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger
from PIL import Image
from safetensors.torch import load_file

import baton
from components.models.policy import Policy
from components.models.tiny import tiny_model, tiny_tokenizer
from components.utils.processes import child_environment
from orchestrator.library.loaded_model import LoadedModel
from orchestrator.library.rows import Rows
from orchestrator.runs.folder import RunFolder, Status
from tests.runs import assert_same_run, command, results

ROOT = Path(__file__).parents[3]
SMALL = (
    *("tracking.enabled=false", "hardware.precision=float32", "verifier=exact", "steps=2", "batch.prompts=4"),
    *("batch.samples=4", "sampling.max_tokens=3", "eval.problems=4"),
)
ROWS = [{"prompt": f"last digit of {n}", "answer": str(n % 10), "n": n} for n in range(100, 160)]


def length(response):
    return len(response)


def train(*overrides, **keywords):
    return baton.train(*SMALL, *overrides, **{"model": "tiny", "data": ROWS, "reward": length} | keywords)


def process_state():
    return {
        "handlers": [signal.getsignal(number) for number in signal.valid_signals()],
        "children": {child.pid for child in psutil.Process().children(recursive=True)},
        "hooks": (sys.excepthook, sys.gettrace(), list(sys.path), Path.cwd(), dict(os.environ)),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.distributed.is_initialized()),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "transformers": (transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()),
    }


def live_policies():
    return sum(type(each) is Policy for each in gc.get_objects())


def assert_threads_end(before):
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive(), thread.name


class Steps(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_end(self, trainer, module, outputs, *arguments):
        self.seen.append(outputs["step"])


@pytest.mark.integration
def test_live_objects_train_resume_by_content_and_leave_the_process_as_it_was(project, capsys):
    model, tokenizer, seen, steps, api_key = tiny_model(0), tiny_tokenizer(), [], Steps(), "sk-Planted0123456789abcdef"
    weights, config = copy.deepcopy(model.state_dict()), model.config.to_dict()

    def with_bonus(bonus):
        async def noisy(response, n):
            seen.append(n)
            await asyncio.to_thread(len, api_key)
            return len(response) + bonus

        return [noisy, lambda completions, **columns: [random.random() for _ in completions]]

    own = {"model": model, "tokenizer": tokenizer, "reward": with_bonus(1)}
    words = ("data.validation_size=8", "reward.weights.lambda=0.5", "hardware.threads=2")
    with torch.no_grad():
        before, threads, policies = process_state(), set(threading.enumerate()), live_policies()
        run = train(*words, **own, callbacks=steps, logger=CSVLogger("csv"), run_dir="first")
        assert process_state() == before
    assert_threads_end(threads)
    assert live_policies() <= policies
    assert (run.status, type(run.status), run.reason, run.path) == ("finished", str, "", project / "first")
    assert [line["step"] for line in run.metrics] == [0, 1, 2] and steps.seen == [1, 2] and len(run.rollouts()) == 32
    assert run.metrics[1]["optim/grad_norm"] > 0 and set(seen) <= set(range(100, 160)) and seen
    assert run.config["reward"]["weights"] == {"lambda": 0.5} and len(run.evaluation()) == 4
    assert re.fullmatch(r"Run\('first', status='finished', step=2/2, pass_at_1=\S+, reward=\S+\)", repr(run))
    assert list(pd.read_csv(next(project.glob("csv/**/metrics.csv")))["step"]) == [0, 1, 2]
    assert baton.load_run("first") == run and (run.model_dir / "model.safetensors").exists()
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert model.config.to_dict() == config and model.training
    assert not any(api_key.encode() in file.read_bytes() for file in run.path.rglob("*") if file.is_file())

    async def in_a_running_loop():
        return train(*words, "steps=1", **own, run_dir="second")

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, in_a_running_loop()).result()
    tokenizer(["a", "bb"], padding=True)
    moved = train(*words, **own, run_dir=Path("second").rename("moved"))
    assert results(RunFolder(moved.path))[2] == results(RunFolder(run.path))[2]
    trained = [load_file(each.model_dir / "model.safetensors") for each in (run, moved)]
    torch.testing.assert_close(*trained, rtol=0, atol=0)

    inputs = sorted(run.path.glob("inputs/*"))
    for change, refusal in [
        ({"data": ROWS[1:]}, "The data has changed"),
        ({"model": tiny_model(1)}, "model.path"),
        ({"reward": with_bonus(2)}, r"reward.parts.noisy \(a Python object\).*new_code=True"),
    ]:
        with pytest.raises(baton.BatonError, match=refusal):
            train(*words, "steps=3", **own | change, run_dir="first")
    assert sorted(run.path.glob("inputs/*")) == inputs and len(inputs) == 2 and run.status == "finished"
    assert command("resume", "first", "steps=3") == 2
    assert "call baton.train" in capsys.readouterr().err
    assert train(*words, "steps=3", **own | {"reward": with_bonus(2)}, run_dir=run, new_code=True) == run
    assert RunFolder(run.path).record()["code_changes"] == [
        {"step": 2, "files": ["reward.parts.noisy (a Python object)"]}
    ]

    held_out = baton.evaluate(*SMALL, "eval.problems=null", model=run, data=ROWS, reward=length)
    everything = baton.evaluate(
        *SMALL, "eval.problems=null", model=model, tokenizer=tokenizer, data=ROWS, reward=length
    )
    assert (len(held_out.evaluation()), len(everything.evaluation())) == (6, 60)
    assert held_out.scores["reward"] == held_out.metrics[0]["eval/reward"] > 0 and held_out.model_dir is None


def test_the_command_line_resumes_a_run_of_stored_rows_and_a_peft_model(project):
    from peft import LoraConfig, get_peft_model

    lora = LoraConfig(r=2, lora_alpha=6, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model, tokens = get_peft_model(tiny_model(0), lora), torch.tensor([[1, 2, 3]])
    expected = model(tokens).logits
    splits = datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS[5:]), dev=datasets.Dataset.from_list(ROWS[:3]))
    run = train("steps=1", model=model, tokenizer=tiny_tokenizer(), data=splits, reward="random")
    assert run.config["model"]["lora"] == {
        "rank": 2,
        "alpha": 6,
        "targets": ["q_proj", "v_proj"],
        "rslora": False,
        "dora": False,
        "modules_to_save": [],
    }
    assert run.path.parent == project / "outputs" and len(run.evaluation()) == 3
    stored = transformers.AutoModelForCausalLM.from_pretrained(run.config["model"]["path"])
    torch.testing.assert_close(stored(tokens).logits, expected)
    assert torch.equal(model(tokens).logits, expected)
    assert command("resume", run.path, "steps=2") == 0 and run.metrics[-1]["step"] == 2
    assert command("export", run.path, "exported", "--merge") == 0


def test_a_loaded_model_with_a_tied_head_is_stored_with_an_adapter_on_that_head(tied_model, tmp_path):
    from peft import LoraConfig, get_peft_model

    load, tokens = transformers.AutoModelForCausalLM.from_pretrained, torch.tensor([[1, 2, 3]])
    model = get_peft_model(load(tied_model), LoraConfig(r=2, target_modules=["lm_head"], init_lora_weights=False))
    LoadedModel(model, tiny_tokenizer()).write(tmp_path)
    torch.testing.assert_close(load(tmp_path)(tokens).logits, model(tokens).logits, atol=1e-4, rtol=1e-4)


def test_compare_ranks_runs_only_if_their_rewards_have_the_same_content(project):
    def scaled(scale):
        return lambda response: scale * len(response)

    words = ("steps=1", "eval.every=1")
    first = train(*words, reward=scaled(1))
    same = train(*words, "algo=rloo", reward=scaled(1))
    other = train(*words, "algo=rloo", reward=scaled(2))
    accepted, refused = (baton.compare(first, each, update_mlflow=False) for each in (same, other))
    assert sorted(variant.label for variant in accepted.variants) == ["algo=grpo", "algo=rloo"]
    assert "different versions of your code" in repr(refused) and "different versions" not in repr(accepted)


def test_a_target_in_the_script_itself_works_in_one_process_and_an_edit_of_it_is_noticed(project, monkeypatch):
    words = ("reward._target_=__main__.mine", "eval.every=0")
    monkeypatch.setattr(sys.modules["__main__"], "mine", length, raising=False)
    with pytest.raises(baton.ConfigError, match=r"The other ranks cannot import __main__\.mine"):
        train(*words, "hardware=ddp", reward=None)
    run = train(*words, "steps=1", reward=None)
    monkeypatch.setattr(sys.modules["__main__"], "mine", lambda response: -len(response))
    with pytest.raises(baton.RunError, match=r"Your code has changed .* __main__\.mine"):
        train(*words, reward=None, run_dir=run)


def test_a_slurm_job_is_given_files_and_names_that_a_process_without_the_objects_can_run(project, monkeypatch):
    Path("sent_reward.py").write_text("def length(response):\n    return len(response)\n")
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr("orchestrator.cluster.jobs.require_slurm", lambda: None)
    monkeypatch.setattr("orchestrator.launch.execute", lambda workload: 0)  # As if it were still in the queue.
    own = {
        "model": tiny_model(0),
        "tokenizer": tiny_tokenizer(),
        "reward": importlib.import_module("sent_reward").length,
    }
    run = train("steps=1", "hardware=slurm", **own)
    assert run.status == "queued" and run.config["reward"] == {"_target_": "sent_reward.length"}
    assert command("resume", run.path, "hardware=cpu") == 0
    assert train(**own, run_dir=run).metrics[-1]["step"] == 2


class Digits(baton.DataSource):
    def load(self):
        tasks = [baton.Task(str(n), f"say {n}", str(n % 10)) for n in range(20)]
        return baton.Splits(tasks[4:], tasks[:4], [])


class Guess(baton.Env):
    shared = ("actions",)

    def __init__(self):
        self.actions, self.is_started = [], False

    def start(self, text):
        self.is_started = True

    def shut_down(self):
        self.is_started = False

    def reset(self, task, seed):
        assert self.is_started

    def step(self, action):
        self.actions.append(action)
        return baton.Step(reward=len(action), done=True)


def test_an_environment_a_data_source_and_a_reward_with_workers_serve_a_second_run(project):
    own = {"env": Guess(), "data": Digits(), "reward": baton.rewards.MathReward()}
    first, second = train("steps=1", **own), train("steps=1", **own)
    assert_same_run(RunFolder(second.path), RunFolder(first.path))
    assert own["env"].actions and first.metrics[1]["reward/mean"] > 0 and not first.metrics[1].get("score/unscored")
    assert train("steps=2", **own, run_dir=first).metrics[-1]["step"] == 2


@pytest.mark.parametrize("raised", [KeyError("mine"), SystemExit(0)], ids=["an exception", "an exit"])
def test_what_a_reward_raises_is_the_cause_of_a_baton_error_that_keeps_no_model(project, raised):
    def broken(response):
        raise raised

    policies = live_policies()
    with pytest.raises(baton.BatonError) as caught:
        train(reward=broken, run_dir="run")
    assert caught.value.__cause__ is raised and baton.load_run("run").status == "failed"
    assert live_policies() <= policies


def test_ctrl_c_in_a_script_saves_and_raises_and_cancel_returns_the_run(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)

    class Stopping(Callback):
        def on_train_batch_start(self, trainer, module, step, *arguments):
            if step == 2:
                signal.raise_signal(signal.SIGINT)

    class Cancelling(Callback):
        def on_train_batch_start(self, *arguments):
            RunFolder(project / "run").request_stop(Status.CANCELLED, "cancelled by the user")

    with pytest.raises(KeyboardInterrupt):
        train(callbacks=[Stopping()], run_dir="run")
    run = baton.load_run("run")
    assert (run.status, run.reason, run.model_dir) == ("stopped", "interrupted by Ctrl-C", None)
    assert (run.path / "checkpoints/step_000001").is_dir()
    assert train("steps=10000", callbacks=[Cancelling()], run_dir="run").status == "cancelled"


@pytest.mark.parametrize(
    ("overrides", "keywords", "message"),
    [
        (["data=toy"], {}, 'data is given twice: as data= and as "data=toy"'),
        (["reward=math"], {}, "reward is given twice"),
        (["model.path=a/b"], {}, "model is given twice"),
        (["run_dir=a"], {"run_dir": "b"}, "run_dir is given twice"),
        (["stepz=3"], {}, "Did you mean steps"),
        ([["steps=3"]], {}, "Unpack it"),
        (["--help"], {}, "unrecognized arguments"),
        (["seed=0,1"], {}, "Call baton.sweep"),
        (["reward.scale=2"], {}, "There is no key reward.scale"),
        (["env.size=2"], {"env": Guess()}, "Set it on that object"),
        (["hardware=slurm"], {"reward": lambda response: 1}, "cannot go to a SLURM job. Define it as a function"),
        (["hardware=ddp", "algo.loss._target_=baton_mine.Mine"], {}, "The other ranks cannot import baton_mine.Mine"),
        ([], {"model": "tinny"}, "Did you mean tiny"),
        ([], {"model": tiny_model(0)}, "needs its tokenizer"),
        ([], {"model": type("Mine", (transformers.LlamaForCausalLM,), {})(tiny_model(0).config)}, "own class Mine"),
        ([], {"model": torch.nn.Linear(1, 1)}, "model cannot be a Linear"),
        ([], {"tokenizer": tiny_tokenizer()}, "tokenizer= goes with a loaded model"),
        ([], {"data": []}, "has no rows"),
        ([], {"data": ["text"]}, "row 1 is a str"),
        ([], {"data": ROWS[0]}, "looks like one row"),
        ([], {"data": {"a": ROWS, "b": ROWS}}, "data has the splits a, b"),
        ([], {"data": [{"prompt": object()}]}, "cannot be stored"),
        ([], {"reward": 3}, "not a value of the type int"),
        ([], {"env": Guess}, "not the class Guess itself"),
        ([], {"callbacks": [length]}, "of the type function"),
    ],
)
def test_a_bad_call_is_refused_and_leaves_no_folder(project, monkeypatch, overrides, keywords, message):
    module = type(sys)("baton_mine")
    module.Mine = baton.losses.PpoClip
    monkeypatch.setitem(sys.modules, "baton_mine", module)
    with pytest.raises(baton.BatonError, match=re.escape(message)):
        train(*overrides, **keywords)
    assert not list(project.glob("outputs/*")) and {path.name for path in project.iterdir()} <= {"outputs"}


def _as_read(data, folder):
    rows = Rows(data)
    rows.write(folder)
    settings = {key.removeprefix("data."): value for key, value in rows.settings(folder).items()}
    return baton.data.File(**settings, validation_size=0, test_size=0).load().train


@pytest.mark.parametrize("form", [list, pd.DataFrame, datasets.Dataset.from_list], ids=["list", "frame", "dataset"])
def test_rows_keep_their_types_and_images(form, tmp_path):
    image, day = Image.new("RGB", (8, 8), "red"), datetime.date(2020, 1, 2)
    row = {"prompt": "${x}", "answer": "007", "image": image, "day": day, "tests": {"in": [1, 2]}, "n": 3}
    (task,) = _as_read(form([row]), tmp_path)
    typed = task.row.typed()
    assert typed.pop("image").getpixel((0, 0)) == (255, 0, 0) and len(task.images) == 1
    assert typed | {"image": image} == row and (task.prompt, task.answer) == ("${x}", "007")


def test_rows_may_differ_in_their_columns_and_types_and_name_images_by_relative_paths(project):
    Image.new("RGB", (8, 8)).save("a.png")
    (project / "stored").mkdir()
    rows = [{"prompt": "a", "answer": 1}, {"prompt": "b", "answer": "x", "image": "a.png"}]
    tasks = sorted(_as_read(rows, project / "stored"), key=lambda task: task.prompt)
    assert [(task.answer, len(task.images)) for task in tasks] == [("1", 0), ("x", 1)]


def test_the_guides_examples_run(project, monkeypatch):
    for name in ("train", "evaluate"):
        monkeypatch.setattr(baton, name, functools.partial(getattr(baton, name), *SMALL[:3]), raising=False)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["second"].status == "finished" and len(names["result"].evaluation()) == 20
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(block.replace('"steps=20"', '"steps=1", "sampling.max_tokens=3"'), names)
    assert names["run"].metrics[-1]["step"] == 1


_SCRIPT = """
import os, signal, sys
import baton
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger

class Terminating(Callback):
    def on_train_batch_start(self, trainer, module, step, *arguments):
        if step == 2 and "terminate" in sys.argv:
            os.kill(os.getpid(), signal.SIGTERM)

seen = []
def reward(response):
    seen.append(response)
    return len(response) * (response[:1] in {{"1", "2", "3"}})

try:
    baton.train("stepz=1")
except baton.BatonError:
    pass
log = CSVLogger("csv")
words = [word for word in sys.argv[1:] if "=" in word]
run = baton.train(*{small}, *words, model="tiny", data={rows}, reward=reward, callbacks=Terminating(), logger=log)
# In one piece, since torchrun's ranks write unbuffered to one pipe.
print(f"rank {{os.environ.get('RANK', 0)}} got {{run.status}} {{bool(run.model_dir)}} {{bool(seen)}}")
"""


def _script(*words, launcher=()):
    Path("script.py").write_text(_SCRIPT.format(small=SMALL, rows=ROWS))
    words = [sys.executable, *launcher, "script.py", *words]
    return subprocess.run(words, env=child_environment(), capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.slow
def test_sigterm_ends_a_script_on_two_ranks_after_saving_and_a_new_process_resumes_it(project):
    ended = _script("hardware=ddp", "run_dir=run", "terminate")
    assert ended.returncode == -signal.SIGTERM and "got" not in ended.stdout, ended.stderr
    assert baton.load_run("run").status == "stopped" and Path("run/checkpoints/step_000001").is_dir()
    resumed = _script("run_dir=run")
    assert "Resuming after step 1" in resumed.stdout and "got finished True True" in resumed.stdout, resumed.stderr


@pytest.mark.slow
def test_a_run_in_a_used_process_equals_that_in_a_new_one(project):
    assert _script("run_dir=fresh").returncode == 0
    train("seed=1")
    used = train(reward=lambda response: len(response) * (response[:1] in {"1", "2", "3"}))
    assert_same_run(RunFolder(used.path), RunFolder(project / "fresh"))


@pytest.mark.slow
def test_under_torchrun_each_rank_gets_the_run(project):
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--local-addr=127.0.0.1")
    ended = _script(launcher=(*launcher, "--rdzv-endpoint=127.0.0.1:0"))
    assert "rank 0 got finished True True" in ended.stdout, ended.stderr
    assert "rank 1 got finished True False" in ended.stdout and ended.returncode == 0


@pytest.mark.slow
def test_a_sweep_gets_rows_a_model_and_an_importable_function(project, monkeypatch):
    Path("swept_reward.py").write_text("def scaled(response, scale):\n    return scale * len(response)\n")
    monkeypatch.syspath_prepend(project)
    from swept_reward import scaled

    words = (*SMALL, "steps=1", "algo=grpo,rloo", "hardware.parallel=1")
    own = {"model": tiny_model(0), "tokenizer": tiny_tokenizer(), "data": ROWS, "run_dir": "grid"}
    own["reward"] = functools.partial(scaled, scale=2)
    with pytest.raises(baton.ConfigError, match="cannot go to the runs of a sweep"):
        baton.sweep(*words, **own | {"reward": lambda response: 1})
    grid = baton.sweep(*words, **own)
    assert [grid.status, *(run.status for run in grid.runs)] == ["finished"] * 3
    assert grid.runs[0].config["reward"] == {"_target_": "swept_reward.scaled", "scale": 2}
    assert baton.sweep(*words, **own).status == "finished"
    with pytest.raises(baton.BatonError, match="data"):
        baton.sweep(*words, **own | {"data": ROWS[1:]})
    assert len(list(Path("grid/inputs").iterdir())) == 2
