"""Whether Inductor lowers the FlexAttention kernel for an H100: `python -m tests.simulated_gpu.lowering JSON`.

It takes a list of [tokens, query heads, key heads, head width], which a soft cap and "has sinks" may follow, and prints
the error of each, or null. It needs Triton on the import path, and so a process of its own: torch
behaves otherwise wherever it finds Triton.
"""

import json
import sys
from unittest import mock

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import detect_fake_mode
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V
from torch.nn.attention.flex_attention import flex_attention

from components.models.attention_layout import AttentionOptions
from components.models.fast import flex
from tests.simulated_gpu.fake_cuda import GPU, fake_cuda


class Lowered(BaseException):
    """Nothing could run the kernel."""


def lower(graph, inputs):
    mode = detect_fake_mode(inputs)
    with V.set_fake_mode(mode):
        lowering = GraphLowering(graph, example_inputs=inputs, shape_env=mode.shape_env, is_inference=True)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*inputs)
    raise Lowered


def error_at(tokens, heads, key_heads, width, softcap=None, has_sinks=False):
    torch._dynamo.reset()
    backend = aot_autograd(fw_compiler=lower, decompositions=select_decomp_table())
    compiled = torch.compile(flex_attention, backend=backend, dynamic=True, fullgraph=True)
    with fake_cuda(), mock.patch.object(flex, "_kernel", lambda: compiled):
        depth = torch.arange(tokens, device=GPU)
        states = [
            torch.empty(1, tokens, count, width, device=GPU, dtype=torch.bfloat16)
            for count in (heads, key_heads, key_heads)
        ]
        try:
            flex.attend(
                *(each.transpose(1, 2) for each in states),
                flex.block_mask(depth, depth, None),
                AttentionOptions(width**-0.5, None, softcap, torch.zeros(heads, device=GPU) if has_sinks else None),
            )
        except Lowered:
            return None
        except Exception as error:
            return str(error)[:300]
    return "it never reached the compiler"


if __name__ == "__main__":
    torch.utils._triton.triton_hash_with_backend = lambda: "h100"  # It would ask the driver.
    print(json.dumps([error_at(*case) for case in json.loads(sys.argv[1])]))
