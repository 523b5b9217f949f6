"""Uploading an export to the Hugging Face hub."""

import json
from pathlib import Path

from components.errors import ConfigError, RunError


def check_access(repository: str) -> None:
    """Before the export, which may take long."""
    from huggingface_hub import get_token
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repository)
    except ValueError as error:
        raise ConfigError(f"--push takes a name such as you/my-model. {error}") from None
    if not get_token():
        raise ConfigError("--push needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")


def push(folder: Path, repository: str, *, public: bool) -> str:
    """Returns the repository's address. A new one is private, unless `public` is set."""
    from huggingface_hub import HfApi

    if (adapter := folder / "adapter_config.json").exists():
        base = json.loads(adapter.read_bytes())["base_model_name_or_path"]
        if Path(base).is_absolute():
            raise ConfigError(f"This adapter belongs on {base}, which no one else has. Export it again with --merge.")
    try:
        url = (api := HfApi()).create_repo(repository, private=not public, exist_ok=True)
        api.upload_folder(repo_id=url.repo_id, folder_path=folder, commit_message="Upload a model trained with Baton")
    except Exception as error:  # The hub's library lets those of its HTTP client through.
        cause = str(error).strip().partition("\n")[0]
        raise RunError(
            f"The upload failed: {cause}\nThe export is whole. Try `hf upload {repository} {folder}`."
        ) from None
    return str(url)
