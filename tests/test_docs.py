import re
import shlex
import sys
from pathlib import Path

import pytest

from orchestrator.runs.folder import RunFolder
from tests.runs import command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_guides_own_components_train(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text(block("extending.md", "python"))
    words = shlex.split(block("extending.md", "bash"))[2:]
    assert command(*words, "steps=6", "eval.every=0", "run_dir=run", "tracking.enabled=false") == 0
    rewards = [line["reward/mean"] for line in RunFolder(project / "run").metrics()[1:]]
    assert rewards[-1] > rewards[0] + 0.05
    del sys.modules["mine"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
