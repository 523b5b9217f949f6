"""Writes a loaded transformers or PEFT model as a Hugging Face folder, and leaves the user's objects unchanged."""

import copy
from pathlib import Path
from typing import Any

import torch
import transformers

from components.errors import ConfigError


class LoadedModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        model = getattr(model, "_orig_mod", model)  # As `torch.compile` wraps it.
        if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
            model = model.module
        self._has_adapter = hasattr(model, "get_base_model")
        base = model.get_base_model() if self._has_adapter else model
        if not isinstance(base, transformers.PreTrainedModel):
            raise ConfigError(
                f"model cannot be a {type(model).__name__}. Pass a preset's name, a hub id, a folder, a Run, or a "
                "transformers or PEFT model with tokenizer=."
            )
        if not type(base).__module__.startswith(("transformers.", "transformers_modules.")):
            raise ConfigError(
                f"model is of your own class {type(base).__name__}, whose code a run would lose when it saves "
                "it. Save it with register_for_auto_class(), and pass its folder with model.trust_remote_code=true."
            )
        if getattr(base, "is_quantized", False):
            raise ConfigError(
                "A loaded model that is quantised cannot be copied. Pass its hub id or its folder, and for 4-bit "
                'weights add "model.quantize=nf4" and "model.lora.rank=16".'
            )
        if self._has_adapter and not hasattr(model.base_model, "merge_and_unload"):
            raise ConfigError("model has a kind of adapter that cannot be merged into weights. Pass a LoRA model.")
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase | transformers.ProcessorMixin):
            raise ConfigError(
                "A loaded model needs its tokenizer, or its processor if it reads images. Add "
                "tokenizer=AutoTokenizer.from_pretrained(...)."
            )
        self._model, self._tokenizer = model, tokenizer

    def lora_settings(self) -> dict[str, Any]:
        """The settings that train a LoRA adapter of the same shape as the model's own, if it has one."""
        config = self._model.active_peft_config if self._has_adapter else None
        if config is None or config.peft_type != "LORA":
            return {}
        targets = config.target_modules if isinstance(config.target_modules, str) else sorted(config.target_modules)
        settings = {"rank": config.r, "alpha": config.lora_alpha, "targets": targets}
        kinds = {"rslora": config.use_rslora, "dora": config.use_dora, "modules_to_save": config.modules_to_save}
        settings |= {name: value for name, value in kinds.items() if value}
        return {f"model.lora.{name}": value for name, value in settings.items()}

    def write(self, folder: Path) -> None:
        transformers.logging.disable_progress_bar()
        model = _merged_copy(self._model) if self._has_adapter else copy.copy(self._model)
        model.config = copy.deepcopy(model.config)  # `save_pretrained` writes into it.
        if generation := getattr(model, "generation_config", None):
            # Baton reads only the stop tokens, and transformers refuses to save some combinations of the rest.
            names = ("bos_token_id", "eos_token_id", "pad_token_id")
            tokens = {name: getattr(generation, name) for name in names}
            model.generation_config = transformers.GenerationConfig(**tokens)
        model.save_pretrained(folder)
        tokenizer = copy.deepcopy(self._tokenizer)
        # A fast tokenizer remembers how it was last called, and would save that too.
        if backend := getattr(getattr(tokenizer, "tokenizer", tokenizer), "backend_tokenizer", None):
            backend.no_padding()
            backend.no_truncation()
        tokenizer.save_pretrained(folder)


def _merged_copy(model: Any) -> Any:
    """A copy in main memory with the adapter merged in. It is float32, since bfloat16 would round the update away."""
    copies = {
        id(weight): torch.nn.Parameter(weight.detach().to("cpu", torch.float32, copy=True), requires_grad=False)
        for weight in model.parameters()
    }
    duplicate = copy.deepcopy(model, copies).cpu()
    embedding, head = duplicate.get_input_embeddings(), duplicate.get_output_embeddings()
    is_adapted = hasattr(embedding, "base_layer") or hasattr(head, "base_layer")
    if is_adapted and head is not None and head.weight is embedding.weight:
        # Merged into the weight that both share, an update of one of them would change the other too.
        getattr(head, "base_layer", head).weight = torch.nn.Parameter(head.weight.detach().clone())
    merged = duplicate.merge_and_unload()
    vars(merged).pop("peft_config", None)
    head = merged.get_output_embeddings()
    if head is not None and head.weight is not merged.get_input_embeddings().weight:
        merged.config.tie_word_embeddings = merged.config.get_text_config().tie_word_embeddings = False
    return merged
