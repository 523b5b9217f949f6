"""Reading Hugging Face models and tokenizers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file

from components.errors import BatonError, ConfigError
from components.models import origin
from components.models.adapter_loading import adapter_config, merged_with_adapter
from components.models.chat.prompt_format import as_template
from components.models.deferred import Shard, readers
from components.models.deferred_merge import merged_when_read
from components.models.quantization import nf4, packed
from components.models.quantization.checkpoints import BITSANDBYTES, loader_for, stored_settings
from components.models.run_settings import OWN_TEMPLATE
from components.models.spec import TINY, TINY_VISION, ModelSpec, TextModelSpec, Vision
from components.models.stored_weights import defer_to_files, plain_weight_files
from components.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from components.models.vision.image_formats import ImageFormat
from components.models.vision.loading import adapts_text_model, format_with, processor_files, processor_template
from components.models.vision.towers import auto_class, has_towers
from components.utils.notices import notice


def model_source(path: str) -> str:
    """Return where the model's files are. A run folder or a checkpoint keeps them one level down."""
    inner = Path(path) / "model"
    if inner.is_dir() and not (Path(path) / "config.json").exists():
        return str(inner)
    if (Path(path) / "run.json").exists():
        raise ConfigError(f"The run in {path} has not finished. Give one of the folders in its checkpoints/ instead.")
    return path


def load_model(spec: ModelSpec, dtype: torch.dtype, seed: int, shard: Shard | None = None) -> PreTrainedModel:
    """Load the model at `spec.path`. An adapter is merged into its base model.

    With a `shard`, its weights stay on the meta device until `deferred.read_weights`, where their files allow that.
    """
    with _explained(spec):
        text_only = isinstance(spec, TextModelSpec)
        model = _load(model_source(spec.path), spec.revision, spec.trust_remote_code, dtype, seed, text_only, shard)
        model.image_format = load_image_format(spec, model.config)
    if not spec.lora.rank:  # Only the frozen base under an adapter stays packed.
        packed.unpack(model)
    if spec.vision != Vision() and not model.image_format:
        raise ConfigError(f"model.vision is set, but {spec.path} has no vision tower or no processor. Take it out.")
    return model


def load_image_format(spec: ModelSpec, config: Any = None) -> ImageFormat | None:
    """Load a model's image format, or None if it has no vision tower or no processor files.

    An adapter without an image processor uses its base's.
    """
    config = config or load_config(spec)
    if not has_towers(config):
        return None
    with _explained(spec):
        files = processor_files(model_source(spec.path), spec.revision) or processor_files(*_plain_base(spec))
        return format_with(config, files, load_tokenizer(spec), spec.vision.processor) if files else None


def load_tokenizer(spec: ModelSpec) -> PreTrainedTokenizerBase:
    """Load the model's tokenizer. An adapter that has none uses its base's."""
    source, revision = model_source(spec.path), spec.revision
    with _explained(spec):
        while (adapter := adapter_config(source, revision)) and not _has_tokenizer(source, revision):
            source, revision = model_source(adapter["base_model_name_or_path"]), adapter.get("revision")
        tokenizer = _tokenizer(source, revision, spec.trust_remote_code)
    if spec.template_file:
        tokenizer.chat_template = spec.template_file.read_text(encoding="utf-8-sig")
    elif spec.prompt_format:
        tokenizer.chat_template = as_template(spec.prompt_format, tokenizer)
    return tokenizer


def require_embeddings(model: Any, tokenizer: Any, path: str) -> None:
    """Refuse a tokenizer that can make a token which the model has no embedding for."""
    size = model.get_input_embeddings().weight.shape[0]
    if len(tokenizer) <= size:
        return
    # Text never becomes these. Tokenizer classes add the first two by themselves, and Gemma 3's text models lack one.
    names = ("pad_token", "unk_token", "image_token", "audio_token", "video_token")
    unused = {getattr(tokenizer, name, None) for name in names} - {tokenizer.eos_token}
    if beyond := [token for token, index in tokenizer.get_vocab().items() if index >= size and token not in unused]:
        raise ConfigError(
            f"The tokenizer of {path} has {len(tokenizer):,} tokens, but the model has embeddings for {size:,}, "
            f"and so none for {min(beyond)!r}. Save the model after resize_token_embeddings({len(tokenizer)}), "
            "or with the tokenizer that it was trained with."
        )


