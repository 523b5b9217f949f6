"""The peak memory of an update at a real model's size, tracked on fake tensors, which hold no data."""

import contextlib
import functools
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM

from components.models import origin, policy, runner, weights
from components.models.fast import chunked_head, flex
from components.models.fast.model_head import LogitTransform
from components.models.policy import Policy
from orchestrator.planning.shapes import config_of
from orchestrator.trainer.optimiser import Optimiser
from tests.episodes import episode

CPU = torch.device("cpu")


class _Tracker(MemTracker):
    def __init__(self):
        super().__init__()
        self._mod_tracker = mock.MagicMock()  # Its peaks by module take minutes, and only the total is read.

    def _track(self, kind, tensor):
        if not tensor.is_sparse:  # The embedding's gradient only wraps tensors that are counted already.
            super()._track(kind, tensor)


def tracked_peak(job, lengths, ranks=1):
    """In bytes, for one micro-batch of responses of these lengths. With several ranks, under a process group."""
    episodes = [episode([row] * 16, [1] * (length - 16)) for row, length in enumerate(lengths)]
    statistics = [need for need in job.algo.loss_needs if isinstance(need, policy.Statistic)]
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    model = with_fake_weights(without_weights(job), mode, CPU)
    is_sharded = job.hardware.is_sharded(ranks)
    mesh = mesh_of(ranks) if is_sharded else None
    with _as_on_a_gpu(), mode:
        if is_sharded:
            model.place(CPU, mesh=mesh)
        model.runner.flex, model.runner.logit_transform = flex.Flex(print), LogitTransform()
        for weight in model.trainable().values():
            weight.grad = torch.zeros_like(weight)
        optimiser = Optimiser(model.trainable(), job.optim, None, fused=False)
        tracker = _Tracker()
        tracker.track_external(model, *optimiser.state().values())
        with tracker:
            sum(
                values.sum() for values in model.outputs(episodes, [policy.Need.LOGPROBS, *statistics]).values()
            ).backward()
    return sum(device["Total"] for device in tracker.get_tracker_snapshot("peak").values())


def mesh_of(ranks):
    """To be made outside a fake mode, since it reads its own tensors."""
    return init_device_mesh("cpu", (ranks,))


def without_weights(job):
    def load(spec, dtype, seed, shard):
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config_of(spec), dtype=dtype)
        model.image_format = None
        return model

    with mock.patch.object(weights, "load_model", load), mock.patch.object(origin, "fingerprint", lambda *unused: ""):
        loaded = Policy.load(job.model, torch.bfloat16, 0, savings=job.fast_path)
    loaded.device = CPU
    return loaded


def with_fake_weights(module, mode, device):
    @functools.cache  # A tied head stays tied.
    def fake(tensor):
        with mode:
            empty = torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
            return torch.nn.Parameter(empty, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else empty

    for each in module.modules():
        for tensors in (each._parameters, each._buffers):
            tensors.update({name: fake(tensor) for name, tensor in tensors.items() if tensor is not None})
    return module


@contextlib.contextmanager
def _as_on_a_gpu():
    """A GPU's sizes for the head. The CPU's flash attention stands in for FlexAttention: it keeps the same tensors."""

    def kernel(query, key, value, block_mask, kernel_options, **options):
        return scaled_dot_product_attention(query, key, value, is_causal=True, **options)

    with (
        mock.patch.dict(chunked_head.SLICE_ELEMENTS, cpu=chunked_head.SLICE_ELEMENTS["cuda"]),
        mock.patch.dict(chunked_head.KEPT_ELEMENTS, cpu=chunked_head.KEPT_ELEMENTS["cuda"]),
        mock.patch.object(flex, "_kernel", lambda: kernel),
        mock.patch.object(runner, "kernels_for", lambda *unused: None),  # A GPU has no use for the C++ kernels.
    ):
        yield
