"""Describes a folder as an MLflow run: its name, status, tags, parameters and artifacts, but not its metrics."""

import json
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import yaml

from orchestrator.keys import flatten
from orchestrator.runs.folder import Status
from orchestrator.runs.secrets import Secrets
from orchestrator.tracking.names import acceptable, as_text, distinguishing_settings, run_name, typed
from orchestrator.tracking.rollouts import sample_rollouts
from orchestrator.tracking.sources import ATTACHMENTS, Run, Source, Study

_TABLE = "rollouts.json"


@dataclass
class Entry:
    name: str
    status: Status
    started: float
    """The start time, which like `ended` is in seconds since the epoch."""
    ended: float
    tags: dict[str, str]
    artifacts: dict[str, str]
    """The text of each artifact, by its file name."""
    params: dict[str, str] = field(default_factory=dict)
    key_params: list[str] = field(default_factory=list)
    """The parameters that get a column in MLflow's table of runs."""


def describe(source: Source) -> Entry:
    return _describe_run(source) if isinstance(source, Run) else _describe_study(source)


def _describe_run(run: Run) -> Entry:
    status, reason = run.status()
    record, config = run.folder.record(), run.folder.config()
    secrets = Secrets({"config": config, "typed": record.get("overrides")})
    record, config = secrets.hide_in(record), secrets.hide_in(config)
    settings = secrets.hide_in(distinguishing_settings(record))
    if "steps" in settings and not record.get("swept"):
        settings["steps"] = config.get("steps")  # A resume may have changed it since it was typed.
    params = dict(flatten(config)) | record.get("choices", {})
    if record.get("swept"):
        params = settings | params

    tags = {key: record[key] for key in ("trial", "phase", "data_fingerprint") if record.get(key) is not None}
    tags |= {"kind": "run", "status": status.value, "reason": secrets.hide(reason)}
    tags["overrides"] = shlex.join(f"{key}={value}" for key, value in secrets.hide_in(typed(record)).items())
    tags |= {f"version.{package}": version for package, version in record.get("versions", {}).items()}
    if record.get("git_commit"):
        tags["mlflow.source.git.commit"] = record["git_commit"]
    if run.study and run.study.run_id and run.study.store() == run.store():
        tags |= {"mlflow.parentRunId": run.study.run_id, "study": _study_name(run.study, secrets)}

    artifacts = _attachments(run.path, secrets)
    artifacts["config.yaml"] = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    table = sample_rollouts(run.folder.rollouts_file, secrets)
    if table["data"]:
        artifacts[_TABLE] = json.dumps(table)
        tags["mlflow.loggedArtifacts"] = [{"path": _TABLE, "type": "table"}]

    # `updated` in run.json is not the end time, because the mirror itself changes it, perhaps much later.
    last_written = run.folder.metrics_file if run.folder.metrics_file.exists() else run.path / "config.yaml"
    return Entry(
        name=run_name(record, settings) or as_text(run.path.name),
        status=status,
        started=_created(run),
        ended=last_written.stat().st_mtime,
        tags={acceptable(key): as_text(value) for key, value in tags.items()},
        artifacts=artifacts,
        params={acceptable(key): as_text(value) for key, value in params.items()},
        key_params=[acceptable(key) for key in settings if key in params],
    )


def _describe_study(study: Study) -> Entry:
    status, reason = study.status()
    first = study.first_run() or study.runs[0]
    secrets = Secrets(first.folder.config())
    name = _study_name(study, secrets)
    tags = {"kind": study.record()["kind"], "study": name, "status": status.value, "reason": secrets.hide(reason)}
    return Entry(
        name=name,
        status=status,
        started=_created(first),
        ended=(study.path / "study.json").stat().st_mtime,
        tags={key: as_text(value) for key, value in tags.items()},
        artifacts=_attachments(study.path, secrets),
    )


def _study_name(study: Study, secrets: Secrets) -> str:
    return as_text(secrets.hide(study.record().get("name") or study.path.name))[:120]


def _created(run: Run) -> float:
    return datetime.fromisoformat(run.folder.record()["created"]).timestamp()


def _attachments(folder: Path, secrets: Secrets) -> dict[str, str]:
    files = [folder / name for name in ATTACHMENTS]
    return {file.name: secrets.hide(file.read_bytes().decode(errors="replace")) for file in files if file.is_file()}
