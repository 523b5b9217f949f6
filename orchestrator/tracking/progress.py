"""Records how much of a folder has been mirrored, in the folder's `.mlflow.json`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from orchestrator.runs.files import write_json

_FILE = ".mlflow.json"


@dataclass
class Progress:
    key: str = ""
    """An id that is saved before the MLflow run is created and set as its tag, so the run is found after any kill."""
    store: str = ""
    experiment_id: str = ""
    run_id: str = ""
    name: str = ""
    stamp: str = ""
    """A hash of the folder's state when it was last mirrored in full."""
    rows_sent: int = 0
    rows_digest: str = ""
    """A digest of the first `rows_sent` lines of `metrics.jsonl`, which a resume may rewrite."""
    last_step: int | None = None
    """An upper bound on the steps that MLflow holds, or None if that is unknown."""
    artifacts: dict[str, str] = field(default_factory=dict)
    """A digest of each uploaded artifact, by its name."""

    @classmethod
    def load(cls, folder: Path) -> "Progress":
        try:
            return cls(**json.loads((folder / _FILE).read_bytes()))
        except (OSError, TypeError, ValueError):
            return cls()  # All of it can be worked out again from the store.

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))
