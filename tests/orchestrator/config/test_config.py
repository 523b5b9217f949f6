import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from components.engines.vllm.spec import why_unusable
from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from tests.algorithms import SCORER_LOSSES
from tests.runs import command

NEEDS = {
    "data=file": [f"data.path={Path(__file__).with_name('tasks.jsonl')}"],
    **{
        choice: ["algo.teacher.path=owner/name"]
        for choice in [
            "algo=kdrl",
            "algo=rto",
            "algo=on_policy_distill",
            "algo/regularisers=kdrl",
            "algo/loss=distillation",
            "shaper=dpo_tokens",
        ]
    },
    **{f"algo/loss={name}": [f"algo={name}"] for name in SCORER_LOSSES},
    "rollout=scored_pairs": ["algo=odin"],
    "reward=none": ["algo=sft"],
    "reward=env": ["env=meta_bandit"],
    "env=custom": ["env._target_=components.envs.bandit.MetaBandit"],
    "env=agent": ["env.agent=tests.agents.twice"],
    "env=openenv": ["env.url=http://localhost:8000"],
    "env=verifiers": ["env.taskset=any", "env.runtime=docker"],
    "env=gymnasium": ["env.id=FrozenLake-v1"],
    **dict.fromkeys(("env/tools=calculator", "env/tools=python"), ("env=tools",)),
    "env/tools=mcp": ["env=tools", "env.tools.mcp.command=server"],
    "env/tools=search": ["env=tools", f"env.tools.search.path={Path(__file__).with_name('tasks.jsonl')}"],
    "env=tools": ["env/tools=[calculator]"],
    **dict.fromkeys(("decoder=args", "decoder=best_of_n"), ("decoder.reward=exact",)),
    "decoder=rast": ["decoder.trained_path=owner/name", "decoder.base_path=owner/name"],
    "algo/reference=soup": ["algo.reference.path=owner/name"],
    "model=custom": ["model.path=owner/name"],
    "data=hub": ["data.name=owner/name"],
    "reward=custom": ["reward._target_=tests.own_components.constant"],
    "reward=mixture_of_judges": ["reward.base.model.path=owner/name"],
    "shaper=prm_clip_delta": ["reward.model.path=owner/name"],
    **{
        f"reward={name}": ["reward.model.path=owner/name"]
        for name in ("reward_model", "process_reward", "preference_model")
    },
    **{
        f"reward={name}": ["reward.judge.model=owner/name"]
        for name in ("judge", "rubric", "tournament_rank", "next_segment")
    },
    **{
        f"curriculum={name}": [f"curriculum.history_path={Path(__file__).with_name('tasks.jsonl')}"]
        for name in ("learning_impact", "historical_variance")
    },
}
CHOICES = [f"{group}={name}" for group, names in catalogue.groups().items() for name in names if group != "site"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("algo=gpro", "There is no algo=gpro. Did you mean grpo?"),
        ("algos=grpo", "There is no key algos. Did you mean algo?"),
        ("algo/los=ppo_clip", "Did you mean algo/loss?"),
        ("algo.advantage=rloo", "Choose from it with algo/advantage=NAME"),
        ("batch.prompt=4", "There is no key batch.prompt. Did you mean batch.prompts?"),
        ("+batch.prompt=4", "There is no key batch.prompt. Did you mean batch.prompts?"),
        ("lr=1e-5", "Did you mean optim.lr?"),
        ("optimizer.lr=1e-5", "Did you mean optim.lr?"),
        ("algo.loss.eps_hi=0.3", "Did you mean algo.loss.eps_high?"),
        ("model=Qwen/Qwen3-8B", "write model.path=Qwen/Qwen3-8B"),
        ("data=mine.csv", "write data=file data.path=mine.csv"),
        ("data=file", "add data.path=FILE"),
        ("model.lora=true", "model.lora is a section"),
        ("model.path=./nowhere", "is not a folder"),
        ("model=null", "There is no model=null"),
        ("sampling.temperature=1e-50", "set eval.temperature=0"),
        ("env/tools=[python]", "Add env=tools"),
        ("num_generations=8", "of TRL or verl. Baton's nearest is batch.samples"),
        ("data.max_prompt_length=8", "Baton's nearest is model.max_prompt_tokens"),
        ("trainer.nnodes=2", "docs/moving.md"),
        ("steps=0", "steps is 0, but it should be greater than or equal to 1"),
        ("steps=1.5", "should be a valid integer"),
        ("steps=true", "should be a number"),
        ("steps=ten", "should be a valid integer"),
        ("optim.lr=nan", "should be a finite number"),
        ("algo.beta=-1", "greater than or equal to 0"),
        ("optim.schedule=cosin", "Did you mean cosine?"),
        ("batch.samples=1", "Set batch.samples to 2 or more"),
        ("batch.updates=65", "only 64 episodes"),
        ("sampling.temperature=0", "set eval.temperature=0"),
        ("sampling.top_k=1", "nothing can be learned"),
        ("data.limit=0", "should be a number of tasks"),
        ("model.prompt_format=Question", "needs {prompt} once"),
        ("eval.sets.accuracy=toy", "needs another name"),
        ("env=agent", "either a function"),
        ("env=agent env.agent=tests.own_components.constant", "agent(task, base_url, api_key)"),
        ("env=agent env.agent=tests.agents.random_agent rollout=partial_rollout", "cannot be paused"),
        ("env=verifiers env.taskset=x", "env.runtime=docker"),
        ("eval.temperature=0 eval.samples=4", "Set eval.samples=1"),
        ("steps = 3", "Write key=value"),
        ("reward=custom", "reward._target_ is not set"),
        ("reward._target_=nowhere.score", "No module named 'nowhere'"),
        ("reward._target_=tests.own_components.constnt", "Did you mean constant?"),
        ("algo.loss._target_=tests.own_components.Drifting", "has to be a subclass of Loss"),
        ("tracking.uri=https://me:hunter2@localhost", "holds a password"),
        ("model.system_prompt=${oc.env:MY_API_KEY}", "would copy the secret MY_API_KEY"),
        ("steps=${nothing}", "nothing"),
        ("hardware=slurm hardware.server_nodes=1", "Set engine=vllm_server"),
        ("hardware=slurm hardware.server_nodes=1 hardware.image=a.sif", "set engine.urls"),
        ("stauts", "Did you mean status?"),
        ("algo=sdft rollout=absolute_zero", "no solution for this loss to read"),
        ("--nonsense", "unrecognized arguments"),
        ("--learning_rate=1e-5", "Baton's nearest is optim.lr"),
    ],
)
def test_a_mistake_gets_its_cause_and_fix_and_leaves_nothing(project, capsys, monkeypatch, typed, message):
    monkeypatch.setenv("MY_API_KEY", "hunter2")
    assert command(*typed.split()) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert "hunter2" not in error
    assert list(project.iterdir()) == []


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(ConfigError) as error:
        check(compose(["steps=-1", "batch.sample=2", "optim.lr=fast"]).config)
    assert len(str(error.value).splitlines()) == 3


