"""`baton.train`, `baton.evaluate` and `baton.sweep`: the commands as functions, which also take Python objects."""

from __future__ import annotations

import argparse
import os
import pkgutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from components.data.base import DataSource
from components.envs.base import Env
from components.errors import ConfigError, RunError
from components.rewards.base import Reward
from orchestrator.cluster.settings import Slurm
from orchestrator.commands._arguments import Parser, add_config_arguments, choices, composed_from, request_from
from orchestrator.config import live_objects
from orchestrator.config.hardware import hardware_of
from orchestrator.config.job import check
from orchestrator.config.preparing import EVAL_DEFAULTS, Kind, new_folder
from orchestrator.keys import flatten
from orchestrator.launch import Ending, name_words, run_to_its_end
from orchestrator.library.arguments import Arguments
from orchestrator.library.code_hash import code_hash, ignoring_changes_to
from orchestrator.library.endings import pass_on_signal, raising_baton_errors
from orchestrator.library.process_state import isolating_libraries, release_memory, restoring_interpreter
from orchestrator.library.results import Run, Sweep
from orchestrator.library.sending import refuse_unimportable
from orchestrator.library.stored_inputs import StoredInputs, storing_inputs
from orchestrator.processes import torchrun
from orchestrator.processes.local import join_under_torchrun
from orchestrator.runs.folder import RunFolder, Status
from orchestrator.runs.own_code import LIVE_TARGET, counting_as_code, targets
from orchestrator.sweeps.spec.choose import spec_of
from orchestrator.sweeps.spec.request import Request
from orchestrator.sweeps.start import start

Folder = str | os.PathLike[str]
Data = str | os.PathLike[str] | DataSource | Iterable[Any]
OneReward = str | Callable[..., Any] | Reward
Rewards = OneReward | Sequence[OneReward] | Mapping[str, OneReward]

_IN_A_CALL = threading.Lock()


def train(
    *overrides: str,
    model: Any = None,
    tokenizer: Any = None,
    data: Data | None = None,
    reward: Rewards | None = None,
    env: str | Env | Callable[..., Any] | None = None,
    callbacks: Any = None,
    logger: Any = None,
    run_dir: Folder | None = None,
    new_code: bool = False,
) -> Run:
    """Trains a model in this process, and returns the run once it has ended.

    ```python
    run = baton.train("algo=grpo", "steps=20", model="tiny", data=rows, reward=my_function)
    ```

    Args:
        overrides: The command line's overrides, one in each string. They also apply to the objects below, as in
            `"data.prompt_column=q"` or `"model.lora.rank=4"`.
        model: A preset's name, a hub id, a folder, a `Run`, or a loaded transformers or PEFT model. A loaded model is
            copied into the run folder, and is not changed.
        tokenizer: The tokenizer or processor of a loaded model.
        data: A preset's name, a path, a list of dicts, a DataFrame, a `datasets.Dataset` or `DatasetDict`, or a
            `DataSource`.
        reward: A preset's name, a function or a `Reward`. Several in a list or a dict are added up.
        env: A preset's name, an `Env`, or an agent: a function of `task`, `base_url` and `api_key`.
        callbacks: Lightning callbacks or presets' names: one, a list, or a dict by name.
        logger: Lightning loggers or presets' names, likewise.
        run_dir: The run folder. The default is a new one under `outputs/`. The same call with the same folder resumes.
        new_code: Resume even though the code of the reward, the environment or another component has changed.

    Raises:
        BatonError: If the run is refused or fails. An exception from your own code is its `__cause__`.
        KeyboardInterrupt: After Ctrl-C in a script, once the run is saved. An interactive session gets the stopped run.
    """
    keywords = {"model": model, "tokenizer": tokenizer, "data": data, "reward": reward, "env": env}
    keywords |= {"callbacks": callbacks, "logger": logger, "run_dir": run_dir}
    return _one_run("train", overrides, keywords, new_code=new_code)


