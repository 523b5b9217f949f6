"""What the tests expect of each family. The docs' table of families is made from it."""

import pytest

from tests.families import FAMILIES

WITHOUT_PAGED_CACHE = {"qwen3_next", "qwen3_5", "lfm2", "gemma4", "gemma4_moe"}
"""The native engine decodes these in padded batches, with the model's own cache. Every other saving holds for all."""
WITH_EXPERTS = {"qwen3_moe", "qwen3_next", "gpt_oss", "gemma4_moe", "deepseek_v3", "glm4_moe"}
HYBRIDS = {"qwen3_next", "qwen3_5", "lfm2"}
"""These have layers that mix tokens without attention."""


def every_family(*quick, among=FAMILIES):
    """Parameters for all families, of which only those named are outside the slow tests."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in FAMILIES if name in among]
