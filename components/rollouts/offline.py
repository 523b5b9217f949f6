"""Episodes that are read from the data instead of sampled."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from components.data.cells import UnfitRow
from components.data.given import (
    Response,
    advantages_over_values,
    demonstrated,
    demonstrations,
    labelled_responses,
    pair_of,
)
from components.judges.encoding import encode_dialogue
from components.models.chat.given_replies import given_episode, write_response
from components.models.chat.prompts import PromptFormat
from components.rewards.scoring.failures import refuse_tasks
from components.rollouts.base import Rollouts, RolloutStrategy, Sampler, StepPlan
from components.types import Author, Episode, GivenResponse, Group, Score, StopReason, Task
from components.utils.notices import notice

Reply = tuple[Task, Response, float]
"""A prompt, a response to it, and its reward."""


class Offline(RolloutStrategy):
    """The base class of strategies that read responses from the data. Rows that exceed the context are skipped."""

    reads_rows = True
    samples, gives = False, True
    advice: ClassVar[str]
    """What the error message tells the user to do about rows that cannot be used."""

    @abstractmethod
    def replies(self, task: Task) -> list[list[Reply]]:
        """The row's responses, as one list for each group that it gives. Raises `UnfitRow` if it has none."""

    def check(self, tasks: Sequence[Task]) -> None:
        faults = []
        for task in tasks:
            try:
                self.replies(task)
            except UnfitRow as fault:
                faults.append((task, str(fault)))
        refuse_tasks(faults, "There is nothing to train on", self.advice)

    def roll_out(self, plan: StepPlan) -> Rollouts:
        tasks = plan.draw(plan.prompts)
        groups = self.given(tasks, plan.sampler)
        for group in groups:
            for episode, seed in zip(group.episodes, plan.seeds(len(group.episodes)), strict=True):
                episode.seed = seed
        too_long = {task.id for task in tasks if any(self.replies(task))} - {group.task.id for group in groups}
        return Rollouts(groups, metrics={"data/too_long": len(too_long)})

    def sources(self, task: Task) -> list[GivenResponse]:
        """The row's responses that this strategy trains on. Each one names the columns that it was read from."""
        return [task.given[role] for role in ("chosen", "rejected") if role in task.given]

    def given(self, tasks: Sequence[Task], sampler: Sampler) -> list[Group]:
        groups, context = [], sampler.text.context
        for task, replies in ((row, replies) for row in tasks for replies in self.replies(row)):
            episodes = [
                replace(self.episode(asked, response, sampler.text), score=Score(reward))
                for asked, response, reward in replies
            ]
            if context and any(longest_sequence(episode) > context for episode in episodes):
                notice("Rows that do not fit the model's context are left out. `data/too_long` counts them.")
            elif episodes:
                groups.append(Group(task, episodes))
        return groups

    def episode(self, task: Task, response: Response, text: PromptFormat) -> Episode:
        """Encode a response as an episode."""
        return given_episode(text, write_response(text, task, response))


class Demonstrations(Offline):
    """Trains on each row's conversation, or else on its solution, response, chosen response or answer.

    Each reply of the assistant is trained after the conversation up to it, as the chat template renders that. Shared
    prefixes are computed once.
    """

    advice = "Give each row a `completion`, a `solution` or an `answer`, or `messages` that end with the assistant's."

    def replies(self, task: Task) -> list[list[Reply]]:
        return [[(asked, reply, 1.0) for asked, reply in demonstrations(task)]]

    def sources(self, task: Task) -> list[GivenResponse]:
        return [given] if (given := demonstrated(task)) else []


class Pairs(Offline):
    """Gives each row's chosen response the reward 1, and its rejected response the reward 0."""

    advice = "Give each row `chosen` and `rejected`. For rows with a `label`, see algo=kto."

    def replies(self, task: Task) -> list[list[Reply]]:
        chosen, rejected = pair_of(task)
        return [[(task, chosen, 1.0), (task, rejected, 0.0)]]


