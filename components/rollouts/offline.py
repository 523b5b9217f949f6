"""Episodes that are read from the data instead of sampled."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from components.data.cells import UnfitRow
from components.data.conversations import replies_in
from components.data.given import advantages_over_values, labelled_responses, pair_of
from components.judges.encoding import encode_dialogue
from components.notices import notice
from components.rewards.failures import refuse_tasks
from components.rollouts.base import RolloutStrategy, Sampler, StepPlan
from components.types import Author, Episode, Group, Message, Score, StopReason, Task

Reply = tuple[Task, str | Message, float]
"""A prompt, a response to it, and its reward."""


class Offline(RolloutStrategy):
    """A row with a response that is longer than sampling.max_tokens is left out, never cut."""

    samples, gives = False, True
    advice: ClassVar[str]

    @abstractmethod
    def replies(self, task: Task) -> list[list[Reply]]:
        """Those of each of the task's groups. Raises `UnfitRow`."""

    def check(self, tasks: Sequence[Task]) -> None:
        faults = []
        for task in tasks:
            try:
                self.replies(task)
            except UnfitRow as fault:
                faults.append((task, str(fault)))
        refuse_tasks(faults, "There is nothing to train on", self.advice)

    def roll_out(self, plan: StepPlan) -> list[Group]:
        tasks = plan.draw(plan.prompts)
        groups = self.given(tasks, plan.sampler)
        for group in groups:
            for episode, seed in zip(group.episodes, plan.seeds(len(group.episodes)), strict=True):
                episode.seed = seed
        plan.ledger.metrics["data/too_long"] = len({task.id for task in tasks} - {group.task.id for group in groups})
        return groups

    def given(self, tasks: Sequence[Task], sampler: Sampler) -> list[Group]:
        groups = []
        for task, replies in ((row, replies) for row in tasks for replies in self.replies(row)):
            texts = (
                said if isinstance(said, str) else sampler.text.as_written(asked, said) for asked, said, _ in replies
            )
            made = [self.episode(reply[0], text, sampler) for reply, text in zip(replies, texts, strict=True)]
            if None in made:
                notice("Rows with a response above sampling.max_tokens are left out. `data/too_long` counts them.")
            elif made:
                scored = zip(made, replies, strict=True)
                groups.append(Group(task, [replace(each, score=Score(reply[2])) for each, reply in scored if each]))
        return groups

    def episode(self, task: Task, response: str, sampler: Sampler) -> Episode | None:
        return sampler.demonstration(task, response, 0)


class Demonstrations(Offline):
    """Each row's solution, or else its chosen response or its answer. Of a conversation, every reply of the assistant.

    Each reply is an episode under the prompt that the chat template gives it, and what they share is computed once.
    """

    advice = "Give each row a `completion`, a `solution` or an `answer`, or `messages` that end with the assistant's."

    def replies(self, task: Task) -> list[list[Reply]]:
        if task.is_dialogue and isinstance(task.prompt, list) and not task.columns.get("chosen"):
            answered = task if task.solution or task.columns.get("tool_calls") else replace(task, solution=task.answer)
            return [[(asked, reply, 1.0) for asked, reply in replies_in(answered)]]
        last = task.solution or task.columns.get("chosen") or task.answer
        if not isinstance(last, str) or not last.strip():
            raise UnfitRow("it has no response")
        return [[(task, last, 1.0)]]


class Pairs(Offline):
    """Each row's chosen response with the reward 1, and its rejected one with 0."""

    advice = "Give each row `chosen` and `rejected`. For rows with a `label`, see algo=kto."

    def replies(self, task: Task) -> list[list[Reply]]:
        chosen, rejected = pair_of(task)
        return [[(task, chosen, 1.0), (task, rejected, 0.0)]]


class RewardAugmented(Pairs):
    """A pair becomes two: one whose system prompt asks for the chosen's score, and a swapped one for the rejected's.

    A pair with equal scores would contradict itself, and stays one.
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
    """Pairs as a reward model reads them: the whole dialogue, and one more token at which the head is read."""

    def episode(self, task: Task, response: str, sampler: Sampler) -> Episode | None:
        if not (shown := super().episode(task, response, sampler)):
            return None
        episode = Episode(task, response=response, stop_reason=StopReason.STOP, opening=shown.length - 1)
        episode.append(encode_dialogue(sampler.text.tokenizer, task, response)["input_ids"], Author.PROMPT)
        episode.demonstrate([sampler.text.end_token])
        return episode


class Labelled(Offline):
    """Each row's response with its label or score as the reward. A pair counts as a 1 and a 0.

    With less_value, the reward is that less the prompt's value, and only responses above it are kept.
    """

    advice = "Give each row a `completion` and a `label` or a `reward`, or else `chosen` and `rejected`."

    def __init__(self, less_value: bool = False) -> None:
        self.less_value = less_value
        self._advantages: dict[str, list[float]] = {}

    def check(self, tasks: Sequence[Task]) -> None:
        super().check(tasks)
        self._advantages = advantages_over_values(tasks) if self.less_value else {}

    def replies(self, task: Task) -> list[list[Reply]]:
        responses = labelled_responses(task)
        if task.id not in self._advantages:
            return [[(task, text, reward) for text, reward in responses]]
        paired = zip(responses, self._advantages[task.id], strict=True)
        return [[(task, text, advantage) for (text, _), advantage in paired if advantage > 0]]


class PairsAndSamples(Pairs):
    """Each row's pair, and batch.samples fresh responses. Those have the reward 1/2, so they are never the pair."""

    samples = True

    def roll_out(self, plan: StepPlan) -> list[Group]:
        groups = super().roll_out(plan)
        sampled = plan.sampler.sample([plan.order(each.task, plan.samples) for each in groups])
        for group, fresh in zip(groups, sampled, strict=True):
            group.episodes += [replace(each, score=Score(0.5, each.score.correct)) for each in fresh.episodes]
        return groups


def _with_system(task: Task, text: str) -> Task:
    messages = task.messages
    before = f"{messages.pop(0)['content']}\n" if messages[0]["role"] == "system" else ""
    return replace(task, prompt=[{"role": "system", "content": before + text}, *messages])
