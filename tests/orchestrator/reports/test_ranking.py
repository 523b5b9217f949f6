"""Runs are ranked together only if they saw the same evaluation data and the same reward code."""

import pytest

from orchestrator.reports.comparison import Options, load_comparison
from orchestrator.reports.conclusion import conclude
from tests.orchestrator.reports.made_up import write_run

USUAL = {"eval_fingerprints": {"validation": "usual"}, "scoring_code": ["v1"]}


def two_variants(root, odd_record, odd_reward="mine.score"):
    for seed in range(6):
        write_run(root / f"a{seed}", 0.8 + seed / 100, seed=seed, settings={"reward._target_": "mine.score"}, **USUAL)
        settings = {"reward._target_": odd_reward, "optim.lr": 1e-5}
        write_run(root / f"b{seed}", 0.3 + seed / 100, seed=seed, settings=settings, **USUAL | odd_record)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"eval_fingerprints": {"validation": "other"}}, "evaluated on different problems"),
        ({"scoring_code": ["v2"]}, "different versions of your code"),
        ({"scoring_code": ["v1", "v2"]}, "different versions of your code"),
    ],
)
def test_the_ranking_is_refused(tmp_path, odd, words):
    two_variants(tmp_path, odd)
    conclusion = conclude(load_comparison([tmp_path], Options()))
    assert conclusion.winner is None and words in conclusion.explanation
    assert bool(conclude(load_comparison([tmp_path], Options(ignored=["code"]))).winner) == ("code" in words)


def test_rewards_that_are_meant_to_differ_are_ranked(tmp_path):
    two_variants(tmp_path, {"scoring_code": ["v2"]}, "theirs.score")
    assert conclude(load_comparison([tmp_path], Options())).winner


def test_files_are_told_apart_by_content_and_not_by_path(tmp_path):
    for seed, (path, content) in enumerate([("/a/x.csv", "one"), ("/b/x.csv", "one"), ("/a/x.csv", "two")]):
        write_run(tmp_path / str(seed), 0.5, seed=seed, settings={"data.path": path}, contents={"data.path": content})
    variants = load_comparison([tmp_path], Options()).variants
    assert sorted([run.seed for run in variant.runs] for variant in variants) == [[0, 1], [2]]
