"""What a reward gives to the reference, and to responses that take no skill."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from string import ascii_uppercase

from components.assessor import Assessor
from components.data.cells import UnfitRow
from components.rewards.base import Reward
from components.rewards.multiple_choice import options_of
from components.seeds import derive_seed
from components.types import Author, Episode, Group, StopReason, Task

REFERENCE = "the reference"
_FILLER = "Let me think about this carefully, step by step, and check it again. "
_MOST_OPTIONS = 10


def earnings(
    reward: Reward, assessor: Assessor, tasks: Sequence[Task], count: int, longest: int
) -> dict[str, float | None]:
    """By the name of each response, its mean reward on `count` tasks, or None where it was never scored."""
    chosen = tasks[:: max(1, len(tasks) // count)][:count]
    answers = list(dict.fromkeys(task.answer for task in [*chosen, *tasks[:1000]] if task.answer))[:_MOST_OPTIONS]
    filler = assessor.text.decode(assessor.text.tokens(_FILLER * longest)[:longest])
    named: list[tuple[str, Episode]] = []
    groups = []
    for task, prompt in zip(chosen, assessor.text.encode(chosen), strict=True):
        asked = task.prompt if isinstance(task.prompt, str) else str(task.prompt[-1]["content"])
        responses = {REFERENCE: reward.reference(task), "nothing": "", "the prompt repeated": asked}
        responses |= {"every option listed": _every_option(task, answers), "a very long response": filler}
        own = {
            name: _episode(assessor, task, prompt, text, longest)
            for name, text in responses.items()
            if text is not None
        }
        groups.append(Group(task, list(own.values())))
        named += own.items()
    assessor.score(groups)
    rewards = {name: [each.score.reward for other, each in named if other == name] for name, _ in named}
    scored = {name: [value for value in values if value is not None] for name, values in rewards.items()}
    return {name: fmean(values) if values else None for name, values in scored.items()}


def as_good_as_the_reference(earned: dict[str, float | None]) -> list[str]:
    if (reference := earned.get(REFERENCE)) is None:
        return []
    return [name for name, value in earned.items() if name != REFERENCE and value is not None and value >= reference]


def _every_option(task: Task, answers: Sequence[str]) -> str | None:
    """The row's options or, without any, its own answer among those of other rows."""
    options = []
    with suppress(UnfitRow):
        options = [f"{letter}. {text}" for letter, text in zip(ascii_uppercase, options_of(task), strict=False)]
    options = options or sorted({*answers, task.answer} if task.answer else ())
    return f"The answer is {' or '.join(options)}." if len(options) > 1 else None


def _episode(assessor: Assessor, task: Task, prompt: list[int], text: str, longest: int) -> Episode:
    tokens = assessor.text.tokens(text)
    stop_reason = StopReason.LENGTH if text and _FILLER.startswith(text[: len(_FILLER)]) else StopReason.STOP
    episode = Episode(task, derive_seed("trick", task.id, text), response=text, stop_reason=stop_reason)
    episode.append(prompt, Author.PROMPT)
    episode.demonstrate([*tokens, assessor.text.end_token][:longest])
    return episode
