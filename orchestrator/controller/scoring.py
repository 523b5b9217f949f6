"""Scoring groups within a deadline. A reward that is a model or runs in the sandbox is shared out over the ranks."""

from collections.abc import Sequence

from components.models.run_context import RunContext
from components.rewards.base import Reward, by_group
from components.rewards.scoring.scorer import Scorer, score_with
from components.types import Episode, Group, Score
from components.utils.messages import encode
from orchestrator.stopping.stop import Stop
from orchestrator.trainer.channel import PerRank
from orchestrator.trainer.rollout_work import RolloutWork

_OVERRUN = "Scoring one batch took longer than guard.max_score_time. Mend the reward or raise that, then resume."


class Scoring:
    def __init__(self, work: RolloutWork, stop: Stop, max_time: float | None) -> None:
        self._work, self._stop, self._max_time = work, stop, max_time
        self._can_share_out = work.channel.size > 1 and all(work.can_score())
        self._judge_tokens = 0
        self._scored_ahead: dict[int, Reward] = {}
        """By the seed of a group's first episode, the reward that has scored the group during an update."""

    def score(self, scorer: Scorer, groups: Sequence[Group], context: RunContext) -> None:
        """Set each episode's `score`."""
        due = [group for group in groups if self._scored_ahead.pop(_name(group), None) is not scorer.reward]
        episodes = [episode for group in due for episode in group.episodes]
        with self._stop.deadline(self._max_time, _OVERRUN):
            scorer.measure(due, context)
            if episodes:
                scorer.score(episodes, self._reward_scores)
        self._judge_tokens += sum(episode.score.judge_tokens for episode in episodes)

    def score_ahead(self, scorer: Scorer, groups: Sequence[Group], context: RunContext) -> None:
        """Score groups before a step asks for it. That step scores them again only if it has another reward."""
        self.score(scorer, groups, context)
        self._scored_ahead |= {_name(group): scorer.reward for group in groups}

    def take_judge_tokens(self) -> dict[str, int]:
        """The tokens that judges have used since the last call, as a metric."""
        spent, self._judge_tokens = self._judge_tokens, 0
        return {"tokens/judge": spent} if spent else {}

    def _reward_scores(self, reward: Reward, episodes: Sequence[Episode]) -> list[Score]:
        if not (self._can_share_out and reward is self._work.reward):
            return score_with(reward, episodes)
        groups, ranks = list(by_group(episodes)), self._work.channel.size
        tasks = {id(episode.task): episode.task for episode in episodes}
        plain = {key: task.to_plain() for key, task in tasks.items()}
        try:
            encode(plain)
        except TypeError:  # A column holds an object, such as a date.
            return score_with(reward, episodes)
        shares = [groups[len(groups) * rank // ranks : len(groups) * (rank + 1) // ranks] for rank in range(ranks)]
        sent = [[(plain[id(each.task)], each.to_plain()) for group in share for each in group] for share in shares]
        return [score for own in self._work.score(PerRank(sent)) for score in own]


def _name(group: Group) -> int:
    return group.episodes[0].seed if group.episodes else 0
