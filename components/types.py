"""The nouns of a training step.

`Task`, `Turn`, `Score`, `Episode` and `Group` only carry data. `Stateful` is implemented by any component that must
go on exactly after a resume. The interfaces that users implement stand in each package's `base.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import IntEnum, StrEnum
from statistics import fmean
from typing import Any, Protocol, runtime_checkable

Message = dict[str, Any]
"""One chat message: `role`, `content`, and whatever else the chat template reads."""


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

    @property
    def prompt_text(self) -> str:
        """The prompt for people to read. The model reads it through its chat template instead."""
        if isinstance(self.prompt, str):
            return self.prompt
        return "\n".join(f"{message['role']}: {message['content']}" for message in self.prompt)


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
    """The policy sampled a stop token."""
    LENGTH = "length"
    ABORTED = "aborted"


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


_PER_TOKEN = ("tokens", "authors", "logprobs", "temperatures", "versions")


@dataclass(slots=True)
class Episode:
    """One attempt at a task: token ids exactly as they were sampled, only ever appended to.

    The lists from `tokens` to `versions` have one entry per token, the prompt's included.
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
    """The policy's tokens as text, for rewards and people. It is never encoded again."""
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
        """An unfinished copy with the first `kept` tokens of the first turn. Untrained, they become its opening."""
        end = self.prompt_length + kept
        lists: dict[str, Any] = {name: getattr(self, name)[:end] for name in _PER_TOKEN}
        turns = [Turn(self.prompt_length, end)] if trained and kept else []
        return Episode(
            self.task,
            seed,
            **lists,
            turns=turns,
            sampling_prompt=self.sampling_prompt,
            stop_reason=StopReason.ABORTED if turns else None,
            group=self.group,
            source=self.source,
            opening=self.opening + (0 if trained else kept),
            parent=self.seed,
            inherited=kept if trained else 0,
        )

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
            "score": asdict(self.score) | {"failure": self.score.failure and self.score.failure.value},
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
        episode.source, failure = Source(plain["source"]), plain["score"]["failure"]
        episode.score = Score(**plain["score"] | {"failure": failure and Failure(failure)})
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
        """With the opening: what counts against the limit."""
        return self.opening + self.length

    @property
    def response_start(self) -> int:
        return self.prompt_length - self.opening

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
