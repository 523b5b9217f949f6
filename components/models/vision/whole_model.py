"""Models with a vision tower that Baton trains on text alone, such as Qwen3.5. An export has every part again."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from components.errors import ConfigError

KEY = "baton_whole_model"
"""The key in a text model's config that names the whole model which it was taken from."""

_PROCESSOR_FILES = ("preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json")


def note_whole_model(model: Any, source: str, revision: str | None) -> None:
    """Note in the loaded model's config where it came from, if the model there has a vision tower."""
    stored, _ = transformers.PreTrainedConfig.get_config_dict(source, revision=revision)
    if stored.get("vision_config") and KEY not in stored:
        place = str(Path(source).absolute()) if Path(source).is_dir() else source
        setattr(model.config, KEY, {"path": place, "revision": revision})


def restore_whole_model(folder: Path, *, trusted: bool) -> None:
    """Give the model in that folder back its vision tower and its processor. Raises `ConfigError` if they are gone."""
    file = folder / "config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    if not (noted := config.pop(KEY, None)):
        return
    file.write_text(json.dumps(config, indent=2))
    source, revision = noted["path"], noted["revision"]
    try:
        for name in _PROCESSOR_FILES:
            if found := cached_file(source, name, revision=revision, _raise_exceptions_for_missing_entries=False):
                shutil.copyfile(found, folder / name)
        if "vision_config" in config:  # transformers has no class for its text alone, so it was loaded whole.
            return
        options: dict[str, Any] = {"dtype": torch.float32, "trust_remote_code": trusted}
        whole = transformers.AutoModelForImageTextToText.from_pretrained(source, revision=revision, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"The vision tower of {source} cannot be read ({cause}).") from None
    _graft(transformers.AutoModelForCausalLM.from_pretrained(folder, **options), whole, folder)


def _graft(text: Any, whole: Any, folder: Path) -> None:
    """Write the whole model, with the trained text model's weights, in place of the text model in that folder."""
    if whole.get_input_embeddings().num_embeddings != (size := text.get_input_embeddings().num_embeddings):
        whole.resize_token_embeddings(size, mean_resizing=False)
    tower = next(module for module in whole.modules() if type(module) is type(text.base_model))
    tower.load_state_dict(text.base_model.state_dict(), assign=True)
    is_tied = text.get_output_embeddings().weight is text.get_input_embeddings().weight
    whole.get_output_embeddings().weight = (tower.get_input_embeddings() if is_tied else text.lm_head).weight
    whole.config.tie_word_embeddings = whole.config.get_text_config().tie_word_embeddings = is_tied
    whole.generation_config = text.generation_config
    for file in folder.glob("model*.safetensors*"):  # They may be links to a checkpoint's, which must not be written.
        file.unlink()
    whole.save_pretrained(folder)
