"""A config as a run uses it: checked, and with its components built."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from components.algorithm import Algorithm
from components.curricula.base import Curriculum
from components.data.base import DataSource
from components.engines.base import EngineSpec
from components.engines.decoders import GuidedDecoding
from components.envs.base import Env, SingleTurn
from components.errors import ConfigError
from components.filters.base import Filter
from components.guidance.base import Guidance
from components.losses.corrections import Truncated
from components.losses.imitation import Imitation
from components.losses.reward_models import RewardModelLoss
from components.optimizers.spec import AdamW
from components.rewards.functions.custom import as_reward
from components.rewards.scoring.scorer import Scorer
from components.rewards.verifiers import EnvReward, NoVerifier
from components.roles import RoleSpec, check_roles
from components.rollouts.base import RolloutStrategy
from components.selection import Selection
from components.shapers.base import Shaper
from components.types import Task, model_key
from components.types.needs import Key, Need
from components.utils.bitsandbytes_import import require_bitsandbytes
from orchestrator.config import loggers
from orchestrator.config.build import construct
from orchestrator.config.callbacks import build_callbacks, check_monitored_metrics
from orchestrator.config.data_limit import without_limit
from orchestrator.config.episode_limit import with_episode_limit
from orchestrator.config.refusals import meaningless
from orchestrator.config.settings import Settings
from orchestrator.config.user_keys import without_user_keys

MAIN, DEMONSTRATIONS = "main", "demonstrations"


@dataclass(frozen=True)
class Job(Settings):
    """A checked config with its components built. Those are cheap: nothing is loaded until a run starts them."""

    data: DataSource
    reward: Any
    verifier: Any
    watch: Any
    algo: Algorithm
    shaper: dict[str, Shaper]
    filter: dict[str, Filter]
    env: Env
    curriculum: Curriculum
    guidance: Guidance
    rollout: RolloutStrategy
    decoder: GuidedDecoding
    engine: EngineSpec
    callbacks: dict[str, Any]
    """Lightning's `Callback`s, by name."""
    logger: dict[str, Any]
    """A `LoggerSpec` for each of Lightning's loggers, by name."""
    optimizer: AdamW = field(default_factory=AdamW)
    """The presets that a study or a recipe of 0.1.0 keeps have no such group."""
    models: dict[str, RoleSpec] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if reasons := list(meaningless(self)):
            raise ConfigError("\n".join(reasons))
        if getattr(self.hardware, "server_nodes", 0) and (
            not self.engine.concurrent or getattr(self.engine, "urls", 0)
        ):
            raise ConfigError(
                "hardware.server_nodes would stand idle: only servers that Baton starts run there. "
                "Set engine=vllm_server without engine.urls, or hardware.server_nodes=0."
            )

    @property
    def settings(self) -> Settings:
        return Settings(**{each.name: getattr(self, each.name) for each in fields(Settings)})

    @property
    def algorithms(self) -> dict[str, Algorithm]:
        """By name: the config's, the one for demonstrations that guidance adds, and that of each trained model."""
        own = {MAIN: self.algo, DEMONSTRATIONS: self.algo.with_only(self.guidance.loss or Imitation())}
        return own | {model_key(name): role.algorithm for name, role in self.models.items() if role.algorithm}

    @property
    def algorithm_slots(self) -> dict[str, object]:
        """The components that every rank has a copy of: those of the policy's algorithm and of each trained model's."""
        slots = self.algo.slots()
        for name, role in self.models.items():
            if role.algorithm:
                slots |= {f"{model_key(name)}.{slot}": each for slot, each in role.algorithm.slots().items()}
        return slots

    def components(self) -> Iterator[object]:
        """Yields every component at any depth, such as the judge in one part of a summed reward."""
        seen, waiting = set(), [getattr(self, each.name) for each in reversed(fields(self))]
        while waiting:
            if id(value := waiting.pop()) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, dict):
                waiting += reversed(value.values())
            elif any(kind.__module__.startswith("components.") for kind in type(value).__mro__):
                yield value
                waiting += reversed(getattr(value, "__dict__", {}).values())

    @property
    def selection(self) -> Selection:
        """The preset's shapers and filters, and then the user's. One that both name has the user's settings."""
        return Selection(self.algo.shapers | self.shaper, self.algo.filters | self.filter)

    def scorer(self) -> Scorer:
        return Scorer(as_reward(self.reward), self.verifier, self.watch)

    def with_engine_chosen(self, *, has_gpu: bool, has_images: bool) -> "Job":
        """With `engine=auto` settled. It is vLLM only on a GPU, for text, and without top-p and top-k."""
        return replace(self, engine=self.engine.chosen(gpu=has_gpu and not (has_images or self.sampling.is_truncated)))

    def corrected(self) -> "Job":
        """With the importance weights that its rollout strategy or its engine calls for."""
        inexact = self.rollout.samples and not self.engine.exact
        called_for = self.rollout.correction() or (Truncated() if inexact else None)
        return replace(self, algo=self.algo.corrected_by(called_for))

    def needs(self, need: Key) -> bool:
        """Whether any component does."""
        others = (*self.selection.shapers.values(), self.curriculum, self.guidance, self.rollout)
        if need is Need.START and self.eval.kl:
            return True
        return self.algo.needs(need) or any(need in component.needs for component in others)

    @property
    def has_env(self) -> bool:
        return not isinstance(self.env, SingleTurn)

    @property
    def longest_response(self) -> int:
        """The most tokens that can follow a prompt."""
        return self.episode.max_tokens if self.has_env else max(self.sampling.max_tokens, self.eval_max_tokens)

    @property
    def response_limit_key(self) -> str:
        """The key that sets `longest_response` in training."""
        return "episode.max_tokens" if self.has_env else "sampling.max_tokens"

    @property
    def trains_reward_model(self) -> bool:
        return isinstance(self.algo.loss, RewardModelLoss)

    @property
    def scores_responses(self) -> bool:
        """Whether the reward judges what the policy writes, and not the data's labels or an environment."""
        return not self.rollout.reads_rows and not isinstance(self.reward, EnvReward)

    def evaluates_by_generating(self, tasks: Sequence[Task]) -> bool:
        """Not where nothing could score the responses."""
        can_score = not isinstance(self.reward, NoVerifier) or any(task.answer for task in tasks)
        return self.eval.generate and not self.trains_reward_model and can_score

    def check_tasks(self, tasks: Sequence[Task], scorer: Scorer, *, trains: bool) -> None:
        """Raise `DataError` for tasks that the method, the environment or a reward cannot use."""
        if trains:
            self.rollout.check(tasks)
        self.env.check(tasks)
        scorer.check(tasks)

    def check_for(self, kind: str) -> None:
        if kind == "eval" and self.callbacks:
            raise ConfigError("Callbacks follow a training run, so an evaluation would call none. Set callbacks=[].")
        if kind == "train" and self.model.quantize and not self.model.lora.rank:
            raise ConfigError(
                "Weights in 4 bits cannot be trained, so model.quantize needs an adapter. Add model.lora.rank=16."
            )
        if kind == "train" and self.sampling.is_truncated and not self.engine.reports_support:
            raise ConfigError(
                "Training with sampling.top_p or sampling.top_k needs the tokens that were kept, which Baton gets only "
                "from the native engine. Without them the gradient is biased. Set engine=native, or eval.top_p."
            )
        if kind == "train":
            check_monitored_metrics(self)
        if kind == "train" and (self.decoder.changes_logits or self.decoder.searches):
            raise ConfigError(
                "Guided samples do not come from the policy, so a decoder is for the `eval` command alone."
            )


