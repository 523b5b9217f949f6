"""Rollout strategies that carry responses over from step to step, on the native engine."""

from collections import Counter
from pathlib import Path

import pytest
import torch

from components.algorithm import Algorithm
from components.curricula.uniform import Uniform
from components.engines.native.engine import NativeEngine
from components.losses.corrections import Masked, Truncated, Uncorrected
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests.runs import assert_same_run, command, results, train

pytestmark = pytest.mark.usefixtures("project")
STRATEGIES = ["partial_rollout", "segment_rollout", "async"]


@pytest.fixture
def long_tailed(tmp_path_factory, saved_model):
    """Random weights end a response with a chance of about 1 in 257 at each token, or 1 in 30 with 9 stop tokens."""
    folder = tmp_path_factory.mktemp("model")
    for file in saved_model("llama").iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    (folder / "generation_config.json").write_text(f'{{"eos_token_id": {list(range(248, 257))}}}')
    return f"model.path={folder}", "sampling.max_tokens=64", "batch.samples=2", "eval.max_tokens=4", "steps=8"


@pytest.fixture
def trained(monkeypatch):
    """The groups of each step, and the algorithm that got them."""
    steps, advantages = [], Algorithm.advantages
    monkeypatch.setattr(
        Algorithm, "advantages", lambda self, groups: steps.append((groups, self)) or advantages(self, groups)
    )
    return steps


@pytest.mark.parametrize(
    ("strategy", "correction"),
    [("partial_rollout", Truncated()), ("async", Masked(0, 5)), ("segment_rollout", None), ("group", None)],
)
def test_whole_responses_are_trained_once_with_a_version_on_each_token(
    tmp_path, long_tailed, trained, strategy, correction
):
    run = train(tmp_path / "run", *long_tailed, f"rollout={strategy}")
    episodes = [
        (step, each) for step, (groups, _) in enumerate(trained, 1) for group in groups for each in group.episodes
    ]
    assert len({each.seed for _, each in episodes}) == len(episodes)
    spans = []
    for step, each in episodes:
        versions = [each.versions[position] for position in each.sampled]
        assert versions == sorted(versions)
        assert versions[0] >= 0
        assert versions[-1] < step
        assert len(each.turns) == 1
        assert (
            each.tokens[-1] >= 248 if each.stop_reason == "stop" else (each.stop_reason, each.length) == ("length", 64)
        )
        assert max(each.tokens[each.turns[0].start : -1], default=0) < 248
        spans.append(len(set(versions)))
    assert (max(spans) > 1) == (strategy != "group")
    assert max(line["policy/gap"] for line in run.metrics()[1:]) < 1e-4
    if strategy != "group":
        assert max(line["policy/drift"] for line in run.metrics()[1:]) > 1e-2
    chosen = trained[0][1].correction
    assert chosen == correction if correction else isinstance(chosen, Uncorrected)


def test_a_segment_is_as_long_as_asked(tmp_path, long_tailed, monkeypatch):
    limits, submit = [], NativeEngine.submit
    monkeypatch.setattr(NativeEngine, "submit", lambda self, asked: limits.extend(asked) or submit(self, asked))
    train(tmp_path / "run", *long_tailed, "rollout=segment_rollout", "rollout.segments=4", "eval.every=0")
    assert max(request.decoding.max_tokens for request in limits) == 16
    assert len({request.seed for request in limits}) == len(limits)


@pytest.mark.parametrize("bound", [1, 3])
def test_no_token_is_staler_than_the_bound(tmp_path, long_tailed, bound):
    run = train(tmp_path / "run", *long_tailed, "rollout=async", f"rollout.max_staleness={bound}", "steps=12")
    assert max(line["staleness/max"] for line in run.metrics()[1:]) == bound


def test_a_bound_of_zero_is_the_synchronous_run(tmp_path, long_tailed):
    found = train(tmp_path / "async", *long_tailed, "rollout=async", "rollout.max_staleness=0")
    assert_same_run(found, train(tmp_path / "sync", *long_tailed))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_resume_loses_no_task_and_trains_on_none_twice(tmp_path, long_tailed, monkeypatch, strategy):
    overrides = (*long_tailed, f"rollout={strategy}", "algo.regularisers.x._target_=tests.own_components.SignalsOnce")
    drawn, draw = [], Uniform.draw
    with monkeypatch.context() as patch:
        patch.setattr(Uniform, "draw", lambda self, count: drawn.extend(tasks := draw(self, count)) or tasks)
        expected = train(tmp_path / "undisturbed", *overrides)
    Path("signal_at").write_text("3")
    run = train(tmp_path / "stopped", *overrides, code=130)
    assert_same_run(train(run.path, *overrides), expected)

    state = torch.load(Checkpoints(run).path(8) / "state.pt")["completed"]["states"]["rollout"]
    in_pool = Counter({task_id: 2 for task_id, _, _ in state["pool"]})
    assert Counter(row["task_id"] for row in read_lines(run.rollouts_file)) + in_pool == {task.id: 2 for task in drawn}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_stale_weights_are_still_caught(tmp_path, long_tailed, monkeypatch, strategy):
    load = NativeEngine.load_weights
    monkeypatch.setattr(NativeEngine, "load_weights", lambda self, weights, version: version or load(self, weights, 0))
    assert "stale weights" in train(tmp_path / "run", *long_tailed, f"rollout={strategy}", code=1).status()[1]


@pytest.mark.parametrize(
    "rollout",
    [
        ["rollout=async"],
        ["rollout=partial_rollout"],
        ["rollout=segment_rollout", "rollout.segments=2"],
    ],
    ids=str,
)
@pytest.mark.slow
def test_it_learns_the_toy_task(tmp_path, rollout):
    """One run may take much longer, and which does depends on the processor's rounding."""
    settings = ("model=tiny", "data=toy", "tracking.enabled=false", "eval.every=1000", "checkpoint.every=0")
    gains = []
    for seed in range(3):
        assert command(*settings, *rollout, "steps=60", f"seed={seed}", f"run_dir={seed}_run") == 0
        first, *_, last = RunFolder(tmp_path / f"{seed}_run").metrics()
        gains.append(last["eval/pass_at_1"] - first["eval/pass_at_1"])
    assert sum(gains) / 3 > 0.6


@pytest.mark.slow
def test_two_ranks_make_the_same_choices_as_one(tmp_path, long_tailed):
    """The weights stand still: rounding in an update differs by the number of ranks, and can tip a sampled token."""
    overrides = (*long_tailed, "rollout=partial_rollout", "steps=4", "optim.lr=0")
    found, expected = (train(tmp_path / name, *overrides, f"hardware={name}") for name in ("fsdp", "cpu"))
    assert found.rollouts_file.read_bytes() == expected.rollouts_file.read_bytes()
    for line, other in zip(results(found), results(expected), strict=True):
        assert line == pytest.approx(other, rel=1e-3, abs=1e-5)
    assert len(list(Checkpoints(found).path(4).glob("tensors/shard-*"))) == 2
