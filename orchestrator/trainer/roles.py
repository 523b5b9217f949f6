"""Loading the further models of `models.NAME`, each with its own tokenizer and any optimisers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from components.errors import ConfigError
from components.models.chat.prompts import PromptFormat
from components.models.heads import CriticHead, saved_head
from components.models.loading import load_model, load_tokenizer, require_embeddings, stop_tokens
from components.models.policy import Policy
from components.models.rotary import fix_long_rope
from components.models.spec import ModelSpec
from components.roles import RoleSpec
from components.types import model_key
from components.types.needs import Need
from orchestrator.trainer.devices import release_freed_memory
from orchestrator.trainer.loading import ModelLoader, head_parameters
from orchestrator.trainer.models import Model, TrailingModel, reference_of
from orchestrator.trainer.parallelism import Parallelism


@dataclass(frozen=True)
class RoleLoader:
    """`models` and `texts` are by `model_key`. Frozen models with the same settings are loaded once."""

    loader: ModelLoader
    parallelism: Parallelism
    trains: bool
    models: dict[str, Model] = field(default_factory=dict)
    texts: dict[str, PromptFormat] = field(default_factory=dict)

    def load_all(self) -> "RoleLoader":
        job, loaded = self.loader.job, self.loader.loaded
        frozen: dict[str, str] = {}
        for name, role in job.models.items():
            key, spec = model_key(name), role.model_spec(job.model, trains=self.trains)
            if role.copies_policy_every and self.trains:
                self.models[key], self.texts[key] = TrailingModel.of(loaded.policy, loaded.tokenizer, key), loaded.text
            elif role.loss and self.trains:
                self._load_trained(key, role, spec)
            elif (first := frozen.setdefault(repr((spec, role.head)), key)) != key:
                self.models[key], self.texts[key] = self.models[first], self.texts[first]
            else:
                network = self._load(key, role, spec, is_trained=False)
                self._place(network, spec)
                self.models[key] = Model(network, self.texts[key].tokenizer)
        if job.models:
            release_freed_memory()
        return self

    def _load_trained(self, key: str, role: RoleSpec, spec: ModelSpec) -> None:
        job, network = self.loader.job, self._load(key, role, spec, is_trained=True)
        tokenizer = self.texts[key].tokenizer
        has_reference = bool(role.algorithm and role.algorithm.needs(Need.REFERENCE))
        if has_reference and not role.reference.follows_policy:
            self.models[reference_of(key)] = Model(start := network.frozen(), tokenizer)
            if isinstance(start, Policy):
                self._place(start, spec)
        self._place(network, spec)
        parameters = {key: (network.trainable(), job.optim.lr if role.lr is None else role.lr)}
        if role.head:
            parameters[f"{key}.head"] = head_parameters(network, role.head_lr)
        method = role.optimizer or job.optimizer
        self.models[key] = self.loader.trained(self.parallelism, tokenizer, method, network, parameters)
        if has_reference and role.reference.follows_policy:
            self.models[reference_of(key)] = TrailingModel.of(network, tokenizer, reference_of(key), with_head=True)

    def _load(self, key: str, role: RoleSpec, spec: ModelSpec, *, is_trained: bool) -> Policy:
        job, loaded = self.loader.job, self.loader.loaded
        dtype = loaded.policy.dtype
        with _naming(key):
            tokenizer = load_tokenizer(spec)
            if is_trained:
                network = self.loader.load(spec)
            else:
                model = load_model(spec, dtype, job.seed, loaded.shard)
                network = Policy(model, dtype, savings=job.fast_path).requires_grad_(False)
        require_embeddings(network.model, tokenizer, spec.path)
        # With the run's date, which some chat templates write.
        shown: dict[str, Any] = {
            "system_prompt": spec.system_prompt,
            "template_args": spec.template_args,
            "stop_strings": [],
        }
        replace(loaded.settings, **shown, uses_template=spec.chat_template not in ("none", None)).store_in(tokenizer)
        context = getattr(network.model.config.get_text_config(), "max_position_embeddings", None)
        if not loaded.policy.images:
            network.images = None
        self.texts[key] = PromptFormat(tokenizer, spec, stop_tokens(network.model, tokenizer), network.images, context)
        if role.head:
            self._add_head(network, key, role, spec)
            network.value_head.requires_grad_(is_trained)
        return network

    def _add_head(self, network: Policy, key: str, role: RoleSpec, spec: ModelSpec) -> None:
        def head(width: int) -> CriticHead:
            saved = saved_head(spec.path, width, role.head)
            if not (saved or role.loss):
                raise ConfigError(
                    f"{key} is frozen and {spec.path} has no trained head, so all its scores would be 0. "
                    f"Set {key}.path to the folder models/NAME of a run that trained one."
                )
            return saved or CriticHead(width, role.head)

        network.add_value_head(head)

    def _place(self, network: Policy, spec: ModelSpec) -> None:
        job, loaded = self.loader.job, self.loader.loaded
        fix_long_rope(network.model, loaded.prompt_limit + job.longest_response)
        self.parallelism.place(network)
        self.loader.choose_attention(network)
        same_files = all(getattr(spec, name) == getattr(job.model, name) for name in ("path", "revision", "quantize"))
        if same_files and loaded.policy.adapter and not self.parallelism.is_sharded:
            network.share_base_with(loaded.policy)


@contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(str(error).replace("model.path", f"{key}.path")) from None