def _roles_of(component: object) -> Collection[str]:
    roles: Collection[str] = getattr(component, "roles", ())
    if isinstance(roles, str):
        raise ConfigError(f"{type(component).__name__}.roles should be a tuple of names. Write ({roles!r},).")
    return roles


def check(config: Mapping[str, Any], *, runs_here: bool = True) -> Job:
    """The job that a resolved config describes, or a `ConfigError` with everything that is wrong with it."""
    values = dict(with_episode_limit(without_user_keys(config)))
    values["callbacks"] = build_callbacks(values.get("callbacks", {}))
    values["logger"] = loggers.logger_specs(values.get("logger", {}))
    values["data"], limit = without_limit(values.get("data"))
    job = construct(Job, values)
    check_roles(job.models, {name: type(each).__name__ for each in job.components() for name in _roles_of(each)})
    job.data.limit_training(limit)
    # A job that runs in another Python checks this when it starts.
    if runs_here and not (getattr(job.hardware, "image", None) or getattr(job.hardware, "python", None)):
        job.engine.check_installed()
        job.optimizer.check_installed()
        for role in job.models.values():
            (role.optimizer or job.optimizer).check_installed()
        if job.model.quantize:
            require_bitsandbytes("model.quantize")
        loggers.check_installed(job.logger)
    return job
