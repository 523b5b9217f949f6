"""A model's critique of a response, which ends in a verdict."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from components.models.role import Role, filled
from components.rewards.rows import said
from components.types import Task

_CRITIQUE = "{prompt}\n\nA response:\n{response}\n\nCheck the response step by step. If it is wrong, say what is right."
_VERDICT = "So is the response right? Reply with Yes or No."


@dataclass(frozen=True)
class Critique:
    question: str
    """What the critic was asked."""
    text: str
    approves: bool

    @property
    def with_verdict(self) -> str:
        return f"{self.text}\n\nConclusion: {'right' if self.approves else 'wrong'}."


def critiques(critic: Role, pairs: Sequence[tuple[Task, str]], seeds: Sequence[int], max_tokens: int) -> list[Critique]:
    """One for each task and response. The verdict is drawn from the critic's Yes and No, so there always is one."""
    questions = [filled(_CRITIQUE, prompt=task.prompt_text, response=response) for task, response in pairs]
    texts = [said(reply).strip() for reply in critic.generate(questions, seeds, max_tokens)]
    dialogues = [
        Task(
            "",
            [
                {"role": role, "content": content}
                for role, content in zip(("user", "assistant", "user"), turns, strict=True)
            ],
        )
        for turns in ((question, text, _VERDICT) for question, text in zip(questions, texts, strict=True))
    ]
    chances = critic.choice_probabilities(dialogues, ("Yes", "No"))
    return [
        Critique(question, text, bool(random.Random(seed).random() < chance[0]))
        for question, text, seed, chance in zip(questions, texts, seeds, chances, strict=True)
    ]
