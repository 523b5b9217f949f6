"""Which groups the strategies with a pool train on, and which they carry over."""

import pytest

from components.rollouts.asynchronous import Asynchronous
from components.rollouts.partial import PartialRollout
from tests.plans import Scripted, plan, task


class Slow(Scripted):
    """An episode finishes after as many calls of `advance` as its task's name says."""

    def __init__(self):
        super().__init__()
        self.running, self.advances, self.rest = {}, 0, None

    def start(self, episodes, decoding, budget=None):
        for episode in episodes:
            if not episode.finished:
                self.running.setdefault(episode.seed, (episode, decoding, self.advances + int(episode.task.id)))

    def is_running(self, episode):
        return episode.seed in self.running

    def advance(self):
        self.advances += 1
        stopped = []
        for episode, decoding, end in list(self.running.values()):
            if end <= self.advances:
                self.generate([episode], decoding)
                del self.running[episode.seed]
                stopped.append(episode)
        return stopped

    def pause_for_update(self, rest):
        self.rest = [group.task.id for group in rest]


@pytest.mark.parametrize(
    ("rollout", "trained", "rest", "advances"),
    [
        (PartialRollout(), ["3", "1"], ["9", "5"], 3),
        (Asynchronous(max_staleness=1), ["3", "1"], ["9", "5"], 3),
        (Asynchronous(max_staleness=0), ["9", "3"], [], 9),
    ],
)
def test_a_step_waits_only_for_a_batch_and_hands_the_rest_to_the_sampler(rollout, trained, rest, advances):
    sampler = Slow()
    groups = rollout.roll_out(plan([task(name) for name in "9351"], sampler, prompts=2)).groups
    assert ([group.task.id for group in groups], sampler.rest, sampler.advances) == (trained, rest, advances)


def test_a_group_beyond_the_staleness_bound_is_sampled_again_and_its_tokens_are_counted():
    rollout, sampler, tasks = Asynchronous(max_staleness=1), Slow(), [task("1"), task("4")]
    rollout.roll_out(plan(tasks, sampler, prompts=1))
    rollouts = rollout.roll_out(plan(tasks, sampler, prompts=1, step=3, seed=3))
    # The four responses to the slow task, of one token each, date from step 1.
    assert (rollouts.discarded_tokens, sampler.rest, [each.since for each in rollout.pool]) == (4, ["4"], [3])
