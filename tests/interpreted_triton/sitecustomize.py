"""With this folder and Triton on PYTHONPATH, vLLM's CPU build runs the model runner that it uses on GPUs (V2).

Only that runner reports experts. Its Triton kernels need a backend for CPUs, for which Triton's interpreter stands in.
"""

import os
from types import SimpleNamespace

os.environ["TRITON_INTERPRET"] = "1"

from triton.backends import backends

backends["cpu"] = SimpleNamespace(driver=SimpleNamespace(is_active=lambda: False), compiler=None)
