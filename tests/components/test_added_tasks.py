"""Tasks that are added while a run goes on: they are drawn, and a resume stays exact."""

import copy
import io
import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from components.curricula.base import Curriculum
from components.curricula.categories import Bandit, Mixture
from components.curricula.easy_to_hard import EasyToHard
from components.curricula.epochs import Epochs
from components.curricula.from_history import HistoricalVariance
from components.curricula.greedy_failure import GreedyFailure
from components.curricula.hard_focus import HardFocus
from components.curricula.no_positive_resampling import NoPositiveResampling
from components.curricula.priority import Priority
from components.curricula.staged import Stage, Staged
from components.curricula.uniform import Uniform
from components.errors import ConfigError
from components.filters.recompose import Recompose
from components.guidance.base import NoGuidance
from components.guidance.irt_hint import IrtHint
from components.guidance.oracle_prefix import OraclePrefix
from components.guidance.supervised import InterleavedSft
from components.rollouts.entropy_temperature import EntropyTemperature
from components.rollouts.group import GroupRollout
from components.rollouts.offline import Labelled
from components.rollouts.partial import PartialRollout
from components.rollouts.rank_budget import RankBudget
from components.selection import Selection
from components.shapers.against_start import PreferenceAsReward
from components.shapers.laser import LaserD
from components.types import Stateful
from tests.plans import Scripted, plan, task

STEPS = 24


def tasks(names, category):
    """The scripted sampler solves none of them."""
    return [task(name, "1", "so 1", category, level=1, chosen="yes", rejected="no") for name in names]


ORIGINAL = tasks("abcd", "first") + tasks("efg", "second")
ADDED_AFTER = {1: tasks("hi", "first"), 4: tasks("j", "second") + tasks("kl", "new")}


class RoundRobin(Curriculum):
    """A user's curriculum, written for version 0.1.0."""

    drawn = 0

    def draw(self, count):
        self.drawn += count
        return [self.tasks[index % len(self.tasks)] for index in range(self.drawn - count, self.drawn)]

    def state_dict(self):
        return {"drawn": self.drawn}

    def load_state_dict(self, state):
        self.drawn = state["drawn"]


class Instant(Scripted):
    """Finishes each episode as soon as it is started."""

    start = Scripted.generate

    def pause_for_update(self, rest):
        pass


class Run:
    """Calls the methods as the controller does, with everything but the update."""

    def __init__(self, curriculum=Uniform, rollout=GroupRollout, guidance=NoGuidance, shaper=None, filter=None):
        self.curriculum, self.rollout, self.guidance = curriculum(), rollout(), guidance()
        self.selection = Selection({"own": shaper()} if shaper else {}, {"own": filter()} if filter else {})
        self.methods = [self.curriculum, self.rollout, self.guidance, *self.selection.slots().values()]
        self.curriculum.start(ORIGINAL, 0)
        for method in self.methods[1:]:
            method.start(ORIGINAL)

    def add_tasks(self, step):
        if step in ADDED_AFTER:
            for method in self.methods:
                method.add_tasks(ADDED_AFTER[step])

    def step(self, step):
        made = plan(sampler=Instant(), step=step, seed=step, prompts=3, progress=step / STEPS)
        made = replace(made, draw=self.curriculum.draw)
        made = self.guidance.adjust(self.rollout.adjust(self.curriculum.adjust(made)))
        batch = self.selection.collect(lambda own: self.guidance.roll_out(self.rollout, own), made)
        metrics = [dict(method.step_metrics()) for method in self.methods]
        self.curriculum.observe(batch.sampled, replace(batch, kept=[]).of_sampled([]))
        self.add_tasks(step)
        groups = [*batch.kept, *(group for each in batch.auxiliary for group in each.groups)]
        return [(group.task.id, group.rewards) for group in groups], metrics

    def save(self):
        file = io.BytesIO()
        torch.save([method.state_dict() for method in self.methods if isinstance(method, Stateful)], file)
        return file.getvalue()

    def resume(self, step, saved):
        for earlier in range(1, step + 1):
            self.add_tasks(earlier)
        stateful = [method for method in self.methods if isinstance(method, Stateful)]
        for method, state in zip(stateful, torch.load(io.BytesIO(saved), weights_only=False), strict=True):
            method.load_state_dict(state)


