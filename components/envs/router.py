"""Router-R1 (Zhang et al. 2025): the policy answers by asking other models, each of which has a price."""

from dataclasses import dataclass

from components.envs.base import Ask, Asks, Env, Step
from components.errors import ConfigError
from components.rewards.answers.blocks import tagged
from components.types import Message, Task, text_of
from components.utils.bounds import NonNegative, PositiveInt
from components.utils.thinking import without_thinking

_USAGE = (
    "Answer the question. You can ask another model up to {calls} times, with <search>MODEL: QUESTION</search>, and "
    "its reply follows between <information> and </information>. The models, with their prices for a token: {models}. "
    "Then give only the answer, as in <answer>Lima</answer>."
)


@dataclass
class Router(Env):
    """`prices` names the `models` that can be asked, in up to `max_calls` calls. reward=router reads what they cost.

    A reply with neither a call nor an answer, or a call to an unknown model or beyond the limit, ends the episode.
    """

    prices: dict[str, NonNegative | None]
    max_calls: PositiveInt = 4
    reply_tokens: PositiveInt = 600
    stop = ("</search>", "</answer>")

    def __post_init__(self) -> None:
        self.roles = tuple(name for name, price in self.prices.items() if price is not None)
        if not self.roles:
            raise ConfigError("The router has no model to ask. Add env.prices.NAME=PRICE and models.NAME.path=MODEL.")

    def reset(self, task: Task, seed: int) -> list[Message]:
        self._cost, self._calls = 0.0, 0
        usage = _USAGE.format(
            calls=self.max_calls, models=", ".join(f"{name} ({self.prices[name]:g})" for name in self.roles)
        )
        *earlier, last = task.messages
        return [*earlier, last | {"content": f"{usage}\n\n{text_of(last['content'])}"}]

    def step(self, action: str) -> Asks[Step]:
        said = without_thinking(action)
        if tagged(said, "answer"):
            return Step(done=True, metrics=self._metrics(is_bad=False))
        name, _, query = next(iter(tagged(said, "search")), "").partition(":")
        role = next((role for role in self.roles if role.casefold() == name.strip().casefold()), None)
        if not (role and query.strip() and self._calls < self.max_calls):
            return Step(done=True, correct=False, valid=False, metrics=self._metrics(is_bad=True))
        answer = yield Ask(role, query.strip(), self.reply_tokens)
        self._cost, self._calls = self._cost + answer.tokens * (self.prices[role] or 0), self._calls + 1
        return Step(f"\n<information>{answer.text}</information>\n", calls=1, metrics=self._metrics(is_bad=False))

    def cut_short(self) -> Step:
        return Step(correct=False, metrics=self._metrics(is_bad=True))

    def _metrics(self, *, is_bad: bool) -> dict[str, float]:
        return {"cost": self._cost, "bad_format": float(is_bad)}
