"""Loading a frozen model beside the policy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from components.errors import ConfigError
from components.models.loading import model_source
from components.models.quantization.checkpoints import loader_for
from components.models.run_settings import RunSettings

_DATE = "2024-07-26"
"""The date that Llama 3's templates write when they are given none."""


def place_of(device: str | None) -> tuple[torch.device, torch.dtype]:
    """Return the device and dtype for a frozen model. The default is this thread's current GPU, if there is one."""
    chosen = torch.device(device or (f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else "cpu"))
    return chosen, torch.bfloat16 if chosen.type == "cuda" and torch.cuda.is_bf16_supported() else torch.float32


@contextmanager
def loading(key: str, path: str) -> Iterator[None]:
    """Turn a failure to load into a `ConfigError` about `key`, and keep loading from using up random numbers."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    except ConfigError as error:
        raise ConfigError(str(error).replace("model.path", key)) from None
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ConfigError(f"{key}={path} cannot be loaded: {cause}\nCheck it and the network.") from None


def fix_date(tokenizer: Any) -> None:
    """Fix the date that some chat templates write, or a run that is resumed tomorrow would be scored differently."""
    if not RunSettings.stored_in(tokenizer):
        RunSettings(started=_DATE).store_in(tokenizer)


def load_frozen(kind: Any, path: str, device: str | None, trusted: bool, *, may_lack: str = "\0") -> tuple[Any, Any]:
    """A model of that `Auto…` class, and its tokenizer. Only weights that begin with `may_lack` may be missing."""
    place, dtype = place_of(device)
    with loading("reward.model.path", path):
        source = model_source(path)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=trusted)
        read = loader_for(kind, transformers.AutoConfig.from_pretrained(source, trust_remote_code=trusted))
        model, report = read(source, dtype=dtype, trust_remote_code=trusted, output_loading_info=True)
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith(may_lack)):
        raise ConfigError(
            f"{path} has no {missing[0]}, which would be random: it was not trained for this. "
            "Give reward.model.path a model that was."
        )
    fix_date(tokenizer)
    return model.to(place).eval().requires_grad_(False), tokenizer


def context_of(model: Any, tokenizer: Any) -> int:
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1 << 30
    return int(min(limit, tokenizer.model_max_length))


def batches(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Yield batches of indices of sequences of similar length, each with at most `max_tokens` after padding."""
    batch: list[int] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[place] > max_tokens:
            yield batch
            batch = []
        batch.append(place)
    if batch:
        yield batch
