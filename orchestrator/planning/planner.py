"""Adds up a run's memory and disk use on a machine, and sizes the engine's KV cache to fit."""

from dataclasses import dataclass
from functools import cached_property

from components.engines.vllm.spec import Vllm, VllmServer
from orchestrator.config.job import Job
from orchestrator.config.preparing import Kind
from orchestrator.planning.engine_memory import VLLM_OWN, engine_weights, generates, sized_engine, working_memory
from orchestrator.planning.estimate import FLOAT32, Estimate, Sizes
from orchestrator.planning.host_memory import host_memory
from orchestrator.planning.machines import GB, Machine
from orchestrator.planning.model_memory import ModelMemory
from orchestrator.planning.shapes import Shapes

_CUDA_CONTEXT, _NCCL_BUFFERS = int(1.5 * GB), int(1.5 * GB)


@dataclass(frozen=True)
class Planner:
    job: Job
    shapes: Shapes
    machine: Machine
    kind: Kind = "train"
    longest_row: int | None = None
    """The tokens of the data's longest prompt, with any given response. None assumes `model.max_prompt_tokens`."""

    @cached_property
    def policy(self) -> ModelMemory:
        job, trains = self.job, self.kind == "train"
        return ModelMemory(
            job, self.machine, trains, self.longest_row, self.shapes, job.model, job.algo, job.optimizer, job.needs
        )

    def estimate(self) -> Estimate:
        policy = self.policy
        resident, host = self._models() | engine_weights(policy) | self._libraries(), host_memory(policy)
        working = working_memory(policy)
        engine = sized_engine(policy, sum(resident.values()) + sum(working.values()), sum(host.values()))
        on_server = isinstance(engine.spec, VllmServer)
        return Estimate(
            machine=self.machine,
            resident=_used(resident),
            updating=_used(policy.updating()),
            generating=_used(working | ({} if on_server else engine.peak)),
            host=_used(host),
            disk=_used(self._disk()),
            engine=engine.spec,
            micro_batch_tokens=policy.micro_batch_tokens,
            cached_sequences=engine.cached_sequences,
            server=engine.peak if on_server else {},
        )

    @property
    def checkpoint_bytes(self) -> int:
        policy, roles = self.policy, self.shapes.roles
        of_trained = sum(policy.of_role(each).checkpoint for each in roles if each.role.loss)
        copies = sum(bool(each.role.copies_policy_every) for each in roles)
        return policy.checkpoint + of_trained + copies * policy.trained(policy.shape)

    def _models(self) -> Sizes:
        if self.policy.trains:
            sizes = {} if self.policy.is_offloaded else self.policy.state()
        else:  # The engine has the weights. The policy stays in main memory, unless a reward reads it.
            reads = any(reward.reads_policy for reward in self.job.scorer().rewards.values())
            sizes = self.policy.loaded() if reads or not self.machine.gpu_memory else {}
            sizes |= self.policy.state_of_roles()
        on_device = (each for each in self.shapes.frozen if each.device != "cpu" or not self.machine.gpu_memory)
        frozen_bytes = 2 if self.machine.gpu_memory and self.machine.has_bfloat16 else FLOAT32
        return sizes | {"judges and reward models": frozen_bytes * sum(each.shape.weights for each in on_device)}

    def _libraries(self) -> Sizes:
        if not self.machine.gpu_memory:
            return {}
        nccl = _NCCL_BUFFERS if self.machine.ranks > 1 else 0
        vllm = VLLM_OWN if isinstance(self.job.engine, Vllm) and generates(self.policy) else 0
        return {"CUDA and libraries": _CUDA_CONTEXT + nccl + vllm}

    def _disk(self) -> Sizes:
        job, shapes = self.job, self.shapes
        others = [shapes.teacher, *(each.shape for each in shapes.frozen)]
        others += {each.role.path: each.shape for each in shapes.roles if each.role.path}.values()
        downloads = {"downloaded models": 2 * sum(each.weights for each in (shapes.policy, *others) if each)}
        if not self.policy.trains:
            return downloads
        one, is_lora = self.checkpoint_bytes, self.policy.is_lora
        at_once = job.checkpoint.keep_last + (job.checkpoint.keep_best and job.eval.every > 0) + 1
        merged = FLOAT32 * shapes.policy.weights if is_lora else 0  # Otherwise it links to the last checkpoint's.
        merged += FLOAT32 * sum(each.shape.weights for each in shapes.roles if each.role.loss)
        return {f"{at_once} checkpoints": at_once * one, "the merged result": merged} | downloads


def _used(sizes: Sizes) -> Sizes:
    return {name: int(size) for name, size in sizes.items() if size}
