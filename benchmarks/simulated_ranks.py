"""Eight ranks in one process, whose engines make up tokens and whose models compute nothing.

The controller is the real one, and `Channel` encodes and decodes every message at both ends. A copy in memory takes
the place of gloo. What the ranks do, rank 0's share included, is timed apart from what the controller does.
"""

import functools
import heapq
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch

from components.engines.base import Engine, EngineSpec, NoEngine
from components.types import POLICY, StopReason, TokenArray
from orchestrator.stopping.stop import Stop
from orchestrator.trainer import channel, trainer
from orchestrator.trainer.channel import Channel, PerRank
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.losses import LossSums
from orchestrator.trainer.parallelism import Parallelism
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.rollout_work import EngineWork, Generated, Prompt

RANKS = 8
MAX_SEQUENCES = 256
"""How many responses a rank's engine decodes at once, as in the default config. The others wait in a queue."""
CHARACTERS_PER_TOKEN = 4
POLLS_PER_UPDATE = 4096
"""How long an optimiser step lasts, for servers that go on generating meanwhile: two minutes, at 30 ms a poll."""

_CPU = torch.device("cpu")
_LOGPROB = np.float32(-0.5)
_NOISE = np.random.default_rng(0).integers(150_000, size=2**20, dtype=np.int32)


@dataclass(frozen=True)
class MadeUpEngineSpec(EngineSpec):
    """Tells the controller whether the engines are servers. Like vLLM's, their samples get an importance weight."""

    concurrent: bool = False
    exact = False

    def start(self, *arguments: Any, **options: Any) -> Engine:
        return NoEngine()


class MadeUpEngine:
    """Each poll adds a token to every running response. Lengths are uniform from 1/2 to 3/2 of `mean_length`."""

    def __init__(self, mean_length: int) -> None:
        self.version = self.polls = 0
        self._mean_length = mean_length
        self._waiting: deque[Prompt] = deque()
        self._running: list[tuple[int, int, int, Prompt]] = []
        """A heap of the poll at which a response ends, its ticket, the poll at which it began, and its prompt."""

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._running)

    def generate(self, work: EngineWork, polls: int | None) -> list[Generated]:
        """As `RolloutWork.generate`."""
        self._waiting += work.prompts
        ended = self._abort(set(work.aborted)) if work.aborted else []
        last_poll = float("inf") if polls is None else self.polls + polls
        while self.is_busy and self.polls < last_poll:
            while self._waiting and len(self._running) < MAX_SEQUENCES:
                prompt = self._waiting.popleft()
                count = min(self._length(prompt) - self._so_far(prompt), prompt.decoding.max_tokens)
                heapq.heappush(self._running, (self.polls + count, prompt.ticket, self.polls, prompt))
            self.polls = int(min(self._running[0][0], last_poll))
            while self._running and self._running[0][0] == self.polls:
                _, _, began, prompt = heapq.heappop(self._running)
                ended.append(self._generated(prompt, self.polls - began, StopReason.STOP))
        return ended

    def _abort(self, tickets: set[int]) -> list[Generated]:
        counts = [(prompt, self.polls - began) for _, _, began, prompt in self._running]
        counts += [(prompt, 0) for prompt in self._waiting]
        self._running = sorted(each for each in self._running if each[1] not in tickets)
        self._waiting = deque(each for each in self._waiting if each.ticket not in tickets)
        return [self._generated(each, count, StopReason.ABORTED) for each, count in counts if each.ticket in tickets]

    def _so_far(self, prompt: Prompt) -> int:
        return len(prompt.tokens) - (prompt.response_start or 0)

    def _length(self, prompt: Prompt) -> int:
        """A response's first token is its whole length, so that it stays the same after a pause."""
        if self._so_far(prompt):
            return int(prompt.tokens[prompt.response_start])
        return self._mean_length // 2 + prompt.seed % (self._mean_length + 1)

    def _generated(self, prompt: Prompt, count: int, stop_reason: StopReason) -> Generated:
        tokens = _NOISE[prompt.seed % (len(_NOISE) - count) :][:count].copy()
        if not self._so_far(prompt):
            tokens[:1] = self._length(prompt)
        return Generated(
            prompt.ticket,
            TokenArray.of_integers(tokens),
            TokenArray.of_floats(np.full(count, _LOGPROB)),
            TokenArray.of_integers(np.full(count, self.version, np.int32)),
            stop_reason,
            "x" * CHARACTERS_PER_TOKEN * (self._so_far(prompt) + count),
        )


