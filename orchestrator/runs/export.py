"""A checkpoint as a Hugging Face model."""

import contextlib
import json
import shutil
from datetime import datetime
from pathlib import Path

from components.errors import ConfigError, RunError
from components.models.older_configs import add_older_keys
from components.models.run_settings import RunSettings
from orchestrator.console import warn
from orchestrator.runs.checkpoints import Checkpoints, Position, appearing_whole, is_whole
from orchestrator.runs.files import link_weights, require_empty
from orchestrator.runs.folder import RunFolder
from orchestrator.runs.formats import MANIFEST, refuse_newer
from orchestrator.runs.model_card import model_card

SCORER_FILE = "scorer.json"
"""In the checkpoints of a reward model."""


def find_checkpoint(path: Path) -> Path:
    """A checkpoint's folder as it is, or a run's last one."""
    for folder in (path, path.absolute().parent.parent):  # The second is the run of a checkpoint.
        refuse_newer(folder)
    if not (path / MANIFEST).is_file():
        checkpoints = Checkpoints(RunFolder(path))
        if below := [run for run in RunFolder.find(path) if run.path != path]:
            raise ConfigError(f"{path} holds several runs. Give one of them, such as {below[0].path}; see `compare`.")
        if not checkpoints.positions():
            raise ConfigError(f"There is no checkpoint in {path}. Give a run's folder, or one in its checkpoints/.")
        path = checkpoints.path(*checkpoints.positions()[-1])
    if not is_whole(path):
        raise RunError(f"The checkpoint {path} is damaged. Restore it from a copy, or give an earlier one.")
    return path


def export(
    checkpoint: Path,
    destination: Path,
    *,
    merge: bool,
    trusted: bool = False,
    link: bool = False,
    dtype: str | None = None,
    with_card: bool = False,
) -> None:
    """Write the checkpoint's model so that, loaded as it is, it behaves as it did in evaluation.

    `link` shares the checkpoint's files where the disk allows, so that the model takes no more room.
    """
    source = checkpoint / "model"
    adapter = source / "adapter_config.json"
    require_empty(destination)
    with appearing_whole(destination.absolute()) as draft:
        if (checkpoint / SCORER_FILE).exists():
            _as_classifier(checkpoint, draft, trusted)
        else:
            if adapter.exists() and merge:
                _merge(checkpoint, draft, trusted)
            else:
                if adapter.exists():
                    _require_plain_base(json.loads(adapter.read_bytes())["base_model_name_or_path"])
                shutil.copytree(source, draft, dirs_exist_ok=True, copy_function=link_weights if link else shutil.copy)
            _make_ready_to_serve(checkpoint, draft, trusted)
            _pass_on_rounding(source, draft, merged=merge)
        add_older_keys(draft)
        if dtype:
            from components.models.precision_of_files import convert_files

            convert_files(draft, dtype, trust_remote_code=trusted)
        position = Position.named(checkpoint.resolve().name)
        if with_card and position and not position.updates and (run := RunFolder.around(checkpoint.absolute())):
            card = model_card(run, position.step, is_adapter=(draft / adapter.name).exists())
            (draft / "README.md").write_text(card, encoding="utf-8", errors="backslashreplace")
        for file in filter(Path.is_file, draft.rglob("*")):  # safetensors writes files that only their owner can read.
            with contextlib.suppress(PermissionError):
                file.chmod(draft.stat().st_mode & 0o666)


def _pass_on_rounding(source: Path, destination: Path, *, merged: bool) -> None:
    from components.models.quantization import nf4

    if nf4.has_note(str(source)) and merged:
        nf4.copy_note(source, destination)
    elif nf4.has_note(str(source)):
        warn(
            "This adapter was trained on 4-bit weights. Outside Baton, load its base with BitsAndBytesConfig("
            "load_in_4bit=True, bnb_4bit_quant_type='nf4'). Or add --merge, which is exact for every model."
        )


def _make_ready_to_serve(checkpoint: Path, destination: Path, trusted: bool) -> None:
    import transformers

    from components.models.loading import load_tokenizer
    from components.models.serving import write_serving_files
    from components.models.spec import ModelSpec

    transformers.logging.disable_progress_bar()
    spec = ModelSpec(str(checkpoint.absolute()), trust_remote_code=trusted)
    tokenizer = load_tokenizer(spec)
    if settings := RunSettings.stored_in(tokenizer) or _settings_from_config(checkpoint):
        write_serving_files(destination, tokenizer, settings, _image_text(checkpoint, trusted))
    else:
        warn(f"{checkpoint} lies outside its run, so the export lacks any system prompt and sampling settings of that.")


