"""The nouns of a training step.

`Stateful` is implemented by any component that must go on exactly after a resume. The others only carry data. The
interfaces that users implement stand in each package's `base.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum, StrEnum
from statistics import fmean
from typing import Any, Protocol, runtime_checkable

Message = dict[str, Any]
"""One chat message: `role`, `content`, and whatever else the chat template reads."""

IMAGE_MARK = "<image>"
"""Where an image stands in a prompt's text."""


def text_of(content: Any) -> str:
    """A message's content, which may be a list of parts, as text."""
    if not isinstance(content, list):
        return str(content)
    parts = (part if isinstance(part, dict) else {"text": part} for part in content)
    return "".join(f"<{part.get('type')}>" if part.get("text") is None else str(part["text"]) for part in parts)


@dataclass(frozen=True, slots=True)
class Picture:
    id: str
    """Derives from its content."""
    source: str | bytes = field(compare=False, repr=False)
    """The path of an image file, or that file's content."""


@dataclass(frozen=True, slots=True)
class GivenResponse:
    """A response that a row holds for offline training, with its reasoning, tool calls and tool results."""

    messages: Sequence[Message]
    columns: tuple[str, ...] = ()
    """The columns that it was read from."""
    prompt: Sequence[Message] | None = None
    """What it follows, where that is not the task's prompt."""
    fault: str = ""
    """Why it cannot be trained on. Only a method that trains on it reports that."""
    unused: tuple[str, ...] = ()
    """The row's columns that neither it nor its prompt comes from."""


class SourceRow(Protocol):
    """A row of the user's data, before any column was given a role or cleaned."""

    values: dict[str, Any]
    """As the file holds them. Every cell of a CSV file or a workbook is text."""

    def typed(self) -> dict[str, Any]:
        """A new copy of the row as the `datasets` library gives it, which is what TRL and verl pass on."""


@dataclass(frozen=True, slots=True)
class Task:
    """One problem. `id` derives from its content, so it is the same in every run and on every rank."""

    id: str
    prompt: str | list[Message]
    answer: str | None = None
    solution: str | None = None
    category: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The row's other columns."""
    origin: str = ""
    """Where it was read, such as `train.csv, line 7`, for messages."""
    is_dialogue: bool = False
    """Whether it was a whole conversation, so that its earlier replies are worth learning too."""
    tools: Sequence[Mapping[str, Any]] = ()
    """The JSON schemas of the functions that the chat template offers."""
    images: tuple[Picture, ...] = ()
    """In the order of the prompt's marks. In a prompt without any, they open the user's first message."""
    given: Mapping[str, GivenResponse] = field(default_factory=dict)
    """The responses that the row holds, by role: `response`, `chosen`, `rejected` or `labelled`."""
    answer_value: list[Any] | dict[str, Any] | None = None
    """The list or object that the row gives as its answer. `answer` is then its JSON text."""
    has_decimal_comma: bool = False
    """Whether the answer is a number from a table with decimal commas. `answer` itself has a point."""
    instruction: str = ""
    """What `data.instruction` has added to the prompt. It is no part of the problem when prompts are compared."""
    prompt_as_written: str | list[Message] | None = field(default=None, compare=False, repr=False)
    """The prompt before its tool calls were brought into one layout, where that changed it. Fingerprints take this."""
    repeats: int = 1
    """How many times the data holds this row. An evaluation takes samples for each."""
    held_out: bool = False
    """Whether it was set aside from the training data, whose repeats are weights or padding and not samples."""
    row: SourceRow | None = field(default=None, compare=False, repr=False)
    """What it was read from. A generated task has none."""

    @property
    def messages(self) -> list[Message]:
        """The prompt as a new list of chat messages. Plain text is the user's."""
        return [{"role": "user", "content": self.prompt}] if isinstance(self.prompt, str) else list(self.prompt)

    @property
    def prompt_text(self) -> str:
        """The prompt for people to read. The model reads it through its chat template instead."""
        if isinstance(self.prompt, str):
            return self.prompt
        return "\n".join(f"{message['role']}: {text_of(message['content'])}" for message in self.prompt)

    def before(self, place: int) -> "Task":
        """A dialogue up to that message, without the images that come later."""
        if isinstance(self.prompt, str):
            return self
        marks = [text_of(each["content"]).count(IMAGE_MARK) * (each["role"] != "assistant") for each in self.prompt]
        images = self.images[: sum(marks[:place])] if any(marks) else self.images
        return replace(self, prompt=self.prompt[:place], images=images)


