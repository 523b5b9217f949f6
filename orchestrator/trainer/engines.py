"""A rank's engines by name, and the weights that they serve."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from components.engines.base import Engine, EngineContext, NoEngine
from components.engines.guides import LogitGuide
from components.engines.native.engine import NativeEngine
from components.engines.native.guided import Blend, Combined
from components.engines.spec import Native
from components.engines.vllm import weight_warnings
from components.errors import ConfigError
from components.models.policy import Policy
from components.models.rotary import fix_long_rope
from components.types import POLICY, Task, TokenSequence, model_key
from components.types.needs import Need
from orchestrator.config.job import Job
from orchestrator.trainer.channel import on_every_rank
from orchestrator.trainer.loading import ModelLoader
from orchestrator.trainer.models import START, Model
from orchestrator.trainer.roles import RoleLoader
from orchestrator.trainer.samples import Tokens
from orchestrator.trainer.setup import Setup

BLEND, GUIDED = "blend", "guided"
_HEAD_BATCH = 80
"""Sequences in one pass of a value model. Those of one response share all but their last token."""


class Engines:
    """The one named `policy` is the config's. Any other is a native engine beside it."""

    def __init__(self, job: Job, setup: Setup, loader: ModelLoader, cleanup: ExitStack) -> None:
        ranks, loaded = loader.ranks, loader.loaded
        self.channel, self._job, self._loader = ranks.training, job, loader
        self._policy, self._device, self._text = loaded.policy, ranks.device, loaded.text
        self.spec = job.engine
        self.by_name: dict[str, Engine] = {POLICY: NoEngine()}
        self.version: int | None = None
        """The step after which the weights that are served were taken."""
        self._native_twin: NativeEngine | None = None
        self._roles: Mapping[str, Model] = {}
        if setup.generates:
            longest, nodes = loaded.prompt_limit + job.longest_response, job.hardware.reach_server_nodes()
            context = EngineContext(longest, ranks.rank, ranks.size, ranks.all_gather, nodes, loaded.tokenizer)
            self.by_name[POLICY] = job.engine.start(self._policy, self._device, self._text.stop_tokens, context)
            cleanup.callback(self.by_name[POLICY].close)
        if setup.trains and job.needs(Need.START_SAMPLES):
            self.by_name[START] = self._serving_for_good(loader.starting_policy())

    def start_roles(self, roles: RoleLoader) -> None:
        """An engine for each of `models` that generates. Two names for one frozen model share theirs."""
        self._roles, started = roles.models, dict[Model, NativeEngine]()
        budget = Native(**{key: getattr(self.spec, key) for key in vars(Native()) if hasattr(self.spec, key)})
        for key in (model_key(name) for name, role in self._job.models.items() if role.has_engine):
            if (model := roles.models[key]) not in started:
                started[model] = budget.start(_network_of(model), self._device, roles.texts[key].stop_tokens)
                started[model].report_no_routes()
                _sync_role(started[model], model, version=0)
            self.by_name[key] = started[model]

    def sync(self, version: int) -> bool:
        self.by_name[POLICY].sync(self._policy, version)
        for key, model in self._roles.items():
            if key in self.by_name and model.saved():  # Only a model that changes has anything to save.
                _sync_role(self.by_name[key], model, version)
        self.version = version
        return bool(weight_warnings.take())

    @on_every_rank
    def sleep(self) -> None:
        """Leave the device's memory to the update, until the next sync."""
        self.by_name[POLICY].sleep()

    @on_every_rank
    def add_blend(self, share: float) -> None:
        """Name `blend` an engine that draws from (1 - share) × the policy's logits + share × the starting model's."""
        own, start = self._with_logits(), self.by_name[START]
        assert isinstance(start, NativeEngine)
        self.by_name[BLEND] = own.guided(lambda: Blend([(own.decoder(), 1 - share), (start.decoder(), share)]))

    @on_every_rank
    def add_guide(self, logit_guide: LogitGuide) -> None:
        """Name `guided` an engine that draws from the policy's logits as `logit_guide` changes them."""
        engines = [self._with_logits(), *map(self.engine_of, logit_guide.roles)]

        def decoder() -> Combined:
            return Combined([each.decoder() for each in engines], lambda logits: logit_guide(logits[0], logits[1:]))

        self.by_name[GUIDED] = engines[0].guided(decoder, is_masked=logit_guide.only_masks)

    @on_every_rank
    def add_guided(self, tasks: Sequence[Mapping[str, Any]]) -> None:
        """Name `guided` an engine that decodes as the config's `decoder` says, for these tasks in their plain form."""
        if not isinstance(own := self.by_name[POLICY], NativeEngine):
            raise ConfigError("A guided decoder needs the logits, which vLLM keeps to itself. Set engine=native.")

        self.by_name[GUIDED] = self._job.decoder.around(own, self, self._text, list(map(Task.from_plain, tasks)))

    def serve(self, path: str) -> NativeEngine:
        return self._serving_for_good(self._loader.load_other("the decoder's model", path))

    def engine_of(self, role: str) -> NativeEngine:
        if not isinstance(engine := self.by_name.get(model_key(role)), NativeEngine):
            raise ConfigError(f"A component needs the logits of models.{role}. Set models.{role}.generates=true.")
        return engine

    def head_outputs(self, role: str, sequences: Sequence[Sequence[int]]) -> list[float]:
        rows = [np.array([*tokens, 0]) for tokens in sequences]
        inputs = [Tokens([TokenSequence(row, [(len(row) - 1, len(row))], np.ones(1, np.float32))], 1) for row in rows]
        model = self._roles[model_key(role)]
        batches = (inputs[start : start + _HEAD_BATCH] for start in range(0, len(inputs), _HEAD_BATCH))
        return [value for batch in batches for value in model.outputs(batch, [Need.VALUES])[Need.VALUES][:, 0].tolist()]

    def _with_logits(self) -> NativeEngine:
        """The policy's engine, or a native one beside vLLM, which keeps its logits to itself."""
        if isinstance(own := self.by_name[POLICY], NativeEngine):
            return own
        self._native_twin = self._native_twin or self._native(self._policy)
        self._native_twin.sync(self._policy, self.version or 0)
        return self._native_twin

    def _native(self, model: Policy) -> NativeEngine:
        return Native().start(model, self._device, self._text.stop_tokens)

    def _serving_for_good(self, model: Policy) -> NativeEngine:
        """An engine with the model's weights under any adapter, which is never synced."""
        fix_long_rope(model.model, self._loader.loaded.prompt_limit + self._job.longest_response)
        engine = self._native(model)
        engine.report_no_routes()
        engine.load_weights(model.base_weights(as_packed=True), version=0)
        return engine


def _network_of(model: Model) -> Policy:
    assert isinstance(model.network, Policy)
    return model.network


def _sync_role(engine: Engine, model: Model, version: int) -> None:
    with model.in_use():
        engine.sync(_network_of(model), version)
