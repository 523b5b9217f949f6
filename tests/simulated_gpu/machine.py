"""A machine that seems to have H100s, for the real set-up code. Whatever is sent to a GPU stays on the CPU."""

import contextlib
import os
import types
from unittest import mock

import torch
import torch.distributed as dist
from lightning.fabric.strategies import DDPStrategy
from torch.distributed import device_mesh
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.overrides import TorchFunctionMode
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode

from components.models import sharding
from components.utils.bitsandbytes_import import import_bitsandbytes
from orchestrator.config import hardware
from orchestrator.config.compose import compose
from orchestrator.config.preparing import prepare
from orchestrator.processes.rank import work
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.channel import Channel, PerRank
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.ranks import Ranks

H100 = types.SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    total_memory=85_500_000_000,
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    shared_memory_per_block_optin=232448,
    L2_cache_size=50 * 2**20,
    gcnArchName="",
)


@contextlib.contextmanager
def cuda_api(gpus=1):
    """`torch.cuda` answers as it would there."""
    import_bitsandbytes()  # It chooses its backend as it is imported, and this torch has no CUDA.
    current = [0]
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: gpus,
        "current_device": lambda: current[0],
        "set_device": lambda device: current.__setitem__(0, torch.device(device).index),
        "get_device_properties": lambda device=None: H100,
        "get_device_name": lambda device=None: H100.name,
        "get_device_capability": lambda device=None: (H100.major, H100.minor),
        "is_bf16_supported": lambda including_emulation=True: True,
        "is_current_stream_capturing": lambda: False,
        "max_memory_allocated": lambda device=None: 0,
        "current_stream": lambda device=None: None,
        "synchronize": lambda device=None: None,
        "get_rng_state": lambda device=None: torch.zeros(16, dtype=torch.uint8),
        "set_rng_state": lambda state, device=None: None,
    }
    with (
        mock.patch.multiple(torch.cuda, **answers),
        mock.patch.object(hardware, "_visible_gpus", lambda: gpus),
        # Through this, a CUDA build of torch would ask the real driver.
        mock.patch.object(torch.accelerator, "current_accelerator", lambda check_available=False: None),
    ):
        yield


class SentToTheCpu(TorchFunctionMode):
    """Changes every CUDA device in a call to the CPU. `moved` has the tensors that were asked to go to a GPU."""

    def __init__(self):
        super().__init__()
        self.moved = []

    def __torch_function__(self, function, kinds, arguments=(), options=None):
        options = options or {}
        if function is torch._C._nn._parse_to or not any(map(_is_gpu, (*arguments, *options.values()))):
            return function(*arguments, **options)
        if function is torch.Tensor.to:
            self.moved.append(arguments[0])
        on_cpu = {name: torch.device("cpu") if _is_gpu(value) else value for name, value in options.items()}
        return function(*(torch.device("cpu") if _is_gpu(value) else value for value in arguments), **on_cpu)


def _is_gpu(value):
    return isinstance(value, torch.device) and value.type == "cuda"


@contextlib.contextmanager
def simulated_gpus(gpus=1):
    """Also makes this process the only real rank of any process group: it does the other ranks' work as well."""
    start, offload, wrap = dist.init_process_group, sharding.CPUOffloadPolicy, DDPStrategy.setup_module

    def start_fake(backend, *, world_size, rank, **unused):
        assert backend == "nccl"
        start("fake", store=FakeStore(), world_size=world_size, rank=rank)

    def without_exchange(strategy, module):
        """The fake process group returns no tensors, which DDP would read."""
        (wrapped := wrap(strategy, module)).register_comm_hook(None, noop_hook)
        return wrapped

    def call(channel, method, target, arguments, options):
        if not any(isinstance(each, PerRank) for each in arguments):
            return [method(target, *arguments, **options)] * channel.size
        shares = [
            [PerRank([each.values[rank]]) if isinstance(each, PerRank) else each for each in arguments]
            for rank in range(channel.size)
        ]
        return [method(target, *share, **options) for share in shares]

    with (
        cuda_api(gpus),
        mock.patch.multiple(
            dist, init_process_group=start_fake, new_group=lambda **unused: None, FileStore=mock.DEFAULT
        ),
        mock.patch.multiple(Channel, call=call, send=lambda *unused: None, receive=lambda *unused: {}),
        mock.patch.object(DDPStrategy, "setup_module", without_exchange),
        mock.patch.object(Ranks, "all_gather", lambda ranks, value: [value] * ranks.size),
        mock.patch.object(device_mesh, "init_device_mesh", lambda kind=None, *more, **named: _cpu_mesh(*more, **named)),
        mock.patch.object(sharding, "CPUOffloadPolicy", lambda pin_memory: offload(pin_memory=False)),
        mock.patch.dict(os.environ),
        SentToTheCpu() as mode,
    ):
        try:
            yield mode
        finally:
            if dist.is_initialized():
                dist.destroy_process_group()


def _cpu_mesh(*arguments, device_type=None, **options):
    return init_device_mesh("cpu", *arguments, **options)


def run_first_rank(path, overrides, ranks_per_node, nodes=1):
    """What the launcher, or `srun`, starts as rank 0."""
    prepare(folder := RunFolder(path), compose(overrides))
    size = ranks_per_node * nodes
    assert work(folder, RankLayout(0, size, 0, ranks_per_node, "file:///unused" if size > 1 else None)) == 0
    return folder


class Collectives(TorchDispatchMode):
    """`sizes` has, by the name of each collective, the bytes of its largest tensor in every call."""

    def __init__(self):
        super().__init__()
        self.sizes = {}

    def __torch_dispatch__(self, function, kinds, arguments=(), options=None):
        if function.namespace == "c10d":
            tensors = [each for each in torch.utils._pytree.tree_leaves(arguments) if isinstance(each, torch.Tensor)]
            self.sizes.setdefault(function._opname.strip("_"), []).append(max(each.nbytes for each in tensors))
        return function(*arguments, **(options or {}))
