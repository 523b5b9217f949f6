"""Turns the keyword arguments of `baton.train` into overrides, as one would type them on the command line."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from components.data.base import DataSource
from components.envs.base import Env
from components.errors import ConfigError
from components.rewards.base import Reward
from components.rewards.functions.calling import name_of
from orchestrator.config.catalogue import Groups
from orchestrator.config.override_text import as_overrides
from orchestrator.config.overrides import key_of
from orchestrator.library.code_hash import code_hash
from orchestrator.library.results import Run
from orchestrator.library.sending import as_config
from orchestrator.library.stored_inputs import StoredInputs
from orchestrator.runs.export import find_checkpoint
from orchestrator.runs.own_code import LIVE_TARGET

if TYPE_CHECKING:
    from orchestrator.library.loaded_model import LoadedModel
    from orchestrator.library.rows import Rows

_SUM = "components.rewards.sum.SumReward"
_STAND_IN_MODEL = "builtin:tiny"
_HOW_TO_SEND = {
    "reward": "Define it as a function at the top level of a .py file in the working folder, and pass that. For a "
    'class in such a file, write "reward._target_=my_file.MyReward".',
    "data": 'Pass its rows, or put the class into a .py file and write "data._target_=my_file.MyData".',
    "env": 'Put the class into a .py file in the working folder, and write "env=custom", "env._target_=my_file.MyEnv".',
    "callbacks": 'Name its class instead, as in "callbacks.mine._target_=my_file.MyCallback".',
    "logger": 'Choose a preset, as in "logger=[wandb]", or name its class with "logger.mine._target_=...".',
}


class Arguments:
    """The keyword arguments of one call. `typed` are its positional overrides, which they must not contradict."""

    def __init__(self, keywords: Mapping[str, Any], typed: Sequence[str], groups: Groups, *, trains: bool) -> None:
        self.live: dict[str, Any] = {}
        """By dotted key, the objects that stay in this process."""
        self.rows: Rows | None = None
        self.model: LoadedModel | None = None
        self._typed = {key_of(word): word for word in typed}
        self._groups = groups
        self._choices: list[str] = []
        self._values: dict[str, Any] = {}
        self._add_model(keywords["model"], keywords["tokenizer"], trains=trains)
        self._add_data(keywords["data"])
        self._add_reward(keywords["reward"])
        self._add_env(keywords["env"])
        for group in ("callbacks", "logger"):
            self._add_lightning_objects(group, keywords.get(group))
        if (run_dir := keywords["run_dir"]) is not None:
            if not isinstance(run_dir, str | os.PathLike) or not os.fspath(run_dir):
                raise ConfigError(f"run_dir is a folder, given as a string or a Path, and not {run_dir!r}.")
            self._refuse_typed("run_dir", "run_dir")
            self._values["run_dir"] = os.fspath(run_dir)

    @property
    def hashed(self) -> dict[str, Any]:
        """The live objects whose code a resume compares. Callbacks and loggers may change."""
        return {slot: value for slot, value in self.live.items() if not slot.startswith(("callbacks.", "logger."))}

    def overrides(self) -> list[str]:
        """They go before the typed ones. Until the rows and the model are stored, they do not name the real files."""
        values, hashed = dict(self._values), self.hashed
        for slot, value in self.live.items():
            name = "lambda" if name_of(value) == "<lambda>" else str(name_of(value))
            values |= {f"{slot}._target_": LIVE_TARGET, f"{slot}.live.slot": slot, f"{slot}.live.name": name}
            if slot in hashed:
                values[f"{slot}.live.code"] = code_hash(value)
        # Hydra would read a `${` in a path as an interpolation.
        return [*self._choices, *(word.replace("${", "\\${") for word in as_overrides(values))]

    def store_rows(self, inputs: StoredInputs) -> None:
        if self.rows:
            self._values |= self.rows.settings(inputs.store("data", self.rows.write))

    def store_model(self, inputs: StoredInputs) -> None:
        if self.model:
            self._values["model.path"] = str(inputs.store("model", self.model.write))

    def name_importable_functions(self) -> None:
        """Refers to each function that other processes can import by its name, so that it is no longer live."""
        for slot, value in list(self.live.items()):
            if config := as_config(value):
                self._values |= {f"{slot}.{name}": each for name, each in config.items()}
                del self.live[slot]

    def refuse_live_objects(self, destination: str) -> None:
        problems = [
            f"{slot} is {name_of(value)}, which exists only in this process and cannot go to {destination}. "
            f"{_HOW_TO_SEND[slot.partition('.')[0]]}"
            for slot, value in self.live.items()
        ]
        if problems:
            raise ConfigError("\n".join(problems))

    def _refuse_typed(self, keyword: str, *keys: str) -> None:
        for key in keys:
            if key in self._typed:
                raise ConfigError(f'{keyword} is given twice: as {keyword}= and as "{self._typed[key]}". Drop one.')

    def _is_preset(self, group: str, value: object) -> bool:
        return isinstance(value, str) and value in self._groups.get(group, {})

    def _add_model(self, model: Any, tokenizer: Any, *, trains: bool) -> None:
        is_named = isinstance(model, str | os.PathLike)
        if tokenizer is not None and (model is None or is_named):
            raise ConfigError(
                "tokenizer= goes with a loaded model. A model that is given by name has its own tokenizer, whose chat "
                'template you can replace with "model.chat_template=FILE".'
            )
        if model is None:
            return
        self._refuse_typed("model", "model.path")
        if self._is_preset("model", model):
            self._refuse_typed("model", "model")
            self._choices.append(f"model={model}")
        elif isinstance(model, Run):
            self._values["model.path"] = str(model.model_dir or find_checkpoint(model.path))
        elif isinstance(model, str) and "/" not in model and not Path(model).exists():
            self._add_bare_model_name(model)
        elif is_named:
            self._values["model.path"] = model if isinstance(model, str) else str(Path(model).expanduser().absolute())
        else:
            from orchestrator.library.loaded_model import LoadedModel

            self._refuse_typed("model", "model.revision")
            self.model = LoadedModel(model, tokenizer)
            self._values["model.path"] = _STAND_IN_MODEL
            if trains and "model.lora.rank" not in self._typed:
                self._values |= self.model.lora_settings()

    def _add_bare_model_name(self, name: str) -> None:
        """A few hub ids have no owner, such as gpt2. A name that is nearly a preset's is more likely a slip."""
        if near := difflib.get_close_matches(name.lower(), self._groups["model"], n=1, cutoff=0.75):
            raise ConfigError(f"There is no model {name}. Did you mean {near[0]}? A hub id looks like owner/name.")
        self._values["model.path"] = name

    def _add_data(self, data: Any) -> None:
        if data is None:
            return
        self._refuse_typed("data", "data._target_")
        if self._is_preset("data", data):
            self._refuse_typed("data", "data")
            self._choices.append(f"data={data}")
            return
        if self._typed.get("data") != "data=file":
            self._refuse_typed("data", "data")
            self._choices.append("data=file")
        self._refuse_typed("data", "data.path")
        if isinstance(data, DataSource):
            self.live["data"] = data
        elif isinstance(data, str | os.PathLike):
            self._values["data.path"] = os.fspath(data)
        else:
            from orchestrator.library.rows import Rows

            self.rows = Rows(data)
            self._refuse_typed("data", *self.rows.keys)

    def _add_reward(self, reward: Any) -> None:
        if reward is None:
            return
        self._refuse_typed("reward", "reward", "reward._target_")
        if isinstance(reward, str):
            self._choices.append(f"reward={reward}")
            return
        self._choices.append("reward=custom")
        if not isinstance(reward, list | tuple | Mapping):
            self.live["reward"] = _checked_reward(reward)
            return
        if not (parts := _by_name(reward)):
            raise ConfigError("reward is empty. Pass at least one function, or leave it out for the config's reward.")
        # As in TRL, a function may return None for the tasks that it does not apply to.
        optional = [name for name, part in parts.items() if not isinstance(part, str | Reward)]
        self._values |= {"reward._target_": _SUM, "reward.optional": optional}
        for name, part in parts.items():
            if isinstance(part, str):
                self._values[f"reward.parts.{name}"] = part
            else:
                self.live[f"reward.parts.{name}"] = _checked_reward(part)

    def _add_env(self, env: Any) -> None:
        if env is None:
            return
        self._refuse_typed("env", "env", "env._target_")
        if isinstance(env, str):
            self._choices.append(f"env={env}")
        elif isinstance(env, Env):
            self._choices.append("env=custom")
            self.live["env"] = env
        elif callable(env) and not isinstance(env, type):
            self._choices.append("env=agent")
            self.live["env.agent"] = env
        else:
            raise ConfigError(
                f"env is a preset's name, an agent's function or an instance of baton.Env, and not {_described(env)}."
            )

    def _add_lightning_objects(self, group: str, given: Any) -> None:
        """Objects join the presets that an override such as `callbacks=[early_stopping]` has chosen."""
        if given is None:
            return
        named = _by_name(given if isinstance(given, list | tuple | Mapping) else [given])
        if presets := [value for value in named.values() if isinstance(value, str)]:
            self._refuse_typed(group, group)
            self._choices.append(f"{group}=[{','.join(presets)}]")
        for name, value in named.items():
            if isinstance(value, str):
                continue
            from lightning.pytorch import Callback
            from lightning.pytorch.loggers import Logger

            kind = Callback if group == "callbacks" else Logger
            if not isinstance(value, kind):
                raise ConfigError(
                    f"{group} takes presets' names and instances of lightning.pytorch's {kind.__name__}, and not "
                    f"{_described(value)}."
                )
            self.live[f"{group}.{name}"] = value


def _checked_reward(reward: object) -> object:
    if isinstance(reward, type) or not (callable(reward) or isinstance(reward, Reward)):
        raise ConfigError(
            f"reward is a function, an instance of baton.Reward or a list of those, and not {_described(reward)}."
        )
    return reward


def _by_name(values: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    """Gives each a name that can be part of a config key and of a metric's name, and numbers repeated names."""
    if isinstance(values, Mapping):
        pairs = list(values.items())
    else:
        pairs = [(value if isinstance(value, str) else name_of(value), value) for value in values]
    named: dict[str, Any] = {}
    for given, value in pairs:
        name = stem = re.sub(r"\W+", "_", str(given), flags=re.ASCII).strip("_") or "unnamed"
        number = 1
        while name in named:
            number += 1
            name = f"{stem}_{number}"
        named[name] = value
    return named


def _described(value: object) -> str:
    """Never its repr, which may hold a secret."""
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    return f"a value of the type {type(value).__name__}"
