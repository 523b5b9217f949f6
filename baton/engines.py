"""The built-in generation engines and guided decoders, which `engine=` and `decoder=` choose from."""

from components.engines.decoders import Args, GenArm, Rast, Unguided, ValueAugmented
from components.engines.spec import Auto, Native
from components.engines.vllm.spec import Vllm, VllmServer

__all__ = ["Args", "Auto", "GenArm", "Native", "Rast", "Unguided", "ValueAugmented", "Vllm", "VllmServer"]
