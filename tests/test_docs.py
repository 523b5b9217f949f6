import dataclasses
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from components.engines.vllm.spec import VllmSpec
from docs import make_api, make_catalogue, make_models, make_settings
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.keys import flatten
from orchestrator.runs.folder import RunFolder
from tests.runs import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def write_blocks(*texts):
    """Each as the file that its first line names."""
    for text in texts:
        name, _, content = text.removeprefix("# ").partition("\n")
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


def test_the_guides_own_components_train(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(block("extending.md", "python"))
    words = shlex.split(block("extending.md", "bash"))[2:]
    assert command(*words, "steps=6", "eval.every=0", "run_dir=run", "tracking.enabled=false") == 0
    assert RunFolder(project / "run").record()["choices"]["reward"] == "custom"
    rewards = [line["reward/mean"] for line in RunFolder(project / "run").metrics()[1:]]
    assert rewards[-1] > rewards[0] + 0.05
    del sys.modules["mine"]


def test_the_guides_own_loss_trains_and_is_under_thirty_lines(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    code, choice = block("own-loss.md", "python"), block("own-loss.md", "yaml")
    write_blocks(code, choice)
    assert command(*shlex.split(block("own-loss.md", "bash"))[2:], "run_dir=run", "tracking.enabled=false") == 0
    assert all(
        line["mine/weight"] > 1 and line["optim/grad_norm"] > 0 for line in RunFolder(project / "run").metrics()[1:]
    )
    assert len((code + choice).splitlines()) < 30
    del sys.modules["mine"]


def test_the_guides_own_preset_composes(tmp_path):
    (tmp_path / "algo").mkdir()
    (tmp_path / "algo" / "reinforce.yaml").write_text(block("extending.md", "yaml"))
    algo = check(compose(["algo=reinforce"], [tmp_path]).config).algo
    assert (type(algo.advantage).__name__, type(algo.loss).__name__, algo.beta) == ("DrGrpo", "Reinforce", 0.01)


@pytest.mark.parametrize(
    "maker", [make_api, make_catalogue, make_settings, make_models], ids=lambda each: each.PAGE.stem
)
def test_a_generated_page_is_up_to_date(maker):
    assert maker.PAGE.read_text(encoding="utf-8") == maker.page(), "run `make catalogue`"


def test_the_settings_page_has_every_key_that_no_choice_brings():
    own = ("data.", "reward.", "verifier.", "env.", "curriculum.", "guidance.", "rollout.", "decoder.", "engine.")
    keys = [key for key, _ in flatten(compose([]).config) if not key.startswith(own) and "_target_" not in key]
    assert [key for key in keys if f"`{key}`" not in make_settings.page() and not re.match(r"algo\.\w+\.", key)] == []


@pytest.mark.slow
def test_the_table_from_trl_names_its_settings_and_ours_that_exist(monkeypatch):
    from trl import GRPOConfig

    monkeypatch.setattr(VllmSpec, "check_installed", lambda self: None)
    settings = (ROOT / "docs" / "moving.md").read_text().partition("## Settings")[2]
    rows = [line.split("|")[1:-1] for line in settings.splitlines() if line[:1] == "|"]
    assert len(rows) > 30
    for theirs, _, ours in rows[2:]:
        assert set(re.findall(r"`(\w+)`", theirs)) <= {field.name for field in dataclasses.fields(GRPOConfig)}
        for typed in re.findall(r"`(.*?)`", ours):
            check(compose(typed.split()).config)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_site_builds_without_a_broken_link_and_fetches_nothing(tmp_path):
    built = subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", tmp_path], cwd=ROOT, capture_output=True)
    assert built.returncode == 0, built.stderr.decode()
    index = (tmp_path / "index.html").read_text()
    assert "Baton post-trains" in index
    assert "cut_short" in (tmp_path / "source/components/envs/base.py.html").read_text()
    assert not re.findall(r"<(?:script|link|img)[^>]+(?:src|href)=\"(?:https?:)?//", index)


def test_the_guides_own_environment_trains_and_its_conversations_are_in_the_report(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(block("environments.md", "python"))
    words = shlex.split(block("environments.md", "bash"))[2:]
    assert (
        command(*words, "steps=2", "batch.prompts=4", "eval.problems=20", "run_dir=run", "tracking.enabled=false") == 0
    )
    assert all(
        line["env/turns"] > 1 and line["optim/grad_norm"] > 0 for line in RunFolder(project / "run").metrics()[1:]
    )
    assert command("compare", "run") == 0
    page = Path("run/compare/report.html").read_text()
    assert re.search(
        r"the highest reward, 1.*Guess my digit.*turn 1.*reward 1<.*lowest.*stopped: turns", page, re.DOTALL
    )
    del sys.modules["mine"]


@pytest.mark.slow
def test_the_guides_own_recipe_runs(project):
    Path("mine.yaml").write_text(block("recipes.md", "yaml"))
    assert command("recipe=mine.yaml", "run_dir=chain", "tracking.enabled=false") == 0
    assert [run.status()[0] for run in RunFolder.find(project / "chain")] == ["finished"] * 3
