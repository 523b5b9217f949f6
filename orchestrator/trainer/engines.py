"""A rank's engines by name, and the weights that they serve."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from components.engines.base import Engine, EngineContext, NoEngine
from components.engines.native.engine import NativeEngine
from components.engines.native.guided import Blend
from components.engines.spec import Native
from components.engines.vllm import weight_warnings
from components.errors import ConfigError
from components.models.policy import Policy
from components.models.rotary import fix_long_rope
from components.types import POLICY, Task
from components.types.needs import Need
from orchestrator.config.job import Job
from orchestrator.trainer.channel import on_every_rank
from orchestrator.trainer.loading import ModelLoader
from orchestrator.trainer.models import START
from orchestrator.trainer.setup import Setup

BLEND, GUIDED = "blend", "guided"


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
        if setup.generates:
            longest, nodes = loaded.prompt_limit + job.longest_response, job.hardware.reach_server_nodes()
            context = EngineContext(longest, ranks.rank, ranks.size, ranks.all_gather, nodes, loaded.tokenizer)
            self.by_name[POLICY] = job.engine.start(self._policy, self._device, self._text.stop_tokens, context)
            cleanup.callback(self.by_name[POLICY].close)
        if setup.trains and job.needs(Need.START_SAMPLES):
            self.by_name[START] = self._serving_for_good(loader.starting_policy())

    def sync(self, version: int) -> bool:
        self.by_name[POLICY].sync(self._policy, version)
        self.version = version
        return bool(weight_warnings.take())

    @on_every_rank
    def sleep(self) -> None:
        """Leave the device's memory to the update, until the next sync."""
        self.by_name[POLICY].sleep()

    @on_every_rank
    def add_blend(self, share: float) -> None:
        """Name `blend` an engine that draws from (1 - share) × the policy's logits + share × the starting model's."""
        own, start = self.by_name[POLICY], self.by_name[START]
        if not isinstance(own, NativeEngine):  # vLLM keeps its logits to itself.
            own = self._native_twin = self._native_twin or self._native(self._policy)
            own.sync(self._policy, self.version or 0)
        assert isinstance(start, NativeEngine)
        self.by_name[BLEND] = own.guided(lambda: Blend([(own.decoder(), 1 - share), (start.decoder(), share)]))

    @on_every_rank
    def add_guided(self, tasks: Sequence[Mapping[str, Any]]) -> None:
        """Name `guided` an engine that decodes as the config's `decoder` says, for these tasks in their plain form."""
        if not isinstance(own := self.by_name[POLICY], NativeEngine):
            raise ConfigError("A guided decoder needs the logits, which vLLM keeps to itself. Set engine=native.")

        def serve(path: str) -> NativeEngine:
            return self._serving_for_good(self._loader.load_other("the decoder's model", path))

        self.by_name[GUIDED] = self._job.decoder.around(own, serve, self._text, list(map(Task.from_plain, tasks)))

    def _native(self, model: Policy) -> NativeEngine:
        return Native().start(model, self._device, self._text.stop_tokens)

    def _serving_for_good(self, model: Policy) -> NativeEngine:
        """An engine with the model's weights under any adapter, which is never synced."""
        fix_long_rope(model.model, self._loader.loaded.prompt_limit + self._job.longest_response)
        engine = self._native(model)
        engine.report_no_routes()
        engine.load_weights(model.base_weights(as_packed=True), version=0)
        return engine