class Author(IntEnum):
    """Who wrote a token."""

    PROMPT = 0
    POLICY = 1
    HINT = 2
    TEACHER = 3
    ENVIRONMENT = 4


class Source(StrEnum):
    """Where an episode's trained tokens come from, which decides what their ratio is taken to."""

    SAMPLED = "sampled"
    """From the policy, under the prompt that they are trained under."""
    BORROWED = "borrowed"
    """From the policy under another prompt, or at an earlier step. The ratio is to the sampler's probability."""
    ADOPTED = "adopted"
    """From the policy under another prompt, and trained as if they were not."""
    GIVEN = "given"
    """A demonstration, which no one sampled."""


class StopReason(StrEnum):
    STOP = "stop"
    """The policy sampled a stop token, or the environment is done."""
    LENGTH = "length"
    ABORTED = "aborted"
    TURNS = "turns"
    CONTEXT = "context"
    """The policy's and the environment's tokens together have reached their limit."""
    OBSERVATION = "observation"
    """One was too long."""
    TIME = "time"
    CRASHED = "crashed"


CUT_OFF = (StopReason.LENGTH, StopReason.CONTEXT)
"""The reasons that say that the tokens ran out."""


class Failure(StrEnum):
    """What went wrong while scoring."""

    ERROR = "error"
    TIMEOUT = "timeout"


@dataclass(frozen=True, slots=True)
class Score:
    """What a reward makes of one episode.

    `reward` is None when the scorer failed: that is not zero, and the episode is left out of training. A time-out
    that the response itself caused is a wrong answer instead: it has a reward, and `failure` only counts it.
    """

    reward: float | None
    correct: bool | None = None
    """The verifier's verdict, or None where there is none."""
    parts: Mapping[str, float] = field(default_factory=dict)
    """Named rewards, each logged as `reward/NAME`."""
    final_answer: str | None = None
    """The answer that the verifier read, in a form that is equal for equal answers, for majority votes."""
    failure: Failure | None = None
    detail: str = ""
    """The cause of `failure`, in words."""
    unshaped: float | None = None
    """The reward before any shaper, where one has changed it."""
    success: bool | None = None
    """For a reward on whose scale "above 0.5" does not mean success."""
    confidence: float | None = None
    """How sure the response says that it is, from 0 to 1."""
    steps: Sequence[tuple[int, float]] = ()
    """From a process reward model: where in the response's text each step ends, and its score."""
    watched: float | None = None
    """The reward that is watched and not trained on."""
    judge_tokens: int = 0
    """What a judge read and wrote for it."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Named text from the reward, such as its reasons, which is kept with the rollout."""

    def to_plain(self) -> dict[str, Any]:
        return asdict(self) | {"failure": self.failure and self.failure.value}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Score":
        return cls(**{**plain, "failure": plain["failure"] and Failure(plain["failure"])})

    @property
    def raw_reward(self) -> float | None:
        return self.reward if self.unshaped is None else self.unshaped

    @property
    def succeeded(self) -> bool:
        """What methods for right-or-wrong rewards train on. Not `correct`, or they would ignore the chosen reward."""
        return (self.raw_reward or 0) > 0.5 if self.success is None else self.success

    @property
    def solved(self) -> bool:
        """What curricula and shapers read: the verifier's verdict or, without one, the unshaped reward's."""
        return self.succeeded if self.correct is None else self.correct


@dataclass(frozen=True, slots=True)
class Turn:
    """The tokens `start:end` of an episode, written by the policy in one go."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Exchange:
    """One whole reply in a dialogue, and what the environment made of it."""

    end: int
    """The position after the reply's last token."""
    resume: int
    """The position after the observation."""
    action: str
    observation: Sequence[Message] = ()
    """One without a role stands within the reply."""
    reward: float = 0.0
    valid: bool = True
    calls: int = 0
    failed_calls: int = 0

    @property
    def observed(self) -> str:
        return "\n".join(message["content"] for message in self.observation)


_PER_TOKEN = ("tokens", "authors", "logprobs", "temperatures", "versions")


