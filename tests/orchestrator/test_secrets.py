"""A secret that is typed into any setting is refused, and one that is named by its variable reaches no file."""

import json
from pathlib import Path

import pytest
import yaml

from components.errors import ConfigError
from orchestrator.config.build import build
from orchestrator.config.compose import compose
from orchestrator.runs.secrets import REDACTED, secrets_in
from orchestrator.sweeps.spec.request import _copy_without_secrets
from tests.runs import QUICK, command, train

SECRET = "planted7f3a9c1e5b2d4086"
TYPED = [
    f"reward.api_key={SECRET}",
    f"+reward.client.openaiApiKey={SECRET}",
    f"reward.token={SECRET}",
    f"reward.grader_key={SECRET}",
    f"reward.anything=sk-{SECRET}",
    f"reward.keys=[{SECRET}]",
    f"reward.client={{password:{SECRET}}}",
    f"reward.headers.Authorization='Bearer {SECRET}'",
    f"reward.headers.X-Api-Key={SECRET}",
    f"reward.dsn=postgresql://me:{SECRET}@localhost/db",
    f"reward.judge.options.api_key={SECRET}",
    f"reward.judge.url='http://localhost/v1?key={SECRET}'",
    f"reward.judge.api_key_env=sk-{SECRET}",
    f"env.tools.mcp.command='server --token {SECRET}'",
    f"env.tools.mcp.command=[server,--api-key,{SECRET}]",
    f"engine.options.hf_token={SECRET}",
    f"model.system_prompt='Use hf_{SECRET} to log in'",
    f"data.name=https://{SECRET}@localhost/set",
    f"tracking.uri=http://me:{SECRET}@localhost",
    f"hardware.setup=['export HF_TOKEN={SECRET}']",
    f"hardware.setup=['module load cuda','WANDB_API_KEY=\"{SECRET}\"; export WANDB_API_KEY']",
    f"hardware.setup=['hf auth login --token {SECRET}']",
    f"hardware.setup=['wandb login {SECRET}']",
    f"hardware.setup=['curl -u me:{SECRET} localhost']",
    f"hardware.sbatch.export='ALL,MY_SERVICE_TOKEN={SECRET}'",
    f"hardware.image_options=[--env,AWS_SECRET_ACCESS_KEY={SECRET}]",
    f"run_dir=sk-{SECRET}",
    f"hardware.setup=['export PGPASSWORD={SECRET}']",
    f"reward.api_key=/{SECRET}/x",
    f"reward.password='${SECRET}'",
    f"reward.header='X-API-Key: {SECRET}'",
]
HARMLESS = {
    "model": {"eos_token": "</s>", "think_token": "<think>", "system_prompt": "Use the PRIMARY KEY=id. Token: 5"},
    "reward": {"sort_key": "difficulty", "max_tokens": 512, "token": "yes", "secret": 42, "api_key": "env:MY_KEY"},
    "judge": {"api_key_env": "OPENAI_API_KEY", "url": "http://localhost:8000/v1?api-version=2024-10-21"},
    "data": {"path": "/data/task-specific-evaluation-set.csv", "answer_column": "password", "revision": "a1" * 20},
    "own": {"answer_key": "data/answers_2024.json", "cache_key": "gsm8k-qwen3-0.6b-run1", "api_key": "None"},
    "paths": ["/p/max_tokens=256_lr=1e-06_seed=0/model", "export GOOGLE_APPLICATION_CREDENTIALS=keys/gcp-2024.json"],
    "sbatch": {"wckey": "project-2024-llm-rl", "use_auth_token": "True", "comment": "login(password=...)"},
    "setup": ["export HF_TOKEN=$(cat ~/.token)", "export API_KEY=$OTHER", "git clone ssh://git@host/sk-learn"],
}


