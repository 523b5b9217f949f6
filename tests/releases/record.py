"""Records what this version offers and stores, for later versions to be tested on: `make release`."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import torch
import yaml
from transformers import AutoConfig, AutoModelForCausalLM

from components.models.tiny import tiny_tokenizer
from tests.releases.surface import promised, targets
from tests.small_models import END

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PLACEHOLDER = "/PROJECT"
"""Stands for the folder in which the runs were made."""
_SMALL = {"data": "toy", "reward": "random", "verifier": "exact", "batch.prompts": 2, "batch.samples": 4}
_SMALL |= {"steps": 2, "eval.every": 2, "eval.problems": 4, "tracking.enabled": False, "hardware": "cpu"}
_SMALL |= {"hardware.precision": "float32", "optim.lr": 1e-2}
_MICRO = _SMALL | {"model.path": "start"}
_STUDY = {"base": _MICRO, "space": {"algo.beta": {"low": 0.0, "high": 0.1}}, "objective": "reward/mean"}
_STUDY |= {"trials": 2, "final_seeds": 0}
# On the built-in model: a stage's folder is named by its config, in which a path would differ from here to there.
_STAGES = {
    "first": {"command": "eval", "eval.samples": 8, "eval.keep": "best"},
    "second": {"command": "eval", "data.path": "@first/samples.jsonl"},
}


def make_folders(project):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.for_model("llama", vocab_size=END + 1, eos_token_id=END, tie_word_embeddings=True, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(project / "start")
    tiny_tokenizer().save_pretrained(project / "start")
    (project / "study.yaml").write_text(yaml.safe_dump(_STUDY))
    (project / "recipe.yaml").write_text(yaml.safe_dump({"base": _SMALL | {"model": "tiny"}, "stages": _STAGES}))
    run = [f"{key}={json.dumps(value).strip(chr(34))}" for key, value in _MICRO.items()]
    for words in (
        [*run, "algo=ppo", "curriculum=bandit_curriculum", "steps=4", "checkpoint.every=2", "run_dir=run"],
        ["sweep=study.yaml", "run_dir=study"],
        ["recipe=recipe.yaml", "run_dir=recipe"],
    ):
        subprocess.run([sys.executable, ROOT / "run.py", *words], cwd=project, check=True)


def relocate(project, before, after):
    for file in project.rglob("*"):
        if file.suffix in (".json", ".yaml", ".log") and before in (text := file.read_text(encoding="utf-8")):
            file.write_text(text.replace(before, after), encoding="utf-8")


def _anonymous(entry):
    """Logs name the checkout, and nothing reads them."""
    return (
        None
        if entry.name.endswith((".lock", "log.txt"))
        else entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
    )


def main():
    target = HERE / tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    if target.exists():
        sys.exit(f"{target} is recorded already, and stays as it is. Raise the version in pyproject.toml.")
    with tempfile.TemporaryDirectory() as scratch:
        project, draft = Path(os.path.realpath(scratch), "project"), Path(scratch, "draft")
        project.mkdir()
        draft.mkdir()
        make_folders(project)
        relocate(project, str(project), PLACEHOLDER)
        relocate(project, str(ROOT), "/BATON")  # A recipe's record names a file of the checkout.
        with tarfile.open(draft / "stored.tar.xz", "w:xz") as archive:
            archive.add(project, ".", filter=_anonymous)
        with tarfile.open(draft / "docs.tar.xz", "w:xz") as archive:
            for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
                archive.add(page, str(page.relative_to(ROOT)), filter=_anonymous)
        for name, lines in (("surface.txt", promised()), ("targets.txt", targets())):
            (draft / name).write_text("".join(f"{line}\n" for line in sorted(lines)))
        shutil.move(draft, target)


if __name__ == "__main__":
    main()
