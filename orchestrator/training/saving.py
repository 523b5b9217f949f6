"""What a checkpoint holds: `model/`, `state.pt`, and from each rank its rows of the optimisers and other models."""

import dataclasses
import functools
import pickle
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from components.errors import RunError
from components.losses.reward_models import RewardModelLoss
from components.models.older_configs import add_older_keys
from orchestrator.runs.checkpoints import Checkpoints, checksums
from orchestrator.runs.export import SCORER_FILE
from orchestrator.runs.files import CannotWrite, flush_to_disk, write_json
from orchestrator.runs.rows import load_rows, save_rows
from orchestrator.training.graph import TrainingGraph
from orchestrator.training.savable import SAVABLE, load_safely, require_savable
from orchestrator.training.state import Completed


def prepare(graph: TrainingGraph, checkpoints: Checkpoints, extra: dict[str, Any]) -> Callable[[], None]:
    """What writes the last completed step, on any thread. Every rank has to call both.

    It reads the live weights and optimiser state, so no update may begin before it has ended.
    """
    weights: Iterable[tuple[str, Tensor]] = graph.policy.weights_to_save()
    if graph.updater.learners.sharded:
        weights = _on_leader(weights, graph.parts.ranks.leads).items()
    state = {"completed": vars(dataclasses.replace(graph.completed, groups=[])), "extra": extra}
    return functools.partial(_write, graph, checkpoints, graph.completed.step, weights, state)


def _write(
    graph: TrainingGraph, checkpoints: Checkpoints, step: int, weights: Iterable[tuple[str, Tensor]], state: Any
) -> None:
    ranks, learners = graph.parts.ranks.in_background(), graph.updater.learners
    sums: dict[str, int] = {}

    def write_own_part() -> str:
        try:
            for name, tensors in learners.saved().items() if learners.sharded or ranks.leads else ():
                save_rows(tensors, draft, name, ranks.rank)
            if ranks.leads:
                graph.policy.save(draft / "model", _on_leader(weights, ranks.leads))
                graph.parts.tokenizer.save_pretrained(draft / "model")
                add_older_keys(draft / "model")
                if isinstance(loss := graph.job.algo.loss, RewardModelLoss):
                    write_json(draft / SCORER_FILE, loss.exported())
                require_savable(state["completed"]["states"])  # Better to hear it now than at the resume.
                with (draft / "state.pt").open("wb") as file:
                    torch.save(state, file)
            else:  # Rank 0 flushes all that it sees, but on another machine it does not see this one's cache.
                own = [path.name for path in draft.glob(f"*_{ranks.rank}.safetensors")]
                for name in own:
                    flush_to_disk(draft / name)
                sums.update(checksums(draft, own))
        except (OSError, SafetensorError) as error:
            return str(error)
        return ""

    try:
        with ExitStack() as leader:
            draft = ranks.from_leader(lambda: leader.enter_context(checkpoints.writing(step, sums)))
            if problem := max(ranks.gather(write_own_part())):
                raise OSError(problem)
            for each in ranks.gather(dict(sums)):
                sums.update(each)
    except CannotWrite:
        raise
    except OSError as error:
        raise RunError(
            f"The checkpoint of step {step} cannot be written to {checkpoints.root.resolve()}: {error}. "
            "The earlier ones are whole. Make room there and resume."
        ) from None
    ranks.gather(None)  # No rank goes on, or exits, before the checkpoint has its name.


def load(graph: TrainingGraph, checkpoint: Path) -> dict[str, Any]:
    """Restore all but the weights, which the policy was loaded with. Returns the `extra` that was saved."""
    state = _read_state(checkpoint)
    for name, tensors in graph.updater.learners.saved().items():
        load_rows(tensors, checkpoint, name)
    graph.completed = Completed(**state["completed"])
    graph.states.restore(graph.completed.states)
    return dict(state["extra"])


def disk_need(graph: TrainingGraph, checkpoints: Checkpoints) -> tuple[int, int, int]:
    """In bytes: one checkpoint, the most that they take together, and the room that there is for them."""
    job = graph.job
    weights = graph.policy.trainable() if graph.policy.adapter else dict(graph.policy.model.named_parameters())
    files: list[Mapping[str, Tensor]] = [weights, *graph.updater.learners.saved().values()]
    one = sum(tensor.numel() * tensor.element_size() for tensors in files for tensor in tensors.values())
    at_once = job.checkpoint.keep_last + (job.checkpoint.keep_best and job.eval.every > 0) + 1
    return one, one * at_once, shutil.disk_usage(checkpoints.root).free + one * len(checkpoints.steps())


def _on_leader(tensors: Iterable[tuple[str, Tensor]], leads: bool) -> dict[str, Tensor]:
    """Every rank walks through them, since gathering a sharded tensor takes all ranks."""
    return {name: tensor.cpu().contiguous() for name, tensor in tensors if leads}


def _read_state(checkpoint: Path) -> dict[str, Any]:
    try:
        return dict(load_safely(checkpoint / "state.pt"))
    except pickle.UnpicklingError:
        raise RunError(f"{checkpoint / 'state.pt'} holds objects that are not safe to load. {SAVABLE}") from None