class RewardAugmented(Pairs):
    """Turns each pair into two, whose system prompts ask for the chosen and for the rejected response's score.

    The second pair is swapped. A pair with equal scores would then contradict itself, so it is not doubled.
    """

    advice = "Give each row `chosen`, `rejected`, `score_chosen` and `score_rejected`."

    def __init__(self, goal: str = "Give a response of the quality {score} out of 10.") -> None:
        self.goal = goal

    def replies(self, task: Task) -> list[list[Reply]]:
        texts, scores = pair_of(task), (task.columns.get("score_chosen"), task.columns.get("score_rejected"))
        if None in scores:
            raise UnfitRow("it has no scores")
        groups: list[list[Reply]] = []
        for score, (better, worse) in zip(dict.fromkeys(scores), (texts, texts[::-1]), strict=False):
            asked = _with_system(task, self.goal.replace("{score}", f"{score:g}"))
            groups.append([(asked, better, 1.0), (asked, worse, 0.0)])
        return groups


class ScoredPairs(Pairs):
    """Encodes pairs for a reward model: the whole dialogue, and one more token at which the head gives the score."""

    def episode(self, task: Task, response: Response, text: PromptFormat) -> Episode:
        shown = super().episode(task, response, text)
        episode = Episode(task, response=shown.response, stop_reason=StopReason.STOP, opening=shown.length - 1)
        if isinstance(response, str) and not task.tools:
            episode.append(encode_dialogue(text.tokenizer, task, response)["input_ids"], Author.PROMPT)
        else:
            last = write_response(text, task, response)[-1]
            episode.append(text.encode_rendered([task], [last.prompt + last.reply])[0], Author.PROMPT)
        episode.demonstrate([text.end_token])
        return episode


class Labelled(Offline):
    """Gives each row's response its label or score as the reward. A pair counts as a 1 and a 0.

    With `less_value`, the prompt's value is subtracted from the reward, and only responses above it are kept.
    """

    advice = "Give each row a `completion` and a `label` or a `reward`, or else `chosen` and `rejected`."

    def __init__(self, less_value: bool = False) -> None:
        self.less_value = less_value
        self._tasks: Sequence[Task] = []
        self._has_started = False
        self._advantages: dict[str, list[float]] = {}

    def check(self, tasks: Sequence[Task]) -> None:
        super().check(tasks)
        if self.less_value and not self._has_started:  # Later calls only check tasks before they are added.
            self._advantages = advantages_over_values(tasks)

    def start(self, tasks: Sequence[Task]) -> None:
        """The values of the training rows are estimated anew, so that no held-out reward enters them."""
        self._tasks, self._has_started = tasks, True
        if self.less_value:
            self._advantages |= advantages_over_values(tasks)

    def add_tasks(self, tasks: Sequence[Task]) -> None:
        """The values of new prompts are estimated from all rows so far. Earlier rows keep their advantages."""
        if self.less_value:
            self._tasks = [*self._tasks, *tasks]
            self._advantages = advantages_over_values(self._tasks) | self._advantages

    def replies(self, task: Task) -> list[list[Reply]]:
        responses = labelled_responses(task)
        if task.id not in self._advantages:
            return [responses]
        paired = zip(responses, self._advantages[task.id], strict=True)
        return [[(asked, response, advantage) for (asked, response, _), advantage in paired if advantage > 0]]

    def sources(self, task: Task) -> list[GivenResponse]:
        own = task.given.get("labelled") or task.given.get("response")
        return super().sources(task) or ([own] if own else [])


class PairsAndSamples(Pairs):
    """Adds batch.samples new responses to each row's pair. Their reward is 1/2, so they are never in the pair."""

    samples = True

    def roll_out(self, plan: StepPlan) -> Rollouts:
        rollouts = super().roll_out(plan)
        groups = rollouts.groups
        sampled = plan.sampler.sample([plan.request(each.task, plan.samples) for each in groups])
        for group, fresh in zip(groups, sampled, strict=True):
            group.episodes += [replace(each, score=Score(0.5, each.score.correct)) for each in fresh.episodes]
        return rollouts


def longest_sequence(episode: Episode) -> int:
    """The most tokens that the model reads at once for this episode."""
    return max(len(episode.context_at(turn.end, turn.start)) for turn in episode.turns)


def _with_system(task: Task, text: str) -> Task:
    messages = task.messages
    before = f"{messages.pop(0)['content']}\n" if messages[0]["role"] == "system" else ""
    return replace(task, prompt=[{"role": "system", "content": before + text}, *messages])
