"""Forward passes on fake CUDA tensors, and Inductor's lowering of FlexAttention for an H100."""

import json
import os
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from components.utils.processes import CODE_ROOT

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="fake CUDA tensors need g++, for a device guard")
TRITON = str(Path(sys.prefix, "triton-site"))
needs_triton = pytest.mark.skipif(
    not PathFinder.find_spec("triton", [TRITON, *sys.path]), reason="there is no Triton; `make test` installs it"
)


def in_own_process(module, *arguments):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(CODE_ROOT), TRITON])}
    command = [sys.executable, "-m", f"tests.simulated_gpu.{module}", *arguments]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.integration
def test_no_forward_pass_mixes_devices_or_reads_a_value_back():
    errors = in_own_process("forward_passes")
    assert len(errors) > 12 and errors == dict.fromkeys(errors)


def assert_lowered(cases):
    errors = in_own_process("lowering", json.dumps(cases))
    assert [(case, error) for case, error in zip(cases, errors, strict=True) if error] == []


@needs_triton
@pytest.mark.integration
def test_flex_attention_lowers_for_short_and_long_micro_batches():
    """The first is the rehearsal's. Inductor's decoding kernel fails from 65, 33 and 17 tokens at these heads."""
    assert_lowered([[115, 2, 1, 32], [40, 32, 8, 128], [17, 64, 8, 128], [1, 16, 8, 128], [16384, 16, 8, 128]])


@needs_triton
@pytest.mark.integration
def test_flex_attention_lowers_with_gemmas_soft_cap_and_the_sinks_of_gpt_oss():
    assert_lowered([[tokens, *case] for tokens in (17, 4000) for case in ([8, 4, 256, 50.0], [64, 8, 64, None, True])])


@needs_triton
@pytest.mark.slow
@pytest.mark.parametrize("heads", [(2, 1, 32), (9, 3, 64), (14, 2, 64), (16, 8, 128), (32, 8, 128), (64, 8, 128)])
def test_flex_attention_lowers_at_many_lengths(heads):
    assert_lowered([[tokens, *heads] for tokens in (1, 2, 16, 17, 33, 64, 65, 72, 127, 128, 129, 1000, 8192, 16385)])
