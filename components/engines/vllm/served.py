"""`engine=vllm_server`: generation in other processes, which goes on while the trainer computes.

Each machine's first rank runs servers for the ranks on that machine, so neither requests nor weights leave it.
Servers on other nodes, and those that the user runs, are shared by all ranks. Rank 0 sends them the weights.
"""

from collections import deque
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from functools import partial

import torch

from components.engines.base import EngineContext
from components.engines.vllm.adapters import serves_adapter
from components.engines.vllm.dispatcher import Dispatcher, ServedWeights
from components.engines.vllm.launching import launch, visible_gpus
from components.engines.vllm.resuming import PendingRequest, ResumingEngine
from components.engines.vllm.routing import RouteReader
from components.engines.vllm.served_model import ServedModel, Weights
from components.engines.vllm.server_pool import ServerPool
from components.engines.vllm.settings import ServerSettings
from components.models.policy import Policy

_POLL_SECONDS = 0.03


class ServedEngine(ResumingEngine):
    def __init__(
        self,
        settings: ServerSettings,
        policy: Policy,
        device: torch.device,
        stop_tokens: Collection[int],
        site: EngineContext,
    ) -> None:
        # The user's own servers have been started from the published model, with any vision tower.
        model = ServedModel(policy, whole=bool(settings.urls), has_adapter=serves_adapter(settings, policy, device))
        super().__init__(model)
        self._site = site
        gpus = site.gather_on_node(visible_gpus()[device.index or 0] if device.type == "cuda" else None)
        self._leader = 0 if settings.urls or site.server_nodes else min(gpus)
        self._pool: ServerPool | None = None
        with ExitStack() as stack:
            urls: list[str] = []
            secret, reports = "", False
            if site.rank == self._leader:
                self._pool, urls, secret, reports = launch(settings, policy, model, device, site, gpus.values(), stack)
            urls, self._secret, reports = site.gather((urls, secret, reports))[self._leader]
            self.urls = urls
            first = site.rank % len(self.urls)  # So that the ranks do not all begin with the same server.
            in_turn = self.urls[first:] + self.urls[:first]
            dispatcher = Dispatcher(
                in_turn, self._secret, stop_tokens, settings.timeout, RouteReader.of(policy) if reports else None
            )
            self._dispatcher = stack.enter_context(closing(dispatcher))
            self._started = stack.pop_all()

    def close(self) -> None:
        self._started.close()

    def _send(self, rows: Sequence[PendingRequest]) -> None:
        self._dispatcher.send(rows)

    def _advance(self) -> None:
        if self._pool:
            self._pool.check()
        self._dispatcher.wait(_POLL_SECONDS)

    def _withdraw(self, rows: Sequence[PendingRequest]) -> None:
        self._dispatcher.withdraw(rows)

    def _serve(self, weights: Weights | None, adapted: Policy | None, version: int) -> None:
        self._site.gather(None)  # Every rank has taken its requests back.
        names = None
        if self._pool:
            names = self._pool.serve(weights, partial(self._model.save_adapter, adapted) if adapted else None)
        else:
            deque(weights or (), maxlen=0)
            deque(adapted.weights_to_save() if adapted else (), maxlen=0)
        label, adapter = self._site.gather(names)[self._leader]
        self._dispatcher.expect(ServedWeights(label, adapter, version))
