"""One vLLM engine in this process, behind the few calls that Baton makes."""

import gc
import os
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._dynamo.exc import TorchDynamoException

from components.engines.base import EngineContext, Request
from components.engines.vllm import routing, weight_warnings
from components.engines.vllm.adapters import why_incomplete
from components.engines.vllm.arguments import environment, sampling_parameters
from components.engines.vllm.images import VisionPrompts
from components.engines.vllm.model_classes import ModelClasses
from components.engines.vllm.served_model import ServedModel, Weights
from components.errors import RunError
from components.models.vision.image_formats import ImageFormat
from components.utils.notices import notice


class TokenDelta(NamedTuple):
    """The tokens that one step has added to a request."""

    name: str
    tokens: list[int]
    logprobs: list[float]
    finish_reason: str | None
    routes: Sequence[np.ndarray]
    """The experts of all of the request's tokens so far, in chunks of (tokens, layers, experts per token)."""


class Core:
    def __init__(
        self,
        arguments: dict[str, Any],
        model: ServedModel,
        device: torch.device,
        stop_tokens: Collection[int],
        site: EngineContext,
        images: ImageFormat | None = None,
    ) -> None:
        self._with_images = VisionPrompts(images) if images else None
        self._stop_tokens, alone = stop_tokens, site.size == 1
        self._owns_process_group = not torch.distributed.is_initialized()
        self._sleeps = device.type == "cuda" and arguments.get("enable_sleep_mode", True)
        self._asleep = False
        self._adapter: Any = None
        self._adapters_loaded = 0
        # Both keep the worker in this process. The second takes this rank's device and joins the ranks' process group.
        executor = "uni" if alone else "external_launcher"
        os.environ.update(environment(device, networked=not alone))
        with _contained(RANK=str(site.rank), LOCAL_RANK=str(device.index or 0)), _without_llvmlite():
            ours = {"distributed_executor_backend": executor, "enable_sleep_mode": self._sleeps, "seed": 0}
            classes = ModelClasses(model.skeleton)
            try:
                self._engine = _started(arguments | ours)
            except Exception as error:
                classes.restore(None)
                raise RunError(_why_not_started(type(model.skeleton).__name__, error)) from error
        classes.restore(*self._engine.apply_model(lambda served: served))
        self._engine.collective_rpc("prepare_for_reloads")
        self._reports_routes = self._engine.vllm_config.aux_output_config.enabled

    def add(self, name: str, request: Request) -> None:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        if self._asleep:
            raise RunError("vLLM is asleep: it was asked to generate after an update, without a weight sync.")
        sampling = SamplingParams(
            **sampling_parameters(request, self._stop_tokens), output_kind=RequestOutputKind.DELTA
        )
        prompt = {"type": "token", "prompt_token_ids": list(request.prompt)}
        if request.images and min(request.prompt) < 0:
            if not self._with_images:
                raise RunError("vLLM was started for text alone, but an added task has an image. Use engine=native.")
            prompt = self._with_images(request)
        self._engine.add_request(name, prompt, sampling, lora_request=self._adapter)

    def abort(self, names: Sequence[str]) -> None:
        self._engine.abort_request(list(names))

    @property
    def busy(self) -> bool:
        return bool(self._engine.has_unfinished_requests())

    def step(self) -> list[TokenDelta]:
        if not self.busy:
            return []
        deltas = []
        for result in self._engine.step():
            (output,) = result.outputs
            tokens = list(output.token_ids)
            logprobs = [ranked[token].logprob for token, ranked in zip(tokens, output.logprobs or (), strict=True)]
            deltas.append(TokenDelta(result.request_id, tokens, logprobs, output.finish_reason, self._routes(result)))
        return deltas

    def _routes(self, result: Any) -> Sequence[np.ndarray]:
        if (whole := result.outputs[0].routed_experts) is not None:
            return [whole]
        if result.finished or not self._reports_routes:
            return ()
        # An output has routes only at a request's end, which one that is paused never reaches.
        processor = self._engine.output_processor
        (internal,) = processor.external_req_ids[result.request_id]
        chunks: list[np.ndarray] = processor.request_states[internal].routed_experts_chunks
        return chunks

    def sleep(self, *, keep_weights: bool) -> None:
        """Free vLLM's GPU memory. The KV cache is dropped, and the weights are moved to main memory or dropped too."""
        if self._sleeps and not self._asleep:
            self._engine.sleep(level=1 if keep_weights else 2)
            self._asleep = True

    def serve(self, weights: Weights | None, adapter: Path | None) -> None:
        from vllm.lora.request import LoRARequest

        if self._asleep:
            torch.cuda.empty_cache()  # vLLM allocates past torch, so it cannot use what the trainer has cached.
            self._engine.wake_up(["weights"])
        if self._adapter:
            self._engine.remove_lora(self._adapter.lora_int_id)
            self._adapter = None
        if weights is not None:
            with weight_warnings.reported():
                self._engine.collective_rpc("reload_weights", kwargs={"weights_iterator": weights})
        if self._asleep:
            torch.cuda.empty_cache()
            self._engine.wake_up(["kv_cache"])
            self._asleep = False
        if adapter:
            self._adapters_loaded += 1
            self._adapter = LoRARequest(f"adapter-{self._adapters_loaded}", self._adapters_loaded, str(adapter))
            self._engine.add_lora(self._adapter)
            if reason := why_incomplete(self._engine.collective_rpc("ignored_adapters")):
                raise RunError(reason)
        if self._with_images:
            self._engine.reset_encoder_cache()
        if not self._engine.reset_prefix_cache(reset_running_requests=True):
            raise RunError("vLLM kept a prefix cache that belongs to the old weights.")

    def close(self) -> None:
        if self._owns_process_group:
            self._engine.engine_core.shutdown()
        else:  # A shutdown, which vLLM also runs at exit, would destroy the process group that the ranks own.
            self._engine.engine_core._finalizer.detach()
            _forget_process_groups()


