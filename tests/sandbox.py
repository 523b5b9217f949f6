"""The mark for tests that run a model's code."""

import shutil

import pytest

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
