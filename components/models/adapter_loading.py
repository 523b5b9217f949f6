"""Loading a PEFT adapter from a folder or the hub, and merging it into its base model."""

import functools
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers.utils import find_adapter_config_file

from components.errors import ConfigError
from components.models.spec import TINY
from components.utils.bitsandbytes_import import import_bitsandbytes


def adapter_config(source: str, revision: str | None = None) -> dict[str, Any] | None:
    """The config of the adapter at that folder or hub id, or None where there is a whole model."""
    if source.startswith(TINY):
        return None
    file = find_adapter_config_file(source) if Path(source).is_dir() else _hub_adapter_config(source, revision)
    if not file:
        return None
    with suppress(ValueError, LookupError, TypeError):
        config: dict[str, Any] = json.loads(Path(file).read_bytes())
        if config["base_model_name_or_path"]:
            return config
    raise ConfigError(f"{file} does not name the adapter's base. It should be JSON with a base_model_name_or_path.")


def merged_with_adapter(
    base: Any, source: str, revision: str | None, before_merging: Callable[[Any], None] = lambda model: None
) -> Any:
    """A plain model that gives the logits of `base` under the adapter. It is made of `base`'s own modules."""
    from peft import PeftModel, load_peft_weights

    import_bitsandbytes()
    size = _vocabulary_size(base, load_peft_weights(source, device="cpu", revision=revision))
    if size and size != base.get_input_embeddings().num_embeddings:  # It was trained with added tokens.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            base.resize_token_embeddings(size, mean_resizing=False)
    embedding, head = base.get_input_embeddings(), base.get_output_embeddings()
    was_tied = head is not None and head.weight is embedding.weight
    try:
        adapted = PeftModel.from_pretrained(base, source, revision=revision)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise ConfigError(f"The adapter {source} does not fit the base model that it names: {cause}") from None
    if not hasattr(adapted.base_model, "merge_and_unload"):
        raise ConfigError(f"{source} is a kind of adapter that cannot be merged into weights. Give a LoRA adapter.")
    if was_tied and (base.get_input_embeddings() is not embedding or base.get_output_embeddings() is not head):
        # Merged into the weight that both share, an update of one of them would change the other too.
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    before_merging(base)
    merged = adapted.merge_and_unload()
    vars(merged).pop("peft_config", None)
    if was_tied:
        embedding, head = merged.get_input_embeddings(), merged.get_output_embeddings()
        if is_tied := head.weight is embedding.weight or torch.equal(head.weight, embedding.weight):
            head.weight = embedding.weight
        merged.config.tie_word_embeddings = merged.config.get_text_config().tie_word_embeddings = is_tied
    return merged.requires_grad_(True)


@functools.cache
def _hub_adapter_config(name: str, revision: str | None) -> str | None:
    """Fetch an adapter's config from the hub. The result is cached, since loading looks at a model several times."""
    return find_adapter_config_file(name, revision=revision)


def _vocabulary_size(base: Any, weights: dict[str, torch.Tensor]) -> int | None:
    """How many tokens the adapter's own embedding or head has, if it has either."""
    ends = (base.get_input_embeddings(), base.get_output_embeddings())
    for module in (name for name, each in base.named_modules() if each in ends):
        prefix = f"base_model.model.{module}."
        for name in ("weight", "base_layer.weight", "token_adapter.base_layer.weight", "lora_B.weight"):
            if prefix + name in weights:
                return len(weights[prefix + name])
        if f"{prefix}lora_embedding_A" in weights:
            return weights[f"{prefix}lora_embedding_A"].shape[1]
    return None