def evaluate(
    *overrides: str,
    model: Any = None,
    tokenizer: Any = None,
    data: Data | None = None,
    reward: Rewards | None = None,
    env: str | Env | Callable[..., Any] | None = None,
    run_dir: Folder | None = None,
    new_code: bool = False,
) -> Run:
    """Scores a model without training it. The arguments are those of `train`, and the `eval.*` keys apply.

    ```python
    baton.evaluate("eval.samples=4", model=run, data=rows, reward=my_function).scores["pass_at_1"]
    ```
    """
    keywords = {"model": model, "tokenizer": tokenizer, "data": data, "reward": reward, "env": env, "run_dir": run_dir}
    return _one_run("eval", overrides, keywords, new_code=new_code)


def sweep(
    *overrides: str,
    model: Any = None,
    tokenizer: Any = None,
    data: Data | None = None,
    reward: Rewards | None = None,
    run_dir: Folder | None = None,
    new_code: bool = False,
) -> Sweep:
    """Runs a grid (`"algo=grpo,rloo"`), a study (`"sweep=NAME"`) or a recipe (`"recipe=NAME"`).

    The arguments are those of `train`. Each run is a process of its own, so a reward function has to stand at the top
    level of a module. The result's `status` says whether any run has failed.
    """
    keywords = {"model": model, "tokenizer": tokenizer, "data": data, "reward": reward, "env": None, "run_dir": run_dir}
    with _as_one_call():
        result = _run_sweep(overrides, keywords, new_code=new_code)
    if result.status == Status.STOPPED:
        pass_on_signal(result.reason)
    return result


@contextmanager
def _as_one_call() -> Iterator[None]:
    if not _IN_A_CALL.acquire(blocking=False):
        raise RunError(
            "Another run is under way in this process, and two would share its random generators and devices. "
            "Wait for it, or start this one in another process."
        )
    try:
        with raising_baton_errors(), restoring_interpreter():
            yield
    finally:
        _IN_A_CALL.release()
        release_memory()


def _one_run(kind: Kind, overrides: Sequence[str], keywords: Mapping[str, Any], *, new_code: bool) -> Run:
    with _as_one_call(), torchrun.ending_together():
        if torchrun.is_other_rank():
            with isolating_libraries():
                folder, exit_code = join_under_torchrun()
            request = folder.stop_request()
            ending = Ending(folder, exit_code, request[1] if request else folder.status()[1])
        else:
            ending = _launch(kind, _parsed(overrides), keywords, new_code=new_code)
        if ending.has_failed:
            raise RunError(ending.reason or f"The run in {ending.folder.path} has failed.")
    pass_on_signal(ending.reason)
    return Run(ending.folder.path)


def _launch(kind: Kind, options: argparse.Namespace, keywords: Mapping[str, Any], *, new_code: bool) -> Ending:
    defaults = EVAL_DEFAULTS if kind == "eval" else ()
    if request_from(options, kind, is_grid=True):
        advice = "Call baton.sweep with these arguments." if kind == "train" else "Call baton.evaluate for each."
        raise ConfigError(f"These overrides describe several runs, and this function makes one. {advice}")
    arguments = Arguments(keywords, options.overrides, choices(options.config_dir), trains=kind == "train")
    # The rows and the model go into the run's folder, and only a composed config says which that is.
    composed = composed_from(options, [*defaults, *arguments.overrides()])
    hardware, named = hardware_of(composed.config), composed.config["run_dir"]
    is_remote = isinstance(hardware, Slurm)
    if is_remote or (named and _names_all_its_code(RunFolder(Path(named)))):
        arguments.name_importable_functions()
    if is_remote:
        _refuse_dry_run(composed.config)
        arguments.refuse_live_objects("a SLURM job")
        refuse_unimportable(composed.config, "A SLURM job")
    elif not torchrun.is_active() and hardware.local_ranks() > 1:
        refuse_unimportable(composed.config, "The other ranks")
    in_main = _defined_in_main(composed.config)
    is_new = not named or not Path(named).exists()
    path = Path(named) if named else new_folder(*name_words(composed, kind))
    with (
        storing_inputs(path, is_new=is_new) as inputs,
        nullcontext() if is_remote and not arguments.model else isolating_libraries(),
        live_objects.providing(arguments.live),
        counting_as_code({name: code_hash(value) for name, value in in_main.items()}),
        ignoring_changes_to([*arguments.hashed.values(), *in_main.values()]),
    ):
        arguments.store_rows(inputs)
        if arguments.model:  # A mistake is reported before gigabytes are written.
            check(composed_from(options, [*defaults, *arguments.overrides()]).config)
            arguments.store_model(inputs)
        composed = composed_from(options, [*defaults, *arguments.overrides()])
        try:
            return run_to_its_end(composed, kind, path, new_code=new_code, from_python=True)
        finally:
            _detach_callbacks(arguments.live)


