"""Runs in vLLM's workers, and makes a reload of the weights give the model that a fresh start would."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

_RELOAD_LOG = logging.getLogger("vllm.model_executor.model_loader.reload.layerwise")


class WorkerExtension:
    """vLLM adds these methods to its worker class, where `collective_rpc` reaches them."""

    get_model: Callable[[], Any]
    device_config: Any

    def prepare_for_reloads(self) -> None:
        """Wrap the model's `load_weights`, through which every way of transfer goes. A second call does nothing."""
        model = self.get_model()
        if not isinstance(model.load_weights, _Reload):
            model.load_weights = _Reload(model, on_cpu=self.device_config.device_type == "cpu")
            _RELOAD_LOG.filters = [_without_false_alarms(model)]

    def ignored_adapters(self) -> list[str]:
        """The layers for which vLLM has loaded an adapter that it does not apply."""
        manager = self.get_model().lora_manager
        return [name for each in manager.list_adapters().values() for name in each.loras if name not in manager.modules]


class _Reload:
    def __init__(self, model: Any, *, on_cpu: bool) -> None:
        self._model, self._load_weights, self._on_cpu = model, model.load_weights, on_cpu
        self._parameters = _parameter_names(model)
        self._derived: set[str] | None = None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._on_cpu:
            _drop_expert_kernels(self._model)
        if self._derived is None:
            # What vLLM derives from other weights, as for latent attention, is absent now, but is not missing.
            self._derived = self._parameters - _parameter_names(self._model)
        with _without_adapters(self._model), _DirectCopies(self._model):
            loaded = self._load_weights(*arguments, **options)
        return None if loaded is None else set(loaded) | self._derived


def _parameter_names(model: nn.Module) -> set[str]:
    return {name.replace(".base_layer.", ".") for name, _ in model.named_parameters(remove_duplicate=False)}


@contextmanager
def _without_adapters(model: nn.Module) -> Iterator[None]:
    """Take LoRA's wrappers out for a while, since many models look their parameters up by their plain names."""
    wrapped = [
        (parent, name, child)
        for parent in model.modules()
        for name, child in parent.named_children()
        if "base_layer" in child._modules
    ]
    for parent, name, wrapper in wrapped:
        parent._modules[name] = wrapper._modules["base_layer"]
    try:
        yield
    finally:
        for parent, name, wrapper in wrapped:
            parent._modules[name] = wrapper


def _drop_expert_kernels(model: nn.Module) -> None:
    """A CPU kernel packs the experts' weights only when it is built, and would misread the new ones."""
    for layer in model.modules():
        if hasattr(layer, "w13_weight"):
            layer.quant_method.moe_kernel = None  # type: ignore[union-attr]


def _without_false_alarms(model: nn.Module) -> Callable[[logging.LogRecord], bool]:
    """A log filter. vLLM says that it failed to load a layer which has only constants, such as Gemma's scale."""
    loadable = {
        type(layer).__name__
        for layer in model.modules()
        if layer._parameters or layer._buffers.keys() - layer._non_persistent_buffers_set
    }

    def is_shown(record: logging.LogRecord) -> bool:
        layer, failed, _ = record.getMessage().partition(": Failed to load weights")
        return not failed or layer in loadable

    return is_shown


class _DirectCopies(TorchFunctionMode):
    """Hands each copy into a whole parameter on the meta device to vLLM's reload.

    During a reload all parameters are there, and vLLM collects what their `weight_loader` is given. Some models bypass
    that, as gpt-oss does for its experts and sinks, and their copies would go nowhere.
    """

    def __init__(self, model: nn.Module) -> None:
        self._model = model

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # vLLM makes such copies too, under a dispatch mode, to count what a `weight_loader` would write.
        if function is Tensor.copy_ and args[0].is_meta and not args[1].is_meta and not is_in_torch_dispatch_mode():
            self._hand_over(*args[:2])
        return function(*args, **kwargs or {})

    def _hand_over(self, target: Tensor, weight: Tensor) -> None:
        from vllm.model_executor.model_loader.reload.layerwise import make_online_process_loader

        for layer in self._model.modules():
            for name, parameter in layer.named_parameters(recurse=False):
                if parameter.untyped_storage() is target.untyped_storage() and parameter.shape == target.shape:
                    vars(parameter)["weight_loader"] = _copy
                    vars(parameter)["weight_loader"] = loader = make_online_process_loader(layer, name)
                    loader(parameter, weight)
                    return


def _copy(param: Tensor, loaded_weight: Tensor) -> None:
    """vLLM binds a loader's arguments by these names."""
    param.data.copy_(loaded_weight)
