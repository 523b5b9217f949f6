import copy
import json
import math
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from components.curricula.categories import Bandit, Mixture
from components.curricula.easy_to_hard import EasyToHard
from components.curricula.from_history import HistoricalVariance, LearningImpact
from components.curricula.greedy_failure import GreedyFailure
from components.curricula.hard_focus import HardFocus
from components.curricula.no_positive_resampling import NoPositiveResampling
from components.curricula.staged import Stage, Staged
from components.errors import ConfigError, DataError
from components.rewards.exact import ExactReward
from components.types import Author, Score
from tests.plans import Scripted, outcomes, plan, task

TASKS = [task(str(n), str(n), category="ab"[n >= 8], level=f"Level {n}") for n in range(10)]


def started(curriculum, tasks=TASKS):
    curriculum.start(tasks, 0)
    return curriculum


def drawn(curriculum, count):
    return sorted(int(each.id) for each in curriculum.draw(count))


def test_easy_to_hard_widens_by_a_column():
    curriculum = started(EasyToHard("level"))
    for progress, count, expected in ((0, 2, [0, 1]), (0.3, 5, [0, 1, 2, 3, 4]), (0.8, 10, list(range(10)))):
        curriculum.adjust(plan(progress=progress))  # The share is 0.2 + 0.8 × progress / 0.8.
        assert drawn(curriculum, count) == expected
    assert drawn(started(EasyToHard("level", higher_is_easier=True)), 2) == [8, 9]
    with pytest.raises(DataError, match="Did you mean level"):
        started(EasyToHard("levle"))


def test_easy_to_hard_measures_raw_correctness_and_carries_it_over_to_the_category():
    curriculum = started(EasyToHard())
    shaped_up, hinted = outcomes(TASKS[0], 0, 0), outcomes(TASKS[1], 1, 1, 1, 1)
    for episode in shaped_up.episodes:
        episode.score = Score(5.0, correct=False)
    for episode in hinted.episodes:
        episode.reattribute(Author.PROMPT, Author.HINT)
    curriculum.observe([shaped_up, hinted, outcomes(TASKS[9], 1, 0)], [])
    assert drawn(curriculum, 2) == [8, 9]


def test_the_bandit_by_hand():
    curriculum = started(Bandit(temperature=0.5))
    curriculum.observe([outcomes(TASKS[0], 1, 0)], [np.array([1.0]), np.array([-0.6])])  # Q = 0.4 and 0.
    curriculum.observe([outcomes(TASKS[9], 1)], [np.array([1.0])])  # Q = 0.2 and 0.5.
    chance = curriculum.step_metrics()["curriculum/chance/b"]
    assert chance == approx(1 / (1 + math.exp(-0.3 / 0.5)))


def test_a_mixture_follows_its_weights_and_not_the_sizes():
    counts = Counter(each.category for each in started(Mixture({"b": 3})).draw(4000))
    assert counts["b"] / 4000 == approx(0.75, abs=0.02)
    assert set(drawn(started(Mixture({"a": 0})), 20)) == {8, 9}
    with pytest.raises(ConfigError, match="Choose from: a, b"):
        started(Mixture({"c": 1}))


def test_greedy_failure_keeps_what_the_greedy_answer_gets_wrong(caplog):
    curriculum, made = started(GreedyFailure()), plan(sampler=Scripted(lambda context, episode: "3"))
    curriculum.adjust(made)
    assert drawn(curriculum, 10) == [0, 1, 2, 4, 5, 6, 7, 8, 9]
    assert (made.sampler.probed_tokens, curriculum.step_metrics()) == (10, {"curriculum/greedy_accuracy": approx(0.1)})
    curriculum.adjust(plan(sampler=Scripted(lambda context, episode: context)))
    assert (curriculum.draw(10), "nothing to train on" in caplog.text) == ([], True)


def test_hard_focus_narrows_to_the_lowest_pass_rates_of_those_tried():
    curriculum = started(HardFocus((0.5, 0.75), (0.5, 0.25), 3))
    curriculum.observe([outcomes(TASKS[n], *(m < 4 - n for m in range(4))) for n in range(4)], [])
    assert curriculum.adjust(plan(progress=0.4)).samples == 4
    assert (curriculum.adjust(plan(progress=0.5)).samples, drawn(curriculum, 4)) == (12, [2, 2, 3, 3])
    curriculum.adjust(plan(progress=0.8))
    assert drawn(curriculum, 2) == [3, 3]


def test_stages_move_on_at_a_step_or_a_score(caplog):
    reward = ExactReward()
    stages = {
        "first": Stage(["b"], length=0.25, samples=2, reward=reward, steps=1),
        "second": Stage(["a"], score=0.75),
        "third": Stage(max_pass_rate=0.4, steps=1),
        "fourth": Stage(["b"], max_pass_rate=0.1),
    }
    curriculum = started(Staged(stages, window=2))
    made = curriculum.adjust(plan())
    assert (made.decoding.max_tokens, made.samples, made.sampler, drawn(curriculum, 2)) == (25, 2, reward, [8, 9])
    curriculum.observe([outcomes(TASKS[8], 1, 0), outcomes(TASKS[9], 1, 0, 0)], [])
    for rewards in ((1, 0), (1, 0), (1, 1)):
        assert set(drawn(curriculum, 16)) == set(range(8))
        curriculum.observe([outcomes(TASKS[0], *rewards)], [])
    assert set(drawn(curriculum, 20)) == set(range(10)) - {0, 8}
    curriculum.observe([], [])
    assert (set(drawn(curriculum, 4)), "takes them all" in caplog.text) == ({8, 9}, True)
    with pytest.raises(ConfigError, match="would never end"):
        Staged({"a": Stage(), "b": Stage()})


def test_selecting_from_a_history_by_hand(tmp_path, caplog):
    curves = {"0": [0, 2], "1": [1, 3], "2": [2, 4], "3": [1], "other data": [0, 4]}
    lines = [{"task_id": name, "attempts": 4, "correct": c} for name, own in curves.items() for c in own]
    file = tmp_path / "history.jsonl"
    file.write_text("".join(json.dumps(line) + "\n" for line in lines) + '{"torn')
    # The means are 1/4 and 3/4. Tasks 0 and 2 score 1 - (2/16) / (10/16) = 0.8, and task 1 scores 1.
    assert drawn(started(LearningImpact(str(tmp_path), 0.79)), 3) == [0, 1, 2]
    curriculum = started(LearningImpact(str(tmp_path), 0.81))
    assert drawn(curriculum, 2) == [1, 1]
    state = copy.deepcopy(curriculum.state_dict())
    with pytest.raises(DataError, match="has changed"):
        started(LearningImpact(str(tmp_path), 0.79)).load_state_dict(state)
    assert HistoricalVariance(str(file), 2).select({"a": [0, 1], "b": [0.5, 0.5], "c": [0.2, 0.6]}) == ["a", "c"]
    with pytest.raises(DataError, match="visited twice"):
        started(LearningImpact(str(file)), TASKS[3:])


def test_when_all_are_retired_they_return_with_a_message(caplog):
    curriculum = started(NoPositiveResampling())
    curriculum.observe([outcomes(TASKS[0], 0, 0, 0), outcomes(TASKS[0], 1)], [])
    assert drawn(curriculum, 10) == list(range(10))
    curriculum.observe([outcomes(each, 1) for each in TASKS], [])
    assert (drawn(curriculum, 10), "they all return" in caplog.text) == (list(range(10)), True)