def _run_sweep(overrides: Sequence[str], keywords: Mapping[str, Any], *, new_code: bool) -> Sweep:
    torchrun.refuse("a grid, a study or a recipe")
    options = _parsed(overrides)
    typed = options.overrides
    arguments = Arguments(keywords, typed, choices(options.config_dir), trains=True)
    arguments.name_importable_functions()
    arguments.refuse_live_objects("the runs of a sweep")

    def request() -> Request:
        options.overrides = [*arguments.overrides(), *typed]
        if found := request_from(options, "train", is_grid=True):
            return found
        raise ConfigError('These overrides describe one run. Call baton.train, or list values, as in "seed=0,1,2".')

    # A checked config says which folder the rows belong in, and checking it needs the rows in some file.
    with tempfile.TemporaryDirectory(prefix="baton-") as scratch:
        arguments.store_rows(StoredInputs(Path(scratch)))
        first = request()
        config = first.compose(spec_of(first).points()[0]).config
    _refuse_dry_run(config)
    refuse_unimportable(config, "The runs of a sweep")
    is_new = not config["run_dir"] or not Path(config["run_dir"]).exists()
    path = Path(config["run_dir"]) if config["run_dir"] else new_folder(first.name)
    with storing_inputs(path, is_new=is_new) as inputs:
        arguments.store_rows(inputs)
        if arguments.model:
            with isolating_libraries():
                arguments.store_model(inputs)
        start(request(), path, new_code=new_code)
    return Sweep(path)


def _parsed(overrides: Sequence[str]) -> argparse.Namespace:
    for word in overrides:
        if not isinstance(word, str):
            advice = "Unpack it with *." if isinstance(word, list | tuple) else "Pass objects by keyword, as in model=."
            raise ConfigError(f'An override is a string such as "steps=20", and not a {type(word).__name__}. {advice}')
    parser = Parser("", "", add_help=False)
    add_config_arguments(parser)
    options = parser.parse_intermixed_args(overrides)
    if options.cfg or options.info or options.hydra_help:
        raise ConfigError("--cfg and --info start no run, so they are for the command line. A run has `run.config`.")
    return options


def _refuse_dry_run(config: Mapping[str, Any]) -> None:
    if config["hardware"].get("dry_run"):
        raise ConfigError("hardware.dry_run starts no run that could be returned. Use it on the command line.")


def _names_all_its_code(folder: RunFolder) -> bool:
    """Whether the folder holds a run that names its reward by import path, as one from SLURM or a shell does."""
    if not (folder.exists() and folder.has_results()):
        return False
    return not any(key.startswith("reward.") and value == LIVE_TARGET for key, value in flatten(folder.config()))


def _defined_in_main(config: Mapping[str, Any]) -> dict[str, object]:
    """The config's targets that the calling script or notebook defines, and whose code is therefore in no module."""
    return {name: pkgutil.resolve_name(name) for name in targets(config) if name.startswith("__main__.")}


def _detach_callbacks(live: Mapping[str, Any]) -> None:
    """Lightning gives each callback two methods of its module, through which it would keep the run's models."""
    for slot, callback in live.items():
        if slot.startswith("callbacks."):
            for name in ("log", "log_dict"):
                vars(callback).pop(name, None)