@pytest.mark.parametrize("every", [9, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.integration
def test_checking_any_choice_imports_nothing_heavy(every):
    """Every class that a choice names is imported, also where only a sample goes through the command line.

    Callbacks and loggers are Lightning's own classes, whose arguments cannot be checked without it.
    """
    written = "".join(file.read_text() for file in catalogue.shipped("conf").rglob("*.yaml"))
    modules = set(re.findall(r"_target_: ((?:components|orchestrator)\S*)\.", written))
    own = [choice for choice in CHOICES if not choice.startswith(("callbacks=", "logger="))]
    chosen = sorted({*own[::every], "engine=vllm", "engine=vllm_server"})
    uninstalled = ["engine=vllm", "engine=vllm_server"] if why_unusable() else []
    program = f"""
import sys, baton, {", ".join(modules)}
for words in {[["--cfg", "job", choice, *NEEDS.get(choice, [])] for choice in chosen]!r} + [["--help"], ["list"]]:
    try:
        baton.main(words)
    except SystemExit as ended:
        assert ended.code == (2 if words[-1] in {uninstalled!r} else 0), words
try:
    baton.main(["batch.samples=1"])
except SystemExit as ended:
    assert ended.code == 2
heavy = "torch transformers lightning mlflow sympy datasets optuna submitit vllm PIL mcp bm25s gymnasium".split()
heavy = set(heavy) & set(sys.modules)
assert not heavy, heavy
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert ended.stderr.count("pip install 'vllm") == len(uninstalled)


def test_list_describes_every_choice(capsys):
    assert command("list") == 0
    described = {line.split()[0] for line in capsys.readouterr().out.splitlines() if len(line.split()) > 1}
    assert described >= set(CHOICES)


def test_hydras_own_flags_work(capsys):
    assert command("--cfg", "job", "--package", "algo.loss", "algo.loss.eps_high=0.28") == 0
    assert yaml.safe_load(capsys.readouterr().out)["eps_high"] == 0.28
    # In a process of its own, because Hydra sets up logging for it.
    program = [sys.executable, "-c", "import baton; baton.main(['--info', 'defaults-tree'])"]
    assert "algo/advantage: grpo" in subprocess.run(program, capture_output=True, text=True, check=True).stdout


def test_the_command_line_wins_over_a_presets_suggestion():
    assert compose(["data=toy"]).config["sampling"]["max_tokens"] == 4
    assert compose(["sampling.max_tokens=9", "data=toy"]).config["sampling"]["max_tokens"] == 9


def test_any_slot_can_be_swapped():
    composed = compose(["algo=dr_grpo", "algo/advantage=rloo"])
    algorithm = check(composed.config).algo
    assert [type(slot).__name__ for slot in (algorithm.advantage, algorithm.aggregation)] == ["Rloo", "TokenSumConst"]
    assert composed.choices["algo/advantage"] == "rloo"


def test_a_users_config_dir_adds_choices(tmp_path):
    (tmp_path / "algo").mkdir()
    (tmp_path / "algo" / "mine.yaml").write_text("defaults: [grpo, _self_]\nbeta: 0.5\n")
    assert check(compose(["algo=mine"], [tmp_path]).config).algo.beta == 0.5


def test_a_new_target_does_not_inherit_the_presets_keys():
    config = compose(["reward._target_=tests.own_components.constant"]).config
    assert config["reward"] == {"_target_": "tests.own_components.constant"}


@pytest.mark.parametrize("text", ["Be brief, please.", "Use \\boxed{} (always)", "it's $(date) `id`", "Größe: 5 €"])
def test_text_needs_no_quotes_of_hydras(text):
    assert compose([f"model.system_prompt={text}"]).config["model"]["system_prompt"] == text


@pytest.mark.parametrize("text", ["${seed}", "\\${seed} ${oc.env:HOME}", "${", "a \\ b"])
def test_a_stored_config_is_data(tmp_path, text):
    config = compose(["reward=random", "algo=rloo", "data=toy"]).config
    config["model"]["system_prompt"] = text
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert compose([], config_file=tmp_path / "config.yaml").config == config
    changed = compose(["steps=7", "hardware=ddp"], config_file=tmp_path / "config.yaml").config
    assert changed == config | {"steps": 7, "hardware": compose(["hardware=ddp"]).config["hardware"]}


def test_a_target_hidden_by_our_package_says_so(project):
    (project / "components").mkdir()
    (project / "components" / "mine.py").write_text("def score(response): return 1")
    with pytest.raises(ConfigError, match="Your own components is hidden by Baton's"):
        compose(["reward._target_=components.mine.score"])


def test_components_never_import_the_running_side():
    banned = "orchestrator|baton|hydra|omegaconf|lightning|mlflow|optuna|submitit"
    files = list((catalogue.shipped("conf").parent / "components").rglob("*.py"))
    assert len(files) > 20
    assert [
        file for file in files if re.search(rf"^\s*(from|import) ({banned})\b", file.read_text(), re.MULTILINE)
    ] == []


def test_a_bare_model_path_does_not_get_the_default_models_tuning():
    assert compose(["model.path=owner/large"]).config["optim"]["lr"] == 1e-6
    assert compose(["model=tiny", "model.path=owner/large"]).config["optim"]["lr"] == 6e-3
