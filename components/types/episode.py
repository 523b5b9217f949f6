"""One attempt at a task, token by token."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from components.types.model_names import POLICY
from components.types.routes import Routes
from components.types.score import Score
from components.types.task import Message, Task
from components.types.tokens import RunLengthArray, Supports, TokenArray, TokenSequence
from components.types.turns import Author, Exchange, Source, StopReason, Turn

if TYPE_CHECKING:
    import numpy as np

    from components.types.needs import Key


_CONTAINERS = ("token_rewards", "turns", "measured", "exchanges", "contexts", "routes")


@dataclass(slots=True)
class Episode:
    """One attempt at a task: token ids exactly as they were sampled, only ever appended to.

    The arrays from `token_ids` to `versions` have one entry per token, the prompt's included, and take 9 bytes for it
    together. An image's tokens are negative: see `components.models.vision.image_tokens`.
    """

    task: Task
    seed: int = 0
    """The root of this episode's randomness. No other episode has it."""
    token_ids: TokenArray = field(default_factory=TokenArray.of_integers)
    authors: bytes = b""
    """The `Author` of each token."""
    logprobs: TokenArray = field(default_factory=TokenArray.of_floats)
    """The sampler's, at the token's temperature; 0 where nothing was sampled."""
    temperatures: RunLengthArray = field(default_factory=RunLengthArray.of_floats)
    versions: RunLengthArray = field(default_factory=RunLengthArray.of_integers)
    """How many steps the sampling policy had been trained for; -1 where nothing was sampled."""
    model: str = POLICY
    """The model whose tokens these are: `policy`, `models.NAME`, or another engine with the policy's tokenizer."""
    token_rewards: dict[int, float] = field(default_factory=dict)
    """The parts of the reward that belong to single tokens, by position. The rest belongs to the last token."""
    dense_rewards: TokenArray | None = None
    """Further such parts, from shapers that reward every token: one for each sampled token, from the first on."""
    turns: list[Turn] = field(default_factory=list)
    role: str | None = None
    """The part that the model played, where there are several: a game's player, or a proposer beside a solver."""
    sampling_prompt: list[int] | None = None
    """The prompt that it was sampled under, where that is not the one in `tokens`."""
    teacher_prompt: list[int] | None = None
    """The prompt that a model reads for `Of(…, hinted=True)`, such as one that shows a solution."""
    stop_reason: StopReason | None = None
    response: str = ""
    """The policy's tokens as text, for rewards and people; of a dialogue, the last reply. It is never encoded again."""
    score: Score = field(default_factory=lambda: Score(None))
    masked: bool = False
    """It counts in its group's baseline, but is in neither the loss nor its denominator."""
    measured: dict[Key, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    """The models' outputs from before the update, by need. Each array has an entry for each sampled token."""
    group: int = 0
    """The same for the episodes of one group."""
    source: Source = Source.SAMPLED
    opening: int = 0
    """How many tokens stand between the prompt and the first turn: the response's beginning, which is not trained."""
    parent: int | None = None
    """The seed of the episode that it branched off from."""
    inherited: int = 0
    """How many of its trained tokens are the parent's."""
    shown: str | list[Message] | None = None
    """The prompt that the environment gave, once it has begun."""
    exchanges: list[Exchange] = field(default_factory=list)
    contexts: dict[int, list[int]] = field(default_factory=dict)
    """By a turn's start, its context in sampling and training, where that differs from the tokens before it."""
    outcome: Score | None = None
    """The environment's own rewards, verdict and metrics, once it has ended."""
    routes: dict[int, Routes] = field(default_factory=dict)
    """The experts that sampled: under 0 for `token_ids`, and under its start for a turn that has a context."""
    supports: Supports | None = None
    """Under top-p or top-k, what each sampled token was chosen from."""

    def append(self, tokens: Sequence[int], author: Author) -> None:
        """Add tokens that the policy did not sample."""
        self._extend(tokens, author, array("f", [0.0]) * len(tokens), 1.0)
        self.versions = self.versions.followed_by_run(-1, len(tokens))

    def append_turn(
        self,
        tokens: Sequence[int],
        logprobs: Sequence[float],
        temperature: float,
        versions: Sequence[int],
        supports: Supports | None = None,
    ) -> None:
        """Add tokens that the policy sampled. After an abort they go on with the turn that it broke off."""
        if not len(tokens) == len(logprobs) == len(versions):
            raise ValueError(f"{len(tokens)} tokens came with {len(logprobs)} logprobs and {len(versions)} versions")
        if supports:
            self.supports = (self.supports or Supports()).between(0, self.length).followed_by(supports)
        start = self.turns.pop().start if self.stop_reason == StopReason.ABORTED else len(self.token_ids)
        self.turns.append(Turn(start, len(self.token_ids) + len(tokens)))
        if len(tokens):  # A response that is paused while it waits in the engine's queue has none.
            self._extend(tokens, Author.POLICY, logprobs, temperature)
            self.versions = self.versions.followed_by(versions)

    def add_routes(self, routes: Routes | None) -> None:
        """Keep what an engine reports with the latest turn's tokens. Earlier tokens keep the experts that they have."""
        start = self.turns[-1].start
        key = start if start in self.contexts else 0
        if routes is None or (self.sampling_prompt is not None and not key):  # Another prompt has other states.
            return
        routes = self.routes[key].completed_by(routes) if key in self.routes else routes
        self.routes[key] = routes.first(self._read_before(len(self.token_ids), key) - 1)

    def _read_before(self, position: int, key: int) -> int:
        """How many tokens stand before that position in the sequence that has this key in `routes`."""
        return len(self.contexts[key]) + position - key if key else position

    def demonstrate(self, tokens: Sequence[int]) -> None:
        """Add a teacher's tokens, to be trained on."""
        self.turns.append(Turn(len(self.token_ids), len(self.token_ids) + len(tokens)))
        self.append(tokens, Author.TEACHER)
        self.source = Source.GIVEN

    def reattribute(self, old: Author, new: Author) -> None:
        """Count the tokens of one author as another's."""
        self.authors = self.authors.replace(bytes([old]), bytes([new]))

    def branch(self, kept: int, seed: int, *, trained: bool = True) -> Episode:
        """An unfinished copy with the first `kept` sampled tokens. Untrained, they become its opening."""
        end = self.sampled[kept] if kept < self.length else len(self.token_ids)
        turns = [Turn(turn.start, min(turn.end, end)) for turn in self.turns if trained and turn.start < end]
        cut = next((turn for turn in self.turns if turn.start <= end < turn.end), None)
        context = self.context_at(end, cut.start) if cut and cut.start in self.contexts else None
        return Episode(
            self.task,
            seed,
            token_ids=self.token_ids.first(end),
            authors=self.authors[:end],
            logprobs=self.logprobs.first(end),
            temperatures=self.temperatures.first(end),
            versions=self.versions.first(end),
            model=self.model,
            turns=turns,
            sampling_prompt=self.sampling_prompt,
            stop_reason=StopReason.ABORTED if turns and turns[-1].end == end else None,
            group=self.group,
            source=self.source,
            opening=self.opening + (0 if trained else end - self.prompt_length),
            parent=self.seed,
            inherited=kept if trained else 0,
            shown=self.shown,
            exchanges=[exchange for exchange in self.exchanges if exchange.resume <= end],
            contexts={start: each for start, each in self.contexts.items() if start <= end}
            | ({end: context} if context else {}),
            routes={key: own.first(self._read_before(end, key) - 1) for key, own in self.routes.items() if key < end},
            supports=self.supports.between(0, kept) if self.supports and trained else None,
        )

    def after_prompt(self, prompt: Sequence[int]) -> Episode:
        """A copy, as a demonstration, whose turns follow that prompt in place of their own. It has no `contexts`."""
        start, copy = self.response_start, Episode(self.task, self.seed, model=self.model, source=Source.GIVEN)
        copy.append(prompt, Author.PROMPT)
        shift = len(prompt) - start
        copy.append(self.token_ids[start:], Author.TEACHER)
        copy.temperatures = copy.temperatures.first(len(prompt)).followed_by(self.temperatures[start:])
        copy.turns = [Turn(turn.start + shift, turn.end + shift) for turn in self.turns]
        return copy

    def shifted(self, padding: int) -> Episode:
        """A copy, as a demonstration, at whose n-th sampled token a model has read this one's n-th sampled token."""
        copy = Episode(self.task, self.seed, model=self.model, source=Source.GIVEN, score=self.score)
        copy.append([*self.token_ids, padding], Author.TEACHER)
        copy.turns = [Turn(turn.start + 1, turn.end + 1) for turn in self.turns]
        return copy

    def context_at(self, position: int, turn_start: int) -> list[int]:
        """What the trained policy reads before that position, which lies in the turn that starts there."""
        if turn_start in self.contexts:
            return [*self.contexts[turn_start], *self.token_ids[turn_start:position]]
        return self.token_ids[:position]

    def sequences(self) -> list[TokenSequence]:
        """What a model reads to predict the sampled tokens: one sequence, or one for each turn with a context."""
        import numpy as np

        tokens, temperatures, images = np.asarray(self.token_ids), np.asarray(self.temperatures), self.task.images
        if not self.contexts:
            spans = [(turn.start, turn.end) for turn in self.turns]
            supports = self.supports and self.supports.between(0, self.length)
            return [TokenSequence(tokens, spans, self.of_sampled(temperatures), images, self.routes.get(0), supports)]
        sequences, sampled = [], 0
        for turn in self.turns:
            own = np.concatenate([self.context_at(turn.start, turn.start), tokens[turn.start : turn.end]])
            span = len(own) - (turn.end - turn.start), len(own)
            routes = self.routes.get(turn.start if turn.start in self.contexts else 0)
            routes = routes and routes.first(len(own) - 1)
            before, sampled = sampled, sampled + turn.end - turn.start
            supports = self.supports and self.supports.between(before, sampled)
            sequences.append(TokenSequence(own, [span], temperatures[turn.start : turn.end], images, routes, supports))
        return sequences

    def of_sampled(self, values: TokenArray | RunLengthArray | np.ndarray) -> np.ndarray:
        """Of an array with an entry for every token, the entries of the sampled ones. Do not change the result."""
        import numpy as np

        values = np.asarray(values)
        if len(self.turns) == 1:
            return values[self.turns[0].start : self.turns[0].end]
        return np.concatenate([values[:0], *(values[turn.start : turn.end] for turn in self.turns)])

    def reshape(self, reward: float, part: str) -> None:
        """Change the reward, keep the one that was earned, and note the difference as a named part."""
        score = self.score
        parts = {**score.parts, part: reward - (score.reward or 0)}
        self.score = replace(score, reward=reward, unshaped=score.raw_reward, parts=parts)

    def _extend(self, tokens: Sequence[int], author: Author, logprobs: Sequence[float], temperature: float) -> None:
        self.token_ids = self.token_ids.followed_by(tokens)
        self.authors += bytes([author]) * len(tokens)
        self.logprobs = self.logprobs.followed_by(logprobs)
        self.temperatures = self.temperatures.followed_by_run(temperature, len(tokens))

    def to_plain(self) -> dict[str, Any]:
        """The episode in containers that can be saved or sent, without its task and `measured`.

        Fields at their default value are left out, since every step copies this for all episodes that are in flight.
        """
        plain = {name: value for name, default in _DEFAULTS.items() if (value := getattr(self, name)) != default}
        for name in plain.keys() & _TO_PLAIN:
            plain[name] = _TO_PLAIN[name](plain[name])
        runs = {"temperatures": self.temperatures.to_plain(), "versions": self.versions.to_plain()}
        return plain | runs | {"tokens": self.token_ids, "logprobs": self.logprobs}

    @classmethod
    def from_plain(cls, task: Task, plain: Mapping[str, Any]) -> Episode:
        """The reverse of `to_plain`. It also reads what release 0.1.0 saved: all fields, with lists for arrays."""
        plain = {"token_ids" if name == "tokens" else name: value for name, value in plain.items()}
        episode = cls(task, **plain)
        for name, convert in _FROM_PLAIN.items():
            if plain.get(name) is not None:
                setattr(episode, name, convert(plain[name]))
        return episode

    def copy(self) -> Episode:
        """A copy that can be played on without changing this episode."""
        lists: dict[str, Any] = {name: getattr(self, name).copy() for name in _CONTAINERS}
        return replace(self, **lists)

    @property
    def tokens(self) -> list[int]:
        """`token_ids` as a new list."""
        return self.token_ids.tolist()

    @property
    def finished(self) -> bool:
        return self.stop_reason not in (None, StopReason.ABORTED)

    @property
    def succeeded(self) -> bool:
        return self.score.succeeded

    @property
    def sampled(self) -> list[int]:
        """The positions of the policy's own tokens, which are the ones that are trained."""
        return [position for turn in self.turns for position in range(turn.start, turn.end)]

    @property
    def prompt_length(self) -> int:
        """How many tokens stand before the policy's first."""
        return self.turns[0].start if self.turns else len(self.token_ids)

    @property
    def length(self) -> int:
        """How many tokens the policy sampled, a stop token included."""
        if len(self.turns) == 1:  # It is read dozens of times a step for each episode.
            return self.turns[0].end - self.turns[0].start
        return sum(turn.end - turn.start for turn in self.turns)

    @property
    def response_length(self) -> int:
        """The tokens that count against the limit: the sampled ones, and the opening without its observations."""
        if not self.opening:
            return self.length
        observed = self.authors[self.response_start : self.prompt_length].count(Author.ENVIRONMENT)
        return self.opening - observed + self.length

    @property
    def response_start(self) -> int:
        return self.prompt_length - self.opening

    @property
    def reply_start(self) -> int:
        """Where the reply begins that the environment has not answered yet."""
        return self.exchanges[-1].resume if self.exchanges else self.response_start

    @property
    def generated(self) -> int:
        """How many tokens an engine had to sample for it."""
        return 0 if self.source == Source.GIVEN else self.length - self.inherited

    @property
    def aided(self) -> bool:
        """Whether it had a hint, or is a demonstration."""
        return self.source == Source.GIVEN or self.sampling_prompt is not None or Author.HINT in self.authors


_ARRAYS = ("token_ids", "logprobs", "temperatures", "versions")
_BLANK = Episode(Task("", ""))
_DEFAULTS = {name: getattr(_BLANK, name) for name in Episode.__slots__ if name not in ("task", "measured", *_ARRAYS)}
_TO_PLAIN: dict[str, Callable[[Any], Any]] = {
    "turns": lambda turns: [(turn.start, turn.end) for turn in turns],
    "exchanges": lambda exchanges: [asdict(exchange) for exchange in exchanges],
    "routes": lambda routes: {key: astuple(own) for key, own in routes.items()},
    "supports": lambda supports: (supports.counts, supports.tokens),
    "score": Score.to_plain,
    "outcome": Score.to_plain,
    "source": str,
    "stop_reason": str,
}
_FROM_PLAIN: dict[str, Callable[[Any], Any]] = {
    "token_ids": TokenArray.of_integers,
    "authors": bytes,
    "logprobs": TokenArray.of_floats,
    "temperatures": lambda plain: RunLengthArray.from_plain(plain, "f"),
    "versions": lambda plain: RunLengthArray.from_plain(plain, "i"),
    "turns": lambda turns: [Turn(*turn) for turn in turns],
    "exchanges": lambda exchanges: [Exchange(**exchange) for exchange in exchanges],
    "routes": lambda routes: {key: Routes(*own) for key, own in routes.items()},
    "supports": lambda plain: Supports(*plain),
    "score": Score.from_plain,
    "outcome": Score.from_plain,
    "source": Source,
    "stop_reason": StopReason,
}
