"""Checks that all runs of a grid, a study or a recipe use the same data and the same code, also across resumes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from components.data.fingerprint import is_first_version
from components.errors import ConfigError, RunError
from orchestrator.config.differences import describe, differences
from orchestrator.config.inputs import guarded_inputs, moved_inputs, refuse_new_code
from orchestrator.console import near
from orchestrator.keys import flatten, laid_over
from orchestrator.runs.contents import input_digests, is_path_key
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.moving import Move
from orchestrator.runs.own_code import changed_files, own_code, scoring_part
from orchestrator.runs.provenance import named_store
from orchestrator.runs.study_folder import StudyFolder
from orchestrator.sweeps.spec.request import AS_GIVEN, Request
from orchestrator.tracking.sources import Run

MIXED = -1
"""In the `outdated` field of `study.json`, this marks a trial that was running when the reward's code changed."""


def move_of(root: Path, request: Request, project: Path | None = None) -> Move:
    """Returns where the sweep and its project were and are now. If `project` is None, the project is searched for."""
    record = {"working_dir": request.working_dir, "place": _record(root).get("place")}
    if project:
        return Move.to(project, root, record)
    first = next((run for run in RunFolder.find(root) if (run.path / "config.yaml").exists()), None)
    return Move.found(root, record, first.config() if first else {})


def check_consistency(
    root: Path, request: Request, configs: Sequence[Mapping[str, Any]], code_dir: Path, *, new_code: bool
) -> dict[str, Any]:
    """Refuses changed inputs or code, and returns the fields to store in `study.json`.

    Nothing is written here, so a refusal leaves the folder unchanged. `configs` are a sample of the runs' configs, and
    `code_dir` holds the user's modules that the runs will import.
    """
    record, started = _record(root), [run for run in RunFolder.find(root) if run.has_results()]
    before = record.get("for_runs", {})
    code = own_code(list(configs), code_dir)
    files: dict[str, str] = {}
    for config in configs:
        paths = dict(flatten(config))
        files |= {paths[key]: digest for key, digest in guarded_inputs(config).items()}
    if not request.recipe:  # A recipe gives a stage with changed inputs a new folder instead.
        _refuse_other_inputs(started, request)
    fields: dict[str, Any] = {"place": str(root.resolve())}
    if started and (changed := changed_files(before.get("expected", {}).get("code", {}), code)):
        scoring = sorted(set(changed) & own_code([scoring_part(config) for config in configs], code_dir).keys())
        if scoring and (request.sweep or {}).get("type") == "adastop":
            raise RunError(
                f"The reward's code has changed since {near(root)} began ({', '.join(scoring)}), so earlier and later "
                "seeds would not compare. Restore it, or choose another run_dir."
            )
        refuse_new_code(root, [] if new_code else changed)
        fields["code_changes"] = [*record.get("code_changes", []), {"runs_begun": len(started), "files": changed}]
        if scoring and request.sweep:
            fields["outdated"] = _outdated(started, len(fields["code_changes"])) | record.get("outdated", {})
    for_runs = {"expected": {"code": code, "files": files}, "tracking_store": named_store()}
    if started:
        first = started[0].record()
        for_runs["tracking_store"] = Run(started[0].path).began_with()
        if is_first_version(fingerprint := before.get("data_fingerprint") or first.get("data_fingerprint", ":")):
            for_runs["data_fingerprint"] = fingerprint  # Later runs then read the data as the earlier ones did.
    return fields | {"for_runs": for_runs}


def record_contents(root: Path, project: Path) -> None:
    """Adds digests of their input files to runs from Baton 0.1.0, which recorded only paths."""
    for run in RunFolder.find(root):
        if "contents" not in (record := run.record()) and run.has_results():
            run.update(contents=input_digests(Move.to(project, run.path, record).config(run.config())))


def _record(root: Path) -> dict[str, Any]:
    return StudyFolder(root).record() if StudyFolder(root).exists() else {}


def _refuse_other_inputs(started: Sequence[RunFolder], request: Request) -> None:
    seen = set()
    for run in started:
        record = run.record()
        named = {key: value for key, value in record.get("swept", {}).items() if is_path_key(key) or key == "data"}
        if (inputs := str([record.get("contents"), named])) in seen:  # Reading a thousand configs takes seconds.
            continue
        seen.add(inputs)
        stored = Move.to(Path(request.working_dir), run.path, record).config(run.config())
        now = dict(flatten(request.compose(_point_of(record, request)).config))
        config = laid_over(stored, {key: value for key, value in now.items() if is_path_key(key)})
        if changed := differences(stored, config, moved_inputs(run, stored, config, with_model=True)):
            raise ConfigError("\n".join([f"The run in {run.path} began with other inputs:", *describe(changed)]))


def _point_of(record: Mapping[str, Any], request: Request) -> dict[str, Any]:
    """Returns the swept values of a run, without those that only record what `_given_` resolved to."""
    space = (request.sweep or {}).get("space", {})
    open_keys = [key for key, choices in space.items() if AS_GIVEN in str(choices)]
    swept = record.get("swept", {})
    return {key: value for key, value in swept.items() if key not in open_keys or str(value) in str(space[key])}


def _outdated(started: Sequence[RunFolder], change: int) -> dict[str, int]:
    """Returns, for each trial that has started, the number of the reward change that outdates it, or `MIXED`."""
    found: dict[str, int] = {}
    for record in (run.record() for run in started):
        if record.get("phase") != "tune":
            continue
        is_finished = record["status"] == Status.FINISHED and found.get(str(record["trial"])) != MIXED
        found[str(record["trial"])] = change if is_finished else MIXED
    return found
