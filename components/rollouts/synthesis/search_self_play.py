"""Search self-play (Lu et al. 2025): the policy searches to write a question for an answer, and then to solve it."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from components.data.fingerprint import task_id
from components.models.role import filled
from components.rewards.answers.blocks import tagged
from components.rewards.qa import normalised
from components.rewards.rows import said
from components.rewards.scoring.failures import refuse_tasks
from components.rollouts.base import GroupRequest, Rollouts, RolloutStrategy, StepPlan
from components.types import AuxiliaryBatch, Episode, Group, Score, Task
from components.utils.bounds import Count, PositiveInt
from components.utils.seeds import derive_seed

_PROPOSAL = (
    "Write a hard question whose one answer is: {answer}\nSearch at least {searches} times for facts that lead to it. "
    "Then give the question, which must not contain the answer, between <answer> and </answer>."
)
_READING = "{passages}\n\nAnswer from these passages, in a few words: {question}"
_LONGEST_QUESTION, _READER_TOKENS = 1000, 32


class SearchSelfPlay(RolloutStrategy):
    """For each drawn task's answer the policy writes one question, and then samples a group of solutions to it.

    A question is valid with `min_words` words, without the answer, after `min_searches` searches of which none is a
    repeat, and if `models.reader` answers it from what was retrieved, mixed with that of `distractors` other proposals.
    The proposer has A = R = 1 - p, or 0 for an invalid question, whose place a recent valid one takes.
    """

    roles = ("reader",)
    needs_environment, proposes_tasks = True, True

    def __init__(
        self,
        min_words: PositiveInt = 10,
        min_searches: Count = 2,
        distractors: Count = 4,
        forget_every: PositiveInt = 10,
        prompt: str = _PROPOSAL,
    ) -> None:
        self.min_words, self.min_searches, self.distractors = min_words, min_searches, distractors
        self.forget_every, self.prompt = forget_every, prompt
        self._recent: list[Task] = []

    def check(self, tasks: Sequence[Task]) -> None:
        faults = [(task, "the answer is missing") for task in tasks if not task.answer]
        refuse_tasks(faults, "search_self_play writes a question for each row's answer", "Give each row one.")

    def adjust(self, plan: StepPlan) -> StepPlan:
        if plan.step % self.forget_every == 0:
            self._recent = []
        return plan

    def roll_out(self, plan: StepPlan) -> Rollouts:
        drawn = plan.draw(plan.prompts)
        proposals = self._proposals(drawn, plan)
        questions = self._answerable(proposals, plan)
        tasks = {place: _task(question, drawn[place]) for place, question in questions.items()}
        admissions = plan.propose(list(tasks.values()))
        tasks = {place: task for (place, task), each in zip(tasks.items(), admissions, strict=True) if each.is_usable}
        rng = random.Random(plan.seeds(1)[0])
        solved = [tasks.get(place) or rng.choice(self._recent or [task]) for place, task in enumerate(drawn)]
        self._recent += tasks.values()
        groups = plan.sampler.sample([plan.request(task, plan.samples) for task in solved])
        for place, (proposal, group) in enumerate(zip(proposals, groups, strict=True)):
            reward = 0.0 if place not in tasks else None if group.pass_rate is None else 1 - group.pass_rate
            proposal.score, proposal.role = Score(reward), "proposer"
        rewards = [each.score.reward for each in proposals if each.score.reward is not None]
        batch = AuxiliaryBatch([Group(each.task, [each]) for each in proposals], own_step=False, advantages=rewards)
        return Rollouts(groups, auxiliary=[batch], metrics={"tasks/valid_share": len(tasks) / max(len(drawn), 1)})

    def question_of(self, proposal: Episode) -> str | None:
        """The proposal's question, if it passes the rules that need no model."""
        question = next(reversed(tagged(said(proposal), "answer")), "").strip()
        calls = (each.action for each in proposal.exchanges if each.calls > each.failed_calls)
        searches = [" ".join(normalised(next(reversed(tagged(action, "search")), action))) for action in calls]
        has_searched = len(set(searches)) == len(searches) >= self.min_searches
        is_whole = len(question.split()) >= self.min_words and len(question) <= _LONGEST_QUESTION
        return question if has_searched and is_whole and not _contains(question, proposal.task.answer) else None

    def state_dict(self) -> dict[str, Any]:
        return {"recent": [task.to_plain() for task in self._recent]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._recent = list(map(Task.from_plain, state["recent"]))

    def _proposals(self, drawn: Sequence[Task], plan: StepPlan) -> list[Episode]:
        prompts = (filled(self.prompt, answer=task.answer, searches=self.min_searches) for task in drawn)
        asked = (replace(task, prompt=prompt, images=()) for task, prompt in zip(drawn, prompts, strict=True))
        groups = plan.sampler.open([GroupRequest(task, plan.seeds(1), plan.decoding) for task in asked])
        proposals = [group.episodes[0] for group in groups]
        plan.sampler.generate(proposals, plan.decoding)
        plan.sampler.discard(proposals)
        return proposals

    def _answerable(self, proposals: Sequence[Episode], plan: StepPlan) -> dict[int, str]:
        questions = {place: question for place, each in enumerate(proposals) if (question := self.question_of(each))}
        retrieved = [[exchange.observed for exchange in each.exchanges if exchange.calls] for each in proposals]
        prompts = []
        for place, question in questions.items():
            rng = random.Random(derive_seed(proposals[place].seed, "read"))
            others = retrieved[:place] + retrieved[place + 1 :]
            mixed = [
                text
                for own in [retrieved[place], *rng.sample(others, min(self.distractors, len(others)))]
                for text in own
            ]
            prompts.append(filled(_READING, passages="\n".join(rng.sample(mixed, len(mixed))), question=question))
        replies = plan.sampler.role("reader").generate(
            prompts, plan.seeds(len(prompts)), _READER_TOKENS, temperature=0.0
        )
        pairs = zip(questions.items(), replies, strict=True)
        return {
            place: question
            for (place, question), reply in pairs
            if _contains(said(reply), proposals[place].task.answer)
        }


def _contains(text: str, answer: str | None) -> bool:
    return f" {' '.join(normalised(answer or ''))} " in f" {' '.join(normalised(text))} "


def _task(question: str, source: Task) -> Task:
    return Task(task_id(question, source.answer), question, source.answer, category=source.category, origin="self-play")