@dataclass(slots=True)
class Episode:
    """One attempt at a task: token ids exactly as they were sampled, only ever appended to.

    The lists from `tokens` to `versions` have one entry per token, the prompt's included. An image's tokens are
    negative: see `components.models.image_tokens`.
    """

    task: Task
    seed: int = 0
    """The root of this episode's randomness. No other episode has it."""
    tokens: list[int] = field(default_factory=list)
    authors: list[Author] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    """The sampler's, at the token's temperature; 0 where nothing was sampled."""
    temperatures: list[float] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)
    """How many steps the sampling policy had been trained for; -1 where nothing was sampled."""
    token_rewards: dict[int, float] = field(default_factory=dict)
    """The parts of the reward that belong to single tokens, by position. The rest belongs to the last token."""
    turns: list[Turn] = field(default_factory=list)
    role: str | None = None
    """The seat that the policy played, where there are several."""
    sampling_prompt: list[int] | None = None
    """The prompt that it was sampled under, where that is not the one in `tokens`."""
    stop_reason: StopReason | None = None
    response: str = ""
    """The policy's tokens as text, for rewards and people; of a dialogue, the last reply. It is never encoded again."""
    score: Score = field(default_factory=lambda: Score(None))
    masked: bool = False
    """It counts in its group's baseline, but is in neither the loss nor its denominator."""
    measured: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)
    """By need, an array over the sampled tokens: what the models gave before the update."""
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
    """By its start, what a turn was sampled and is trained after, where that is not the tokens before it."""
    outcome: Score | None = None
    """The environment's own rewards, verdict and metrics, once it has ended."""

    def append(self, tokens: Sequence[int], author: Author) -> None:
        """Add tokens that the policy did not sample."""
        count = len(tokens)
        self._extend(tokens, author, [0.0] * count, 1.0, [-1] * count)

    def append_turn(
        self, tokens: Sequence[int], logprobs: Sequence[float], temperature: float, versions: Sequence[int]
    ) -> None:
        """Add tokens that the policy sampled. After an abort they go on with the turn that it broke off."""
        start = self.turns.pop().start if self.stop_reason == StopReason.ABORTED else len(self.tokens)
        self.turns.append(Turn(start, len(self.tokens) + len(tokens)))
        self._extend(tokens, Author.POLICY, logprobs, temperature, versions)

    def demonstrate(self, tokens: Sequence[int]) -> None:
        """Add a teacher's tokens, to be trained on."""
        self.turns.append(Turn(len(self.tokens), len(self.tokens) + len(tokens)))
        self.append(tokens, Author.TEACHER)
        self.source = Source.GIVEN

    def branch(self, kept: int, seed: int, *, trained: bool = True) -> "Episode":
        """An unfinished copy with the first `kept` sampled tokens. Untrained, they become its opening."""
        end = self.sampled[kept] if kept < self.length else len(self.tokens)
        lists: dict[str, Any] = {name: getattr(self, name)[:end] for name in _PER_TOKEN}
        turns = [Turn(turn.start, min(turn.end, end)) for turn in self.turns if trained and turn.start < end]
        cut = next((turn for turn in self.turns if turn.start <= end < turn.end), None)
        context = self.context_at(end, cut.start) if cut and cut.start in self.contexts else None
        return Episode(
            self.task,
            seed,
            **lists,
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
            contexts={start: each for start, each in self.contexts.items() if start < end}
            | ({end: context} if context else {}),
        )

    def context_at(self, position: int, turn_start: int) -> list[int]:
        """What the trained policy reads before that position, which lies in the turn that starts there."""
        if turn_start in self.contexts:
            return [*self.contexts[turn_start], *self.tokens[turn_start:position]]
        return self.tokens[:position]

    def as_read(self) -> list["Episode"]:
        """Itself or, where turns have contexts of their own, an episode for each turn."""
        if not self.contexts:
            return [self]
        parts = [Episode(self.task) for _ in self.turns]
        for part, turn in zip(parts, self.turns, strict=True):
            part.append(self.context_at(turn.start, turn.start), Author.PROMPT)
            part.demonstrate(self.tokens[turn.start : turn.end])
            part.temperatures[part.prompt_length :] = self.temperatures[turn.start : turn.end]
        return parts

    def reshape(self, reward: float, part: str) -> None:
        """Change the reward, keep the one that was earned, and note the difference as a named part."""
        score = self.score
        parts = {**score.parts, part: reward - (score.reward or 0)}
        self.score = replace(score, reward=reward, unshaped=score.raw_reward, parts=parts)

    def _extend(
        self,
        tokens: Sequence[int],
        author: Author,
        logprobs: Sequence[float],
        temperature: float,
        versions: Sequence[int],
    ) -> None:
        if not len(tokens) == len(logprobs) == len(versions):
            raise ValueError(f"{len(tokens)} tokens came with {len(logprobs)} logprobs and {len(versions)} versions")
        self.tokens += tokens
        self.authors += [author] * len(tokens)
        self.logprobs += logprobs
        self.temperatures += [temperature] * len(tokens)
        self.versions += versions

    def to_plain(self) -> dict[str, Any]:
        """What a checkpoint keeps of an episode: all but its task."""
        plain = {name: getattr(self, name) for name in self.__slots__ if name not in ("task", "measured")}
        return plain | {
            "score": self.score.to_plain(),
            "outcome": self.outcome and self.outcome.to_plain(),
            "exchanges": [asdict(exchange) for exchange in self.exchanges],
            "source": self.source.value,
            "authors": [author.value for author in self.authors],
            "turns": [(turn.start, turn.end) for turn in self.turns],
            "stop_reason": self.stop_reason and self.stop_reason.value,
        }

    @classmethod
    def from_plain(cls, task: Task, plain: Mapping[str, Any]) -> "Episode":
        episode = cls(task, **plain)
        episode.authors = [Author(author) for author in plain["authors"]]
        episode.turns = [Turn(*turn) for turn in plain["turns"]]
        episode.stop_reason = plain["stop_reason"] and StopReason(plain["stop_reason"])
        episode.source, episode.score = Source(plain["source"]), Score.from_plain(plain["score"])
        episode.outcome = plain["outcome"] and Score.from_plain(plain["outcome"])
        episode.exchanges = [Exchange(**exchange) for exchange in plain["exchanges"]]
        return episode

    @property
    def finished(self) -> bool:
        return self.stop_reason not in (None, StopReason.ABORTED)

    @property
    def sampled(self) -> list[int]:
        """The positions of the policy's own tokens, which are the ones that are trained."""
        return [position for turn in self.turns for position in range(turn.start, turn.end)]

    @property
    def prompt_length(self) -> int:
        """How many tokens stand before the policy's first."""
        return self.turns[0].start if self.turns else len(self.tokens)

    @property
    def length(self) -> int:
        """How many tokens the policy sampled, a stop token included."""
        return sum(turn.end - turn.start for turn in self.turns)

    @property
    def response_length(self) -> int:
        """With the opening, less any observation in it: what counts against the limit."""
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
    def turn_rewards(self) -> list[float]:
        """Each trained turn's share of the reward. What belongs to no token belongs to the last turn."""
        own = [sum(self.token_rewards.get(at, 0.0) for at in range(turn.start, turn.end)) for turn in self.turns]
        return [*own[:-1], (self.score.reward or 0.0) - sum(own[:-1])]

    @property
    def generated(self) -> int:
        """How many tokens an engine had to sample for it."""
        return 0 if self.source == Source.GIVEN else self.length - self.inherited

    @property
    def aided(self) -> bool:
        """Whether it had a hint, or is a demonstration."""
        return self.source == Source.GIVEN or self.sampling_prompt is not None or Author.HINT in self.authors


@dataclass(slots=True)
class Group:
    """The episodes of one task, of any number. A task that is drawn twice makes two groups."""

    task: Task
    episodes: list[Episode]
    greedy: Episode | None = None
    """The scored response at temperature 0, where the algorithm needs one. It is never trained."""

    @property
    def scored(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.score.reward is not None]

    @property
    def rewards(self) -> list[float]:
        """The rewards of `scored`."""
        return [episode.score.reward for episode in self.episodes if episode.score.reward is not None]

    @property
    def successes(self) -> list[bool]:
        """Of `scored`."""
        return [episode.score.succeeded for episode in self.scored]

    @property
    def pass_rate(self) -> float | None:
        """The share of `scored` that is solved, if there are any."""
        return fmean(episode.score.solved for episode in scored) if (scored := self.scored) else None

    @property
    def attempts(self) -> list[bool]:
        """Whether each scored episode that had no help is solved. This is what says how hard a task is."""
        return [episode.score.solved for episode in self.scored if not episode.aided]


@runtime_checkable
class Stateful(Protocol):
    """Saved in every checkpoint. The state may hold numbers, text, lists, dicts and tensors."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
