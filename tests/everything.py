"""A seeded set of runs in which every pair of choices from `conf/` meets, unless it is refused: `make pairwise`."""

import argparse
import contextlib
import dataclasses
import functools
import io
import itertools
import json
import math
import os
import random
import re
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import torch
import transformers

from components.data.base import DataSource, Splits, made_up_pair
from components.engines.vllm.arguments import environment
from components.engines.vllm.spec import why_unusable
from components.errors import ConfigError
from components.losses.imitation import Imitation
from components.roles import RoleSpec
from orchestrator.config.build import build
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.config.preparing import prepare
from orchestrator.config.suggestions import suggested_by
from orchestrator.processes.rank import work
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.layout import RankLayout
from tests.algorithms import GROUPS
from tests.judges import save_scoring_model
from tests.methods import BITING, WITH_IMAGES
from tests.roles import SMALL_SETTINGS, small_settings
from tests.runs import PRELOADED, QUICK, forks

USUAL = {"algo": "grpo", "reward": "random", "curriculum": "uniform", "guidance": "none", "rollout": "group"}
USUAL |= {"env": "none", "shaper": "[]", "filter": "[]"}
_MACHINE = {
    "engine": ["native", *([] if why_unusable() else ["vllm"])],
    "model.lora.rank": ["0", "4"],
    "optimizer": ["adamw", "adamw_8bit", "muon"],
    "hardware": ["cpu", "ddp", "fsdp"],
}
CHOICES = {group: list(dict.fromkeys([usual, *GROUPS[group]])) for group, usual in USUAL.items()} | _MACHINE
"""The first of each is the cheapest."""
# These need packages that conflict with Baton's. `make test-standards` trains them.
CHOICES["env"] = [name for name in CHOICES["env"] if name not in ("openenv", "verifiers")]
_COMMON = [word for word in QUICK if not word.startswith(("data=", "hardware="))]
_COMMON += [
    "steps=2",
    "batch.prompts=2",
    "batch.samples=6",
    "eval.problems=1",
    "sampling.max_tokens=12",
    "optim.lr=1e-3",
]
_COMMON += [
    "algo.teacher.path=builtin:tiny",
    "episode.max_turns=2",
    "episode.max_turn_tokens=6",
    "guard.check_reward=0",
]
_TRIES = 300


@dataclasses.dataclass
class Complete(DataSource):
    """A few tasks of a reward's own data, with all that any curriculum, guidance or offline method reads."""

    source: DataSource
    images: bool = True
    answer: str | None = None
    """For a task that has none."""

    def load(self):
        tasks = [
            dataclasses.replace(
                task,
                id=f"t{number}",
                answer=task.answer or self.answer,
                solution=task.solution if len(task.solution or "") in range(1, 11) else "12",
                category=task.category or "ab"[number % 2],
                columns=dict(task.columns) | made_up_pair("12", "345") | {"check": "false"},
                images=task.images if self.images else (),
            )
            for number, task in enumerate(self.source.load().train[:8])
        ]
        return Splits(tasks[1:], tasks[:1], [])


def needs(group, name, folder):
    """What else a choice has to be told."""
    scorers = {"reward_model": "model", "preference_model": "model", "mixture_of_judges": "base.model"}
    scorers |= {"process_reward": "model", "regularized_relevance": "model"}
    if group == "reward" and name in scorers:
        return [f"reward.{scorers[name]}.path={_scorer(name, folder)}"]
    if group == "reward" and name in ("judge", "rubric", "tournament_rank", "next_segment"):
        return ["reward.judge.model=builtin:tiny"]
    if name in ("learning_impact", "historical_variance"):
        visits = [{"task_id": f"t{n}", "attempts": 4, "correct": (n + visit) % 3} for visit in (0, 1) for n in range(8)]
        (folder / "pilot.jsonl").write_text("".join(json.dumps(visit) + "\n" for visit in visits))
        return [f"curriculum.history_path={folder / 'pilot.jsonl'}"]
    own = {
        "reward=custom": ["reward._target_=tests.own_components.lucky"],
        "env=custom": ["env._target_=tests.dialogues.Chatter"],
        "env=agent": ["env.agent=tests.agents.random_agent"],
        "env=gymnasium": ["env.id=FrozenLake-v1"],
        "env=tools": ["env/tools=[calculator]"],
        "env=unary_feedback": ["env.verifier=random"],
        "env=two_attempts": ["env.verifier=random"],
        "env=critique_rl": ["env.verifier=random", "env.actor_tokens=4"],
        "env=simulated_user": ["env.reply_tokens=4"],
        "env=router": ["env.reply_tokens=4"],
        "reward=rlac": ["reward.claim_tokens=3", "reward.claims=2"],
        "reward=model_head": ["models.reward_model.loss=pair_hinge"],
        "algo=oreal": ["algo.train_policy_from=1"],
    }
    if name in SMALL_SETTINGS and group in ("rollout", "guidance", "shaper"):
        return [word for word in small_settings(name, folder) if not word.startswith("algo.")]
    if group == "reward" and name == "reseek":
        return [f"reward.reranker.path={_scorer(name, folder)}"]
    return own.get(f"{group}={name}", BITING.get(name, []) if group in ("guidance", "rollout") else [])


