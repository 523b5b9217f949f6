"""How far a folder has been mirrored: the mirror's own dot-file in it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from orchestrator.runs.files import write_json

_FILE = ".mlflow.json"


@dataclass
class Progress:
    key: str = ""
    """Saved before the MLflow run is created and set on it as a tag, so that it is found whenever a kill comes."""
    store: str = ""
    experiment_id: str = ""
    run_id: str = ""
    name: str = ""
    stamp: str = ""
    """The state of the folder when it was last mirrored in full."""
    rows_sent: int = 0
    rows_digest: str = ""
    """Of the first `rows_sent` lines of metrics.jsonl, which a resume may rewrite."""
    last_step: int | None = None
    """MLflow holds no later step than this one. None where that is not known."""
    artifacts: dict[str, str] = field(default_factory=dict)
    """A digest of each one that was uploaded."""

    @classmethod
    def load(cls, folder: Path) -> "Progress":
        try:
            return cls(**json.loads((folder / _FILE).read_bytes()))
        except (OSError, TypeError, ValueError):
            return cls()  # All of it can be worked out again from the store.

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))
