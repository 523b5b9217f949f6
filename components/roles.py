"""The settings of a further model, `models.NAME`, which generates, scores or is trained beside the policy."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from components.advantages.base import Advantage
from components.advantages.reward import RewardToGo
from components.algorithm import Algorithm
from components.errors import ConfigError, did_you_mean
from components.losses.aggregation import Aggregation, SeqMeanTokenMean
from components.losses.base import Loss
from components.losses.corrections import Uncorrected
from components.models.spec import Lora, ModelSpec
from components.optimizers.spec import AdamW
from components.regularisers.kl import K3
from components.regularisers.reference import Frozen, Reference
from components.types import POLICY
from components.types.needs import Need
from components.utils.bounds import Count, NonNegative, Positive, PositiveInt

_NOT_FOR_ROLES = (Need.TEACHER, Need.GREEDY, Need.START, Need.SAMPLES, Need.START_SAMPLES)


@dataclass(frozen=True)
class RoleSpec:
    """It is trained if it has a `loss`, and frozen otherwise. `docs/roles.md` describes each key."""

    path: str | None = None
    revision: str | None = None
    system_prompt: str | None = None
    chat_template: str | None = None
    template_args: dict[str, Any] | None = None
    trust_remote_code: bool = False
    head: Count = 0
    generates: bool | None = None
    copies_policy_every: PositiveInt | None = None
    loss: Loss | None = None
    advantage: Advantage = field(default_factory=RewardToGo)
    aggregation: Aggregation = field(default_factory=SeqMeanTokenMean)
    beta: NonNegative = 0.0
    reference: Reference = field(default_factory=Frozen)
    lora: Lora | None = None
    optimizer: AdamW | None = None
    lr: NonNegative | None = None
    head_lr: Positive | None = None

    @property
    def has_engine(self) -> bool:
        return not self.head if self.generates is None else self.generates

    @functools.cached_property
    def algorithm(self) -> Algorithm | None:
        if not self.loss:
            return None
        return Algorithm(self.advantage, self.loss, self.aggregation, K3(), self.reference, Uncorrected(), self.beta)

    def model_spec(self, policy: ModelSpec, *, trains: bool = True) -> ModelSpec:
        """Without a `path` it is the model that the policy started from, and is prompted like that."""
        spec = policy
        if self.path:
            kept = {name: getattr(policy, name) for name in ("max_prompt_tokens", "gradient_checkpointing")}
            spec = ModelSpec(self.path, self.revision, trust_remote_code=self.trust_remote_code, **kept)
        own = {name: getattr(self, name) for name in ("system_prompt", "chat_template", "template_args")}
        own = {name: value for name, value in own.items() if value is not None}
        if self.chat_template:
            own["prompt_format"] = None
        lora = (self.lora or policy.lora) if self.loss and trains else Lora()
        return replace(spec, **own, lora=lora, quantize=spec.quantize if lora.rank else None)

    def faults(self, key: str) -> Iterator[str]:
        """Yields each reason why these settings have no meaning."""
        algo = self.algorithm
        if self.copies_policy_every and (self.path or self.loss or self.head):
            yield f"{key}.copies_policy_every makes it a copy of the policy, which takes no path, loss or head."
        if algo and algo.has_critic and not self.head:
            yield f"The algorithm of {key} reads a head's outputs. Add {key}.head=1."
        if algo and any(map(algo.needs, _NOT_FOR_ROLES)):
            yield f"The algorithm of {key} needs a teacher or samples of its own, which only the policy's can have."
        if not (self.reference.is_starting_policy or self.reference.follows_policy):
            yield f"{key}.reference has to be frozen, moving_average or reset."


def check_roles(models: Mapping[str, RoleSpec], used: Mapping[str, str]) -> None:
    """`used` has for each name that some component lists in its `roles` the class of that component."""
    faults = [fault for name, spec in models.items() for fault in spec.faults(f"models.{name}")]
    for name in models:
        if name == POLICY or not name.isidentifier():
            faults.append(f"models.{name} needs another name: one word, other than {POLICY}.")
        elif used and name not in used:
            faults.append(
                f"No component uses models.{name}. {did_you_mean(name, used)} Take it out with models.{name}=null, "
                "or list it in the `roles` of your own class."
            )
    for name, user in used.items():
        if name != POLICY and name not in models:
            faults.append(f"{user} needs the model models.{name}. Add models.{name}.path=MODEL, or null for the start.")
    if faults:
        raise ConfigError("\n".join(faults))