@functools.cache
def _scorer(name, folder):
    kinds = {"process_reward": "ForTokenClassification", "regularized_relevance": ""}
    is_pairwise, path = name == "preference_model", folder / name
    save_scoring_model(kinds.get(name, "ForSequenceClassification"), path, labels=1 + is_pairwise)
    config = json.loads((path / "config.json").read_text()) | ({"preference_temperature": 0.1} if is_pairwise else {})
    (path / "config.json").write_text(json.dumps(config))
    return path


def composed_for(row, folder):
    suggested = suggested_by("reward", row["reward"], GROUPS)
    data = next((word for word in suggested if word.startswith("data=")), "data=toy")
    words = [word for group, name in row.items() for word in (f"{group}={name}", *needs(group, name, folder))]
    images = row["reward"] in WITH_IMAGES and not _takes_only_text(row)
    words += ["model=tiny_vision", "algo.teacher.path=builtin:tiny_vision"] if images else []
    composed = compose([*_COMMON, data, *words])
    source = composed.config["data"]
    source.pop("limit", None)  # `Complete` takes only a few tasks anyway.
    source |= {key: value for key, value in (("examples", 0), ("problems", 30)) if key in source}
    source |= {key: 0 for key in ("validation_size", "test_size") if key in source}
    own = {"images": images, "answer": "12" if row["rollout"] == "search_self_play" else None}
    composed.config["data"] = {"_target_": "tests.everything.Complete", "source": source, **own}
    return composed


def _takes_only_text(row):
    return row["rollout"] == "scored_pairs" or row["env"] == "agent"


class Refusals:
    """Each choice is built once and then put in its place: Hydra would take hours over so many tries."""

    def __init__(self, folder):
        self._folder = folder
        self._job = check(composed_for({group: names[0] for group, names in CHOICES.items()}, folder).config)
        self._built, self._models = functools.cache(self._build), functools.cache(self._trained_models)

    def allows(self, row):
        return not self.reason(row)

    def reason(self, row):
        if row["reward"] == "svg_render" and _takes_only_text(row):  # Refused only once the data is read.
            return "This reward needs images, which neither a reward model nor an agent takes."
        try:
            chosen = {group: self._built(group, row[group]) for group in USUAL}
            models = {name: role for group in USUAL for name, role in self._models(group, row[group]).items()}
            dataclasses.replace(self._job, **chosen, models=models)
        except ConfigError as error:
            return str(error)
        return ""

    def common_reason(self, pair):
        """The one that is given whatever else is chosen, or else the one for the usual choices."""
        rows = list(itertools.islice(_completions(dict(pair), random.Random(0)), 0, 200, 10))
        reasons = Counter(line for row in rows for line in self.reason(row).splitlines())
        return re.sub(r"shaper \w+", "shaper", reasons.most_common(1)[0][0].partition(". ")[0])

    def _trained_models(self, group, name):
        """A stand-in, if the choice itself trains one of `models`. What it suggests for other groups is not taken."""
        suggested = suggested_by(group, name, GROUPS) if name in GROUPS[group] else []
        is_trained = any(re.match(r"models\.\w+\.loss=", word) for word in suggested)
        return {name: RoleSpec(loss=Imitation())} if is_trained else {}

    def _build(self, group, name):
        words = ["algo.teacher.path=builtin:tiny", f"{group}={name}", *needs(group, name, self._folder)]
        return build(compose(words).config[group], group)