def stop_tokens(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> set[int]:
    """Return every token that ends a response.

    Chat models often declare one in the tokenizer and others in their configs.
    """
    holders = (tokenizer, model.config.get_text_config(), getattr(model, "generation_config", None))
    declared = (getattr(holder, "eos_token_id", None) for holder in holders)
    return {token for ids in declared if ids is not None for token in ([ids] if isinstance(ids, int) else ids)}


def _has_tokenizer(source: str, revision: str | None) -> bool:
    file = cached_file(source, "tokenizer_config.json", revision=revision, _raise_exceptions_for_missing_entries=False)
    return file is not None


def _tokenizer(source: str, revision: str | None, trusted: bool) -> Any:
    if source.startswith(TINY_VISION):
        from components.models.vision.tiny import tiny_vision_tokenizer

        return tiny_vision_tokenizer()
    if source.startswith(TINY):
        return tiny_tokenizer()
    tokenizer: Any = AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=trusted)
    if not adapter_config(source, revision):
        tokenizer.chat_template = processor_template(source, revision) or tokenizer.chat_template
    own = tokenizer.init_kwargs.pop(OWN_TEMPLATE, None)
    if own is not None and Path(source).is_dir():
        # The config takes over the prompt settings of an export in a folder, and may change them.
        tokenizer.chat_template = own or None
    return tokenizer


def _plain_base(spec: ModelSpec) -> tuple[str, str | None]:
    """The source and revision of the model under any adapters."""
    source, revision = model_source(spec.path), spec.revision
    while adapter := adapter_config(source, revision):
        source, revision = model_source(adapter["base_model_name_or_path"]), adapter.get("revision")
    return source, revision


def _load(
    source: str,
    revision: str | None,
    trusted: bool,
    dtype: torch.dtype,
    seed: int,
    text_only: bool,
    shard: Shard | None,
) -> Any:
    # An adapter's built-in base carries the seed that drew it.
    if source.startswith(TINY_VISION):
        from components.models.vision.tiny import tiny_vision_model

        return _cast(tiny_vision_model(int(source.removeprefix(TINY_VISION).lstrip(":") or seed)), dtype)
    if source.startswith(TINY):
        return _cast(tiny_model(int(source.removeprefix(TINY).lstrip(":") or seed)), dtype)
    if adapter := adapter_config(source, revision):
        base_path = adapter["base_model_name_or_path"]
        base_config = load_config(ModelSpec(base_path, adapter.get("revision"), trust_remote_code=trusted))
        text_only = text_only or adapts_text_model(base_config, source, revision)
        base = _load(model_source(base_path), adapter.get("revision"), trusted, torch.float32, seed, text_only, shard)
        origin.require(origin.read(Path(source)), origin.fingerprint(base, shard), base_path)
        if nf4.has_note(source, revision):
            nf4.round_weights(base)
        packed.unpack(base)
        merge = merged_when_read if readers(base) else merged_with_adapter
        return _cast(merge(base, source, revision), dtype)
    config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=trusted)
    kind = auto_class(config, text_only=text_only)
    quantization = stored_settings(config)
    read = loader_for(kind, config)
    files = plain_weight_files(source, revision) if shard and quantization.get("quant_method") != BITSANDBYTES else []
    if shard and shard.count > 1 and not files:
        notice(f"Every rank loads all of {source} before it is sharded: its files are pickles, or bitsandbytes'.")
    place = {"device_map": "meta", "use_kernels": False} if files else {}
    loaded = read(source, revision=revision, trust_remote_code=trusted, dtype=dtype, output_loading_info=True, **place)
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise ConfigError(
            f"{source} lacks {len(missing)} of its model's weights, such as {missing[0]}, which would start at "
            "random. Give model.path a whole causal language model."
        )
    if files:
        defer_to_files(model, files, quantization)
    head = model.get_output_embeddings()
    if head is not None and head.weight is not model.get_input_embeddings().weight:
        # A file with a head of its own is loaded untied whatever its config says, and an engine reads the config.
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    for parameter in model.parameters():  # Off the file's memory map: retention may delete the file.
        parameter.data = parameter.data.clone()
    return model


def _cast(model: Any, dtype: torch.dtype) -> Any:
    for parameter in model.parameters():  # `to` would round the rotary frequencies as well.
        parameter.data = parameter.data.to(dtype)
    return model


@contextmanager
def _explained(spec: ModelSpec) -> Iterator[None]:
    try:
        yield
    except BatonError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        advice = (
            "If you trust its authors, set model.trust_remote_code=true."
            if "trust_remote_code" in str(error)
            else "Check model.path and the network; a gated model needs HF_TOKEN. model=tiny needs no download."
        )
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"The model {spec.path} cannot be loaded: {cause}\n{advice}") from None


def load_config(spec: ModelSpec) -> Any:
    """The config of the model under any adapters. No weight is read."""
    with _explained(spec):
        source, revision = _plain_base(spec)
        if source.startswith(TINY_VISION):
            from components.models.vision.tiny import tiny_vision_config

            return tiny_vision_config()
        if source.startswith(TINY):
            return tiny_config(tiny_tokenizer())
        return AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=spec.trust_remote_code)