class SimulatedRank:
    """Answers the calls that the controller makes on `RolloutWork`, `Trainer` and `Engines`."""

    def __init__(self, number: int, mean_length: int) -> None:
        self.number, self.engine = number, MadeUpEngine(mean_length)
        self.trained_tokens = self.received_bytes = 0
        self._was_polled = threading.Condition()

    def generate(self, name: str, work: PerRank[EngineWork] | None, polls: int | None) -> list[Generated]:
        with self._was_polled:
            self._was_polled.notify()
            return self.engine.generate(work.own if work else EngineWork(), polls)

    def forward(self, model: str, wanted: Sequence[Any], micro_batches: Any, **options: Any) -> list[list[np.ndarray]]:
        return [[np.full(each.length, _LOGPROB) for _ in wanted] for batch in micro_batches.own for each in batch]

    def forward_backward(self, loss: Any, micro_batches: Any, **options: Any) -> LossSums:
        tokens = sum(sample.length for batch in micro_batches.own for sample in batch)
        self.trained_tokens += tokens
        return LossSums(trained_tokens=tokens, compared_tokens=tokens, metrics={"policy/kl": 0.0})

    def optim_step(self, *arguments: Any) -> dict[str, float]:
        if self.number == 0:
            with self._was_polled:
                end = self.engine.polls + POLLS_PER_UPDATE
                self._was_polled.wait_for(lambda: self.engine.polls >= end or not self.engine.is_busy)
        return {POLICY: 1.0}

    def sync_weights(self, version: int) -> bool:
        self.engine.version = version
        return False

    def can_score(self) -> bool:
        return False

    def sample_weights(self) -> torch.Tensor:
        return torch.zeros(1)

    def end_step(self, *arguments: Any) -> None: ...

    def sleep(self) -> None: ...


class Cluster:
    """The simulated ranks, and what has been counted of their work and their messages."""

    def __init__(self, mean_length: int) -> None:
        self.ranks = [SimulatedRank(number, mean_length) for number in range(RANKS)]
        self.messages = 0
        """To the controller and from it."""
        self.inspect: Callable[[np.ndarray], None] = lambda message: None
        """It is given the bytes of each of them."""
        self._seconds: defaultdict[int, float] = defaultdict(float)

    @property
    def cpu_seconds(self) -> float:
        return sum(self._seconds.values())

    @contextmanager
    def working(self) -> Iterator[None]:
        start = time.thread_time()
        yield
        self._seconds[threading.get_ident()] += time.thread_time() - start

    @contextmanager
    def joined(self) -> Iterator[Ranks]:
        """The ranks as the controller sees them."""
        stop = Stop()
        in_memory = SimpleNamespace(
            send=lambda tensor, rank, group: group.send(tensor, rank),
            recv=lambda tensor, rank, group: tensor.copy_(group.inboxes[rank].popleft()),
        )

        def unsharded(ranks: Ranks, **options: Any) -> Parallelism:
            return Parallelism(Ranks.alone(_CPU), **options)

        with mock.patch.object(channel, "dist", in_memory), mock.patch.object(trainer, "Parallelism", unsharded):
            channels = (
                _ControllerChannel(stop, self, name == "rollouts") for name in ("training", "rollouts", "saving")
            )
            yield Ranks(RankLayout(size=RANKS, local_size=RANKS), _CPU, stop, *channels)


class _ControllerChannel(Channel):
    """Rank 0's end, with a simulated rank in the place of every call's target."""

    def __init__(self, stop: Stop, cluster: Cluster, is_interruptible: bool) -> None:
        super().__init__(stop, RANKS, _ControllerGroup(stop, cluster), is_interruptible=is_interruptible)
        self._cluster = cluster

    def call(self, method: Callable[..., Any], target: object, arguments: Sequence[Any], options: Any) -> list[Any]:
        @functools.wraps(method)
        def simulated(target: object, *arguments: Any, **options: Any) -> Any:
            with self._cluster.working():
                return getattr(self._cluster.ranks[0], method.__name__)(*arguments, **options)

        return super().call(simulated, target, arguments, options)


class _Group:
    """Stands for a process group. `inboxes` holds the tensors that have arrived, by their sender."""

    def __init__(self, send: Callable[[torch.Tensor, int], None]) -> None:
        self.inboxes: defaultdict[int, deque[torch.Tensor]] = defaultdict(deque)
        self.send = send


class _ControllerGroup(_Group):
    """A rank answers as soon as a message is whole. That takes two tensors: its length, and its bytes."""

    def __init__(self, stop: Stop, cluster: Cluster) -> None:
        super().__init__(self._deliver)
        self._cluster = cluster
        self._ends = [
            Channel(stop, RANKS, _Group(lambda tensor, _, rank=rank: self.inboxes[rank].append(tensor)))
            for rank in range(RANKS)
        ]

    def _deliver(self, tensor: torch.Tensor, number: int) -> None:
        cluster, end = self._cluster, self._ends[number]
        end.group.inboxes[0].append(tensor)
        if len(end.group.inboxes[0]) < 2:
            return
        with cluster.working():
            rank = cluster.ranks[number]
            message = end.receive(0)
            if not isinstance(message, tuple):  # The setup and the dismissal get no answer.
                return
            name, arguments, options = message
            end.send(0, getattr(rank, name.partition(".")[2])(*arguments, **options))
            rank.received_bytes += tensor.nbytes
            cluster.messages += 2
            cluster.inspect(tensor.numpy())
            cluster.inspect(self.inboxes[number][-1].numpy())