def covering(allows, seed=0):
    """The rows, and the pairs for which no row was allowed."""
    rng, rows, refused = random.Random(seed), [], []
    choices = [(group, name) for group, names in CHOICES.items() for name in names]
    pairs = [pair for pair in itertools.combinations(choices, 2) if pair[0][0] != pair[1][0]]
    rng.shuffle(pairs)
    left = set(map(frozenset, pairs))
    for pair in sorted(pairs, key=lambda pair: -math.prod(len(CHOICES[group]) for group, _ in pair)):
        if frozenset(pair) not in left:
            continue
        if not (row := next(filter(allows, _completions(dict(pair), rng)), None)):
            refused.append(pair)
            left.discard(frozenset(pair))
            continue
        for group in rng.sample([group for group in CHOICES if group not in dict(pair)], len(CHOICES) - 2):
            others = [each for each in row.items() if each[0] != group]
            gains = {name: sum(frozenset({(group, name), each}) in left for each in others) for name in CHOICES[group]}
            row = next(filter(allows, (row | {group: name} for name in sorted(gains, key=lambda name: -gains[name]))))
        left -= set(map(frozenset, itertools.combinations(row.items(), 2)))
        rows.append(row)
    return rows, refused


def _completions(fixed, rng):
    """The usual choices, then with any one other, then with a few."""
    usual, free = (
        {group: names[0] for group, names in CHOICES.items()} | fixed,
        [each for each in USUAL if each not in fixed],
    )
    yield usual
    yield from (usual | {group: name} for group in free for name in CHOICES[group][1:])
    for _ in range(_TRIES):
        yield usual | {group: rng.choice(CHOICES[group]) for group in free if rng.random() < 0.5}


def train(row, folder):
    """Whether it had anything to train on: a filter may drop every group of a random model."""
    composed, run = composed_for(row, folder), RunFolder(folder / "run")
    shutil.rmtree(run.path, ignore_errors=True)
    prepare(run, composed)
    if row["hardware"] == "cpu":
        assert work(run) == 0
    else:
        ranks = [forks.Process(target=_on_rank, args=(run, rank), daemon=True) for rank in range(2)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(300)
            process.kill()
        assert [process.exitcode for process in ranks] == [0, 0], run.status()
    lines = run.metrics()[1:]
    assert len(lines) == 2 and all(math.isfinite(value) for line in lines for value in line.values() if value)
    for line in lines:
        assert line.get("policy/gap", 0) < 1e-3 and not line.get("optim/skipped") and not line["score/errors"], line
    return any(value for line in lines for name, value in line.items() if name.endswith("tokens/trained"))


def _on_rank(run, rank):
    with contextlib.redirect_stdout(io.StringIO()):
        sys.exit(work(run, RankLayout(rank, 2, rank, 2, (run.path / ".rendezvous").as_uri())))


def prepare_process():
    transformers.logging.disable_progress_bar()
    if "vllm" in CHOICES["engine"]:  # Otherwise every rank would import it anew.
        os.environ.update(environment(torch.device("cpu"), networked=False))
        forks.set_forkserver_preload([*PRELOADED, "vllm.v1.engine.llm_engine", "vllm.v1.worker.cpu_worker"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", nargs="*", help="one run, as a failure prints it")
    parser.add_argument("--part", default="1/1", help="such as 2/8, to share the set out or to run a part of it")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    prepare_process()
    with tempfile.TemporaryDirectory() as scratch:
        if options.row:
            usual = {group: names[0] for group, names in CHOICES.items()}
            train(usual | dict(word.split("=", 1) for word in options.row), Path(scratch))
            return False
        refusals = Refusals(Path(scratch))
        rows, refused = covering(refusals.allows)
        print(f"{len(rows)} runs cover every pair but the {len(refused)} that are refused:")
        for reason, count in Counter(map(refusals.common_reason, refused)).most_common():
            print(f"{count:5}  {reason}", flush=True)
        own = rows[part - 1 :: parts]
        outcomes = Counter()
        for done, row in enumerate(own, 1):
            outcomes[_outcome(row, Path(scratch))] += 1
            if done % 50 == 0 or done == len(own):
                print(f"{done} of {len(own)}:", ", ".join(f"{n} {name}" for name, n in outcomes.items()), flush=True)
    return "failed" in outcomes


def _outcome(row, folder):
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return "trained" if train(row, folder) else "had nothing to train on"
    except Exception:
        print(*(f"{key}={name}" for key, name in row.items()), f"\n{traceback.format_exc(-4)}", flush=True)
        return "failed"


if __name__ == "__main__":
    sys.exit(main())