def _forget_process_groups() -> None:
    """vLLM keeps its groups in globals. They end with the ranks' own, and the process's next run needs new ones."""
    from vllm.distributed import parallel_state

    for name, value in list(vars(parallel_state).items()):
        if isinstance(value, parallel_state.GroupCoordinator):
            setattr(parallel_state, name, None)


def _started(arguments: dict[str, Any]) -> Any:
    """Start an engine. If vLLM cannot compile the model or report its experts, start it without that."""
    from vllm import EngineArgs, LLMEngine

    try:
        return LLMEngine.from_engine_args(EngineArgs(**arguments))
    except TorchDynamoException as error:
        if arguments.get("enforce_eager"):
            raise
        notice(f"vLLM goes on without compiling the model: {str(error).strip().splitlines()[0]}")
        changed = {"enforce_eager": True}
    except ValueError as error:
        if not (arguments.get(routing.OPTION) and routing.is_refusal(str(error))):
            raise
        changed = {routing.OPTION: False}
    gc.collect()  # The first engine's weights.
    torch.cuda.empty_cache()
    return _started(arguments | changed)


def _why_not_started(architecture: str, error: Exception) -> str:
    from vllm import ModelRegistry

    if "failed to be inspected" in str(error):  # vLLM has imported the model in another process, and hides the cause.
        try:
            ModelRegistry.models[architecture].load_model_cls()
        except Exception as cause:
            return (
                f"vLLM could not start: it cannot import its {architecture} ({cause}). engine=native serves any model."
            )
    return (
        f"vLLM could not start: {error}\nIf memory is short, change engine.gpu_share. If vLLM has no LoRA for this "
        "model, set engine.merge_lora=true. engine=native serves any model."
    )


@contextmanager
def _contained(**variables: str) -> Iterator[None]:
    """Undo afterwards what vLLM's start does to the process: it limits torch to one thread and sets LD_PRELOAD."""
    threads, set_threads = torch.get_num_threads(), torch.set_num_threads
    before = {name: os.environ.get(name) for name in (*variables, "LD_PRELOAD")}
    os.environ.update(variables)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        torch.set_num_threads = set_threads
        set_threads(threads)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _without_llvmlite() -> Iterator[None]:
    """Hide a module that numba loads. On a CPU vLLM reads every loaded module's attributes, and fails at that one."""
    hidden = {name: sys.modules.pop(name) for name in ["llvmlite.binding.ffi"] if name in sys.modules}
    try:
        yield
    finally:
        sys.modules.update(hidden)
