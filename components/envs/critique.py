"""Critique-RL (Xi et al. 2025): the policy critiques a frozen actor's answer."""

from dataclasses import dataclass

from components.envs.attempts import VerifiedAttempts
from components.envs.base import Ask, Asks, Prompt, Step
from components.models.role import filled
from components.rewards.verdicts import CritiqueVerdict
from components.types import Message, Task
from components.utils.bounds import NonNegative, PositiveInt
from components.utils.thinking import without_thinking

_QUESTION = (
    "{prompt}\n\nA response:\n{response}\n\n"
    "Check the response, and say how to mend any fault. End with True if it is right, and with False if not."
)


@dataclass
class CritiqueGame(VerifiedAttempts):
    """`models.actor` answers the task, and the policy's critique ends on a verdict. A wrong or absent one earns -1.

    A right one earns 1. With `revises`, the actor then revises greedily from the critique, and a right verdict earns
    `verdict` + 1 if the revision is right.
    """

    revises: bool = False
    verdict: NonNegative = 0.2
    actor_tokens: PositiveInt = 256
    question: str = _QUESTION
    revise: str = "A critique of your response:\n{critique}\n\nGive your response again, mended if need be."
    roles = ("actor",)

    def reset(self, task: Task, seed: int) -> Asks[Prompt]:  # type: ignore[override]
        super().reset(task, seed)
        self._response = (yield Ask("actor", task.messages, self.actor_tokens, temperature=1.0)).text
        return filled(self.question, prompt=task.prompt_text, response=self._response)

    def step(self, action: str) -> Asks[Step]:
        was_right, critique = self._is_right(self._response), without_thinking(action)
        metrics = {"actor_right": float(was_right)}
        if not CritiqueVerdict().grade(critique, was_right).correct:
            return Step(reward=-1.0, done=True, correct=False, metrics=metrics)
        if not self.revises:
            return Step(reward=1.0, done=True, correct=True, metrics=metrics)
        later: list[Message] = [
            {"role": "assistant", "content": self._response},
            {"role": "user", "content": filled(self.revise, critique=critique)},
        ]
        is_right = self._is_right((yield Ask("actor", [*self._task.messages, *later], self.actor_tokens)).text)
        return Step(
            reward=self.verdict + is_right, done=True, correct=True, metrics=metrics | {"revision_right": is_right}
        )

    def cut_short(self) -> Step:
        return Step(reward=-1.0, correct=False)