def _image_text(checkpoint: Path, trusted: bool) -> str:
    """What stands for an image in a prompt without a chat template, if the model can be shown any."""
    from components.models.loading import load_image_format
    from components.models.spec import ModelSpec
    from components.models.vision.processors import ProcessorFiles

    if ProcessorFiles.at(str(checkpoint / "model"), None):
        with contextlib.suppress(ConfigError):  # A run on text alone has not needed its processor.
            if images := load_image_format(ModelSpec(str(checkpoint.absolute()), trust_remote_code=trusted)):
                images.check()
                return images.without_template
    return ""


def _settings_from_config(checkpoint: Path) -> RunSettings | None:
    """A checkpoint of 0.1.0 does not hold them itself."""
    if not (run := RunFolder.around(checkpoint.absolute())):
        return None
    config = run.config()
    model, evaluation = config["model"], config["eval"]
    return RunSettings(
        datetime.now().isoformat(timespec="seconds"),
        model["system_prompt"],
        model["template_args"],
        model["chat_template"] not in ("none", None),
        *(evaluation[name] for name in ("temperature", "top_p", "top_k")),
    )


def _require_plain_base(base: str) -> None:
    is_plain = (Path(base) / "config.json").exists() if Path(base).is_absolute() else not base.startswith("builtin:")
    if not is_plain:
        raise ConfigError(f"This adapter belongs on {base}, which other tools cannot load as a base. Add --merge.")


def _merge(checkpoint: Path, destination: Path, trusted: bool) -> None:
    import torch
    import transformers

    from components.models.deferred import ONLY_SHARD
    from components.models.loading import load_model, load_tokenizer
    from components.models.spec import ModelSpec
    from components.models.vision.image_formats import image_format
    from components.models.weight_files import write_model

    transformers.logging.disable_progress_bar()
    spec = ModelSpec(str(checkpoint.absolute()), trust_remote_code=trusted)
    model = load_model(spec, torch.float32, seed=0, shard=ONLY_SHARD)
    write_model(model, destination)
    if images := image_format(model):
        images.save(destination)
    load_tokenizer(spec).save_pretrained(destination)


def _as_classifier(checkpoint: Path, destination: Path, trusted: bool) -> None:
    import torch
    import transformers

    from components.judges.encoding import encode_dialogue
    from components.models.deferred import ONLY_SHARD
    from components.models.heads import unit_rows
    from components.models.loading import load_model, load_tokenizer
    from components.models.spec import ModelSpec
    from components.models.weight_files import write_model
    from components.types import Task
    from orchestrator.runs.tensors import load_tensors

    transformers.logging.disable_progress_bar()
    form, spec = (
        json.loads((checkpoint / SCORER_FILE).read_bytes()),
        ModelSpec(str(checkpoint.absolute()), trust_remote_code=trusted),
    )
    trunk, tokenizer = load_model(spec, torch.float32, seed=0, shard=ONLY_SHARD), load_tokenizer(spec)
    head = torch.zeros(form["outputs"], trunk.config.get_text_config().hidden_size)
    load_tensors({"value_head": {"weight": head}}, checkpoint)
    # A classifier reads the last token that is not padding, so the token that ends a dialogue cannot be that.
    ending = encode_dialogue(tokenizer, Task("", "Hello"), "Goodbye")["input_ids"][-1]
    padding = None if tokenizer.pad_token_id == ending else tokenizer.pad_token_id
    trunk.config.update(form["config"] | {"num_labels": form["kept"], "pad_token_id": padding})
    with torch.device("meta"):
        model = transformers.AutoModelForSequenceClassification.from_config(trunk.config, trust_remote_code=trusted)
    setattr(model, model.base_model_prefix, trunk.base_model)
    model.score.weight = torch.nn.Parameter((unit_rows(head) if form["unit_rows"] else head)[: form["kept"]].clone())
    write_model(model, destination)
    tokenizer.save_pretrained(destination)
