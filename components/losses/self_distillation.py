"""Self-distillation: the teacher is the reference model, and reads a prompt that holds a solution."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from components.data.cells import column
from components.errors import ConfigError, DataError
from components.losses.base import Loss, Term, TokenStats
from components.losses.distillation import POLICY_LOGPROBS, jensen_shannon
from components.losses.pairs import spread_over
from components.models.role import filled
from components.models.run_context import RunContext
from components.types import Episode, Group
from components.types.needs import Key, Need, Of, Prepared
from components.utils.bounds import Positive, PositiveInt, Share

if TYPE_CHECKING:
    from torch import Tensor

HAS_TEACHER = Prepared("has a teacher")
TEACHER_SAMPLED = Of(Need.REFERENCE, Need.LOGPROBS, hinted=True)
TEACHER_ALL = Of(Need.REFERENCE, POLICY_LOGPROBS, hinted=True)


@dataclass(frozen=True)
class SelfDistillation(Loss):
    """The base class of losses whose teacher is the reference with more in its prompt. A subclass implements `hint`."""

    share: Share = 1.0
    top_k: PositiveInt | None = None
    sampled_only: bool = False
    cap: Positive = 2.0
    reads_advantages = False
    replaces_prompts = True

    def __post_init__(self) -> None:
        if self.sampled_only and (self.share != 1 or self.top_k):
            raise ConfigError(
                "algo.loss.sampled_only estimates the reverse KL alone, and takes neither another share nor top_k. "
                "Set algo.loss.sampled_only=false."
            )

    @property
    def needs(self) -> tuple[Key, ...]:
        return (HAS_TEACHER, TEACHER_SAMPLED) if self.sampled_only else (HAS_TEACHER, POLICY_LOGPROBS, TEACHER_ALL)

    @abstractmethod
    def hint(self, episode: Episode, group: Group) -> str | None:
        """What is appended to the teacher's prompt, or None if the episode is not to be trained on."""

    def prepare(self, groups: Sequence[Group], run_context: RunContext) -> None:
        for group in groups:
            for episode in group.scored:
                hint = None if episode.contexts else self.hint(episode, group)
                episode.teacher_prompt = run_context.hinted_prompt(episode, hint) if hint else None
        spread_over(groups, HAS_TEACHER, lambda episode: episode.teacher_prompt is not None)

    def __call__(self, tokens: TokenStats) -> Term:
        if self.sampled_only:
            divergence = (tokens.logprobs - tokens[TEACHER_SAMPLED]).detach()
            values = divergence * tokens.logprobs
        else:
            values = divergence = self._divergence(tokens[POLICY_LOGPROBS], tokens[TEACHER_ALL].detach())
        taught = tokens[HAS_TEACHER]
        weights = taught * tokens.ratio.detach().clamp(max=self.cap)
        return Term(weights * values, {"teacher/kl": taught * divergence, "teacher/coverage": taught})

    def _divergence(self, own: Tensor, teacher: Tensor) -> Tensor:
        if self.top_k:
            own, kept = own.topk(min(self.top_k, own.shape[1]))
            own, teacher = own.log_softmax(dim=1), teacher.gather(1, kept).log_softmax(dim=1)
        return jensen_shannon(own, teacher, self.share)


@dataclass(frozen=True)
class Sdft(SelfDistillation):
    """L = sg(min(r, cap)) × the divergence of `distillation`, over the policy's `top_k` tokens, each renormalised.

    The teacher is the reference, which is shown the row's `privileged_context`, or else its solution or answer.
    """

    share: Share = 0.5
    top_k: PositiveInt | None = 100
    template: str = "\n\n{context}"
    reads_solutions = True

    def hint(self, episode: Episode, group: Group) -> str:
        task = episode.task
        if not (context := column(task, "privileged_context") or task.solution or task.answer):
            raise DataError(
                f"{task.origin or task.id}: sdft has nothing to show its teacher. Give each row a solution."
            )
        return filled(self.template, context=context)


@dataclass(frozen=True)
class Sdpo(SelfDistillation):
    """L = sg(min(r, cap) (lp - the teacher's lp)) lp. The teacher is the reference, shown another sample's success.

    With `feedback` it is also shown what the reward says about the failure. An episode with neither has no loss.
    """

    sampled_only: bool = True
    feedback: bool = False
    solution_template: str = "\n\nHere is a correct solution:\n\n{solution}"
    feedback_template: str = "\n\nAn earlier attempt failed, with this feedback:\n\n{feedback}"
    closing: str = "\n\nNow solve the question yourself."
    reads_success_rate = True

    def hint(self, episode: Episode, group: Group) -> str | None:
        solved = (other for other in group.scored if other is not episode and other.score.succeeded)
        parts = [filled(self.solution_template, solution=other.response) for other in solved][:1]
        said = "\n".join(filter(None, [episode.score.detail, *episode.score.notes.values()]))
        if self.feedback and said and not episode.score.succeeded:
            parts.append(filled(self.feedback_template, feedback=said))
        return "".join([*parts, self.closing]) if parts else None