def files_with(secret, folder):
    return [file for file in folder.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


@pytest.mark.parametrize("word", TYPED, ids=lambda word: word.replace(SECRET, "X"))
def test_a_typed_secret_is_refused_without_being_repeated(project, capsys, word):
    assert command(*QUICK, word) == 2
    error = capsys.readouterr().err
    assert "would be stored with the run" in error and SECRET not in error and not list(project.iterdir())


def test_settings_that_only_look_like_secrets_are_none():
    assert list(secrets_in(HARMLESS)) == []


def test_a_variable_that_the_shell_has_expanded_is_refused(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "correct-horse-battery")
    with pytest.raises(ConfigError, match=r"reward\.login holds .* reward\.login=env:NAME"):
        compose(["reward.login=correct-horse-battery"])
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    assert compose(["model.system_prompt=Write SQL for postgres"]).config


def planted_files(folder):
    """By the words that use it, each kind of file that holds settings, with a secret in it."""
    tuning = {"trials": 1, "space": {"optim.lr": [0.1, 0.2]}}
    contents = {
        "own.yaml": {"reward": {"api_key": SECRET}},
        "groups/reward/keyed.yaml": {"_target_": "builtins.len", "password": SECRET},
        "base.yaml": tuning | {"base": {"reward.api_key": SECRET}},
        "space.yaml": tuning | {"space": {"reward.api_key": ["env:A", SECRET, "env:B"]}},
        "chain.yaml": {"stages": {"first": {}, "second": {"reward": {"api_key": SECRET}}}},
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(content))
    return [
        ["own.yaml"],
        ["--config-dir", "groups", "reward=keyed"],
        ["sweep=base.yaml"],
        ["sweep=space.yaml"],
        ["recipe=chain.yaml"],
        ["-m", f"reward.api_key=env:A,{SECRET}"],
        [f"reward.api_key={SECRET}", "reward.api_key=null"],
    ]


def test_a_secret_in_any_file_of_settings_is_refused(project, capsys):
    for words in planted_files(project):
        assert command(*words) == 2
        error = capsys.readouterr().err
        assert "would be stored with the run" in error and SECRET not in error, words
    assert not (project / "outputs").exists()


def test_a_variable_is_read_for_the_users_code_and_a_prompt_stays_text(monkeypatch):
    monkeypatch.setenv("GRADER", SECRET)
    assert build({"_target_": "json.dumps", "obj": {"any": ["env:GRADER"]}}, "reward")() == json.dumps(
        {"any": [SECRET]}
    )
    spec = {"_target_": "components.models.spec.ModelSpec", "path": "a/b", "system_prompt": "env:GRADER"}
    assert build(spec, "model").system_prompt == "env:GRADER"
    with pytest.raises(ConfigError, match=r"reward\.obj names the environment variable UNSET_ONE, which is not set"):
        build({"_target_": "json.dumps", "obj": "env:UNSET_ONE"}, "reward")


def test_an_error_that_repeats_the_key_is_stored_without_it(project, monkeypatch, capsys):
    monkeypatch.setenv("GRADER", SECRET)
    Path("own_leak.py").write_text(
        "import baton\n"
        "class Leak(baton.Curriculum):\n"
        "    def __init__(self, login):\n"
        "        self.login = login\n"
        "    def draw(self, count):\n"
        "        print('logging in with', self.login)\n"
        "        raise ValueError(f'401 for {self.login}')\n"
        "    state_dict, load_state_dict = (lambda self: {}), (lambda self, state: None)\n"
    )
    with pytest.raises(ValueError, match=r"401 for \*\*\*"):
        train(project / "run", "curriculum._target_=own_leak.Leak", "curriculum.login=env:GRADER", "eval.every=0")
    assert not files_with(SECRET, project) and "logging in with ***" in capsys.readouterr().out


def test_a_frozen_config_loses_its_secrets_and_no_other_value(tmp_path):
    (tmp_path / "copy").mkdir()
    kept = "api_key: ~\ntoken: # given later\nuse_auth_token: False\nstrict: False\nsplit: test\n"
    (tmp_path / "own.yaml").write_text(f"{kept}# password: test\n# hf_token: {SECRET}\n")
    _copy_without_secrets(tmp_path / "own.yaml", tmp_path / "copy")
    assert (tmp_path / "copy" / "own.yaml").read_text() == f"{kept}# password: {REDACTED}\n# hf_token: {REDACTED}\n"