METHODS = {
    "uniform": {},
    "a user's": {"curriculum": RoundRobin},
    "mixture": {"curriculum": Mixture},
    "bandit": {"curriculum": Bandit},
    "easy_to_hard": {"curriculum": EasyToHard},
    "easy_to_hard by a column": {"curriculum": lambda: EasyToHard("level")},
    "greedy_failure": {"curriculum": GreedyFailure},
    "hard_focus": {"curriculum": lambda: HardFocus((0.15,), (1.0,), 1)},
    "no_positive_resampling": {"curriculum": NoPositiveResampling},
    "priority": {"curriculum": Priority},
    "staged": {"curriculum": lambda: Staged({"a": Stage(["first"], steps=5), "b": Stage(max_pass_rate=0.5)})},
    "rank_budget": {"rollout": RankBudget},
    "partial_rollout": {"rollout": PartialRollout},
    "a wrapped strategy": {"rollout": lambda: EntropyTemperature(PartialRollout())},
    "interleaved_sft": {"guidance": lambda: InterleavedSft(size=4)},
    "oracle_prefix": {"guidance": OraclePrefix},
    "irt_hint": {"guidance": lambda: IrtHint(rounds=1)},
    "laser_d": {"shaper": lambda: LaserD(every=7)},
    "preference_as_reward": {"shaper": lambda: PreferenceAsReward(1)},
    "recompose": {"filter": lambda: Recompose(share=0.5)},
}


@pytest.mark.parametrize("methods", METHODS.values(), ids=METHODS)
def test_added_tasks_are_trained_on_and_a_resume_is_exact(methods):
    run, steps, saved = Run(**methods), [], {}
    for step in range(1, STEPS + 1):
        steps.append(run.step(step))
        saved[step] = run.save()
    assert {task_id for groups, _ in steps for task_id, _ in groups} >= set("hijkl")
    assert len(ORIGINAL) == 7
    for stop in (1, 5, 9):
        resumed = Run(**methods)
        resumed.resume(stop, saved[stop])
        assert [resumed.step(step) for step in range(stop + 1, stop + 6)] == steps[stop : stop + 5]


@given(st.integers(1, 6), st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3)), max_size=6))
def test_each_epoch_gives_every_index_once_and_includes_those_added_during_it(size, schedule):
    epochs, seen = Epochs(range(size), seed=0), set()
    for draws, added in [*schedule, (50, 0)]:
        restored = Epochs(range(size), seed=0)
        restored.restore(epochs.drawn, copy.deepcopy(epochs.position))
        taken = epochs.take(draws)
        assert restored.take(draws) == taken
        for index in taken:
            assert index in set(range(size)) - seen
            seen = set() if len(seen) + 1 == size else seen | {index}
        epochs.add(range(size, size + added))
        size += added


def test_an_added_task_may_come_anywhere_in_the_rest_of_the_epoch():
    ranks = Counter()
    for seed in range(300):
        epochs = Epochs(range(5), seed)
        epochs.take(3)
        epochs.add([5])
        ranks[epochs.take(3).index(5)] += 1
    assert [ranks[rank] / 300 for rank in range(3)] == pytest.approx([1 / 3] * 3, abs=0.1)


@pytest.mark.parametrize(("kind", "new_key"), [(Uniform, "position"), (Mixture, "positions")])
def test_a_state_of_the_first_release_continues_alike(kind, new_key):
    first, second = Run(kind).curriculum, Run(kind).curriculum
    first.draw(17)
    second.load_state_dict({key: value for key, value in first.state_dict().items() if key != new_key})
    assert second.draw(20) == first.draw(20)


def test_a_new_rows_value_comes_from_all_rows_and_earlier_advantages_stay():
    def row(name, reward):
        return task(name, solution="x", reward=reward)

    rollout, rows = Labelled(less_value=True), [row("low", 0), row("high", 1), row("new", 2)]
    rollout.check(rows[:2])
    rollout.start(rows[:2])
    rollout.check(rows[2:])
    rollout.add_tasks(rows[2:])
    # The mean reward is 1/2 before the addition, and 1 after it.
    assert [[advantage for _, _, advantage in rollout.replies(each)[0]] for each in rows] == [[], [0.5], [1]]


def test_no_held_out_reward_enters_the_value_of_a_training_row():
    rows = [task(str(number), solution="x", reward=reward) for number, reward in enumerate((0, 0.6, 1, 1))]
    rollout = Labelled(less_value=True)
    rollout.check(rows)
    rollout.start(rows[:2])
    # The mean is 0.3 over the training rows, and 0.65 over all.
    assert [advantage for _, _, advantage in rollout.replies(rows[1])[0]] == [0.3]
    assert rollout.roll_out(plan(rows[:2])).metrics["data/too_long"] == 0


def test_a_curriculum_that_selects_from_a_history_refuses_new_tasks(tmp_path):
    visits = [{"task_id": "a", "attempts": 2, "correct": correct} for correct in (0, 1)]
    (tmp_path / "history.jsonl").write_text("".join(json.dumps(visit) + "\n" for visit in visits))
    with pytest.raises(ConfigError, match="Tasks cannot be added under the curriculum HistoricalVariance"):
        Run(lambda: HistoricalVariance(str(tmp_path))).add_tasks(1)
