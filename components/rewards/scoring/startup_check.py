"""The start-up check: what a reward gives to the reference, and to responses that take no skill."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from string import ascii_uppercase

from components.data.cells import UnfitRow
from components.errors import RunError
from components.models.run_context import RunContext
from components.rewards.base import Reward
from components.rewards.multiple_choice import options_of
from components.rewards.scoring.failures import score_safely
from components.types import Author, Episode, Failure, Group, Score, StopReason, Task
from components.utils.seeds import derive_seed
from components.utils.thinking import opens_think

REFERENCE, NOTHING = "the reference", "nothing"
_FILLER = "Let me think about this carefully, step by step, and check it again. "
_MOST_OPTIONS = 10
_WAY_OUT = "guard.check_reward=0 starts the run without this check."


def earnings(
    reward: Reward, run_context: RunContext, tasks: Sequence[Task], count: int, longest: int
) -> dict[str, float | None]:
    """By the name of each response, its mean reward on `count` tasks, or None where it was never scored.

    Raises `RunError` where the reward fails on the reference, or a verifier cannot tell that from an empty response.
    """
    for part, own_tasks in reward.verifying_parts(tasks):
        _require_a_difference(part, _spread(own_tasks, count))
    chosen = _spread(tasks, count)
    answers = list(dict.fromkeys(task.answer for task in [*chosen, *tasks[:1000]] if task.answer))[:_MOST_OPTIONS]
    filler = run_context.text.decode(run_context.text.tokens(_FILLER * longest)[:longest])
    named: list[tuple[str, Episode]] = []
    groups = []
    for task, prompt in zip(chosen, run_context.text.encode(chosen), strict=True):
        asked = task.prompt if isinstance(task.prompt, str) else str(task.prompt[-1]["content"])
        responses = {REFERENCE: reward.reference(task), NOTHING: "", "the prompt repeated": asked}
        responses |= {"every option listed": _every_option(task, answers), "a very long response": filler}
        own = {
            name: _episode(run_context, task, prompt, text, longest)
            for name, text in responses.items()
            if text is not None
        }
        groups.append(Group(task, list(own.values())))
        named += own.items()
    if reward.min_samples > 1:
        run_context.score(groups)
    else:
        # A function of a whole batch that raises on one kind of response must not take the other kinds with it.
        for kind in dict.fromkeys(name for name, _ in named):
            run_context.score([Group(episode.task, [episode]) for name, episode in named if name == kind])
    _require_no_error(named)
    rewards = {name: [each.score.reward for other, each in named if other == name] for name, _ in named}
    scored = {name: [value for value in values if value is not None] for name, values in rewards.items()}
    return {name: fmean(values) if values else None for name, values in scored.items()}


def warnings_about(earned: dict[str, float | None]) -> Iterator[str]:
    """What the result of `earnings` shows that may be wrong with the reward."""
    scored = {name: value for name, value in earned.items() if value is not None}
    if (reference := scored.pop(REFERENCE, None)) is None:
        return
    if scored.get(NOTHING) == reference:
        yield (
            "The reference earns the same as nothing. That is expected if the reward asks for a format, such as "
            "`#### 72`, and the data has the bare answer. Otherwise mend the reward."
        )
        if better := [name for name, value in scored.items() if value > reference]:
            yield f"Take care: more than the reference is earned by {', '.join(better)}."
    elif as_good := [name for name, value in scored.items() if value >= reference]:
        yield f"Take care: as much as the reference is earned by {', '.join(as_good)}."


def _spread(tasks: Sequence[Task], count: int) -> Sequence[Task]:
    return tasks[:: max(1, len(tasks) // count)][:count]


def _require_a_difference(reward: Reward, tasks: Sequence[Task]) -> None:
    for task in tasks:
        if not (reference := reward.reference(task)):
            continue
        opening = "</think>" if opens_think(task.prompt_text) else ""
        right, empty = score_safely(reward, [Episode(task, response=opening + text) for text in (reference, "")])
        if right.failure is Failure.ERROR:
            raise _failed_on(REFERENCE, task, right)
        if right.reward is not None and empty.reward is not None and right.reward <= empty.reward:
            reason = f" ({right.detail})" if right.detail else ""
            raise RunError(
                f"{type(reward).__name__} cannot tell the reference of {task.origin or task.id} from an empty "
                f"response: they earn {right.reward:g} and {empty.reward:g}{reason}. "
                f"The reference is {textwrap.shorten(reference, 200)!r}. "
                f"Mend the row or choose another reward. {_WAY_OUT}"
            )


def _require_no_error(named: Sequence[tuple[str, Episode]]) -> None:
    """Raise if the reward failed on the reference or on everything.

    The other test responses may well be unlike the policy's.
    """
    failed = [(name, episode) for name, episode in named if episode.score.failure is Failure.ERROR]
    for name, episode in failed:
        if name == REFERENCE:
            raise _failed_on(REFERENCE, episode.task, episode.score)
    if failed and len(failed) == len(named):
        _, episode = failed[0]
        raise _failed_on("every response that was tried", episode.task, episode.score)


def _failed_on(response: str, task: Task, score: Score) -> RunError:
    where = task.origin or task.id
    return RunError(f"The reward failed on {response} for {where}: {score.detail}\nMend the reward. {_WAY_OUT}")


def _every_option(task: Task, answers: Sequence[str]) -> str | None:
    """The row's options or, without any, its own answer among those of other rows."""
    options = []
    with suppress(UnfitRow):
        options = [f"{letter}. {text}" for letter, text in zip(ascii_uppercase, options_of(task), strict=False)]
    options = options or sorted({*answers, task.answer} if task.answer else ())
    return f"The answer is {' or '.join(options)}." if len(options) > 1 else None


def _episode(run_context: RunContext, task: Task, prompt: list[int], text: str, longest: int) -> Episode:
    tokens = run_context.text.tokens(text)
    stop_reason = StopReason.LENGTH if text and _FILLER.startswith(text[: len(_FILLER)]) else StopReason.STOP
    episode = Episode(task, derive_seed("trick", task.id, text), stop_reason=stop_reason)
    episode.response = run_context.text.as_response(text)
    episode.append(prompt, Author.PROMPT)
    episode.demonstrate([*tokens, run_context.text.end_token][:longest])
    return episode
