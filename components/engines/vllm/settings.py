"""The config keys of the two vLLM engines, and their checks. `conf/engine/` explains each key."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from annotated_types import Gt, Le

from components.errors import ConfigError
from components.utils.bounds import Positive, PositiveInt

GpuShare = Annotated[float, Gt(0), Le(1)]
LOOPBACK = "127.0.0.1"

_RESERVED_OPTIONS = {
    "max_num_seqs": "Set engine.max_sequences.",
    "gpu_memory_utilization": "Set engine.gpu_share.",
    "tensor_parallel_size": "Set engine.tensor_parallel.",
    "dtype": "Set hardware.precision.",
    "max_model_len": "It follows model.max_prompt_tokens and sampling.max_tokens.",
    **dict.fromkeys(("model", "load_format", "weight_transfer_config"), "The weights come from the trainer."),
    **dict.fromkeys(
        ("logprobs_mode", "generation_config", "override_generation_config"), "Sampler and trainer would disagree."
    ),
    **dict.fromkeys(("host", "port", "api_key"), "Start such a server yourself, and name it in engine.urls."),
    **dict.fromkeys(("data_parallel_size", "pipeline_parallel_size"), "Use more ranks or more servers."),
}


@dataclass(frozen=True)
class VllmSettings:
    """The keys that both engines have."""

    max_sequences: PositiveInt = 256
    gpu_share: GpuShare | None = None
    """At its start, a run replaces None with the share of GPU memory that the trainer leaves free."""
    tensor_parallel: PositiveInt = 1
    merge_lora: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.options:
            if not name.isidentifier():
                raise ConfigError(f"engine.options.{name} should be spelled as in Python, such as enforce_eager.")
            if name in _RESERVED_OPTIONS:
                raise ConfigError(f"engine.options.{name} cannot be set. {_RESERVED_OPTIONS[name]}")


@dataclass(frozen=True)
class ServerSettings(VllmSettings):
    """The keys of `engine=vllm_server`."""

    gpu_share: GpuShare = 0.85
    servers: PositiveInt | None = None
    urls: list[str] = field(default_factory=list)
    transfer: Literal["auto", "nccl", "files"] = "auto"
    weights_dir: str | None = None
    timeout: Positive = 900.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for url in map(urlsplit, self.urls):
            if url.username or url.password:
                raise ConfigError("engine.urls holds a user or a password, which would be stored with the run.")
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ConfigError(f"engine.urls has {url.geturl()}, which should look like http://HOST:PORT.")
        if self.urls and (self.servers or self.options or self.tensor_parallel > 1):
            raise ConfigError(
                "With engine.urls Baton starts no server, so engine.servers, engine.tensor_parallel and "
                "engine.options would do nothing. Give those settings to your own servers."
            )
