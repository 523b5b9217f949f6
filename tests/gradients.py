"""The gradients that the real update hands to AdamW, for a fixed batch, on one rank or several."""

import functools
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
import torch

from components.models.fast import chunked_head
from components.models.sharding import local, local_rows, whole
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.controller.state import UnfinishedStep
from orchestrator.controller.training_run import assembled, training_setup
from orchestrator.runs.folder import RunFolder
from orchestrator.stopping.stop import Stop
from orchestrator.trainer import devices, worker
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.trainer import Trainer
from tests.episodes import episode, random_groups
from tests.runs import QUICK, RANDOM, forks
from tests.small_models import assert_same_gradients, nudge

MIXED = [[1, 0, 0, 1, 0], [0.2] * 5, [0, 1, None, 0, 0], [1, 0]]
"""Rewards by group: ragged, one group without signal, and one episode that could not be scored."""
CPU = torch.device("cpu")
PLAIN = {"fast_path": {"enabled": False}, "batch": {"max_tokens": 100_000}}


@functools.cache
def config_of(*overrides):
    small = ["data=arithmetic", "data.max_problems=5", "data.validation_size=0", "data.test_size=0"]
    return compose([*QUICK, *RANDOM, *small, "optim.eps=1", "optim.max_grad_norm=null", *overrides]).config


def changed(config, **sections):
    """Quicker than composing again."""
    return config | {name: config[name] | values for name, values in sections.items()}


@contextmanager
def controller_for(job, ranks=None):
    """The real controller and trainer, before step 1 and without a run folder."""
    splits = job.data.load()
    setup, nowhere = training_setup(job, splits), RunFolder(Path("no folder"))
    with assembled(setup.applied_to(job), setup, splits, job.scorer(), ranks or Ranks.alone(CPU), nowhere) as (made, _):
        yield made


def take_update(controller, groups, auxiliary=(), step=1):
    """The rest of a step whose rollouts gave these groups. Returns the update's metrics."""
    updater, state = controller.updater, controller.state
    updates = updater.split(groups, updater.advantages(groups), auxiliary, step)
    state.unfinished = UnfinishedStep(step, groups, {"tokens/generated": 0}, 1.0, updates, state.completed.states)
    controller.update()
    metrics = controller.complete(state.unfinished).metrics
    return {name: value for name, value in metrics.items() if name not in ("tokens/generated", "tokens/total")}


def update_gradients(overrides, rewards=MIXED, ranks=None):
    """The gradient of each optimiser step, and the update's metrics. `overrides` may be a whole config instead."""
    job = check(overrides if isinstance(overrides, dict) else config_of(*overrides))
    gradients, create = [], Trainer.__init__

    def nudged_and_watched(trainer, *arguments):
        create(trainer, *arguments)
        nudge(trainer.policy)
        for name in (name for name in trainer.optimisers if name.startswith("models.") and name in trainer.models):
            nudge(trainer.models[name].network, seed=1)
        for head in (each for name, each in trainer.optimisers.items() if name.endswith("head")):
            # At 0 it would pass no gradient on.
            for weight in head.parameters.values():
                local(weight).copy_(torch.linspace(-0.1, 0.2, weight.numel()).view(weight.shape)[local_rows(weight)])
        for optimiser in trainer.optimisers.values():
            optimiser.adamw.register_step_post_hook(functools.partial(note_gradients, gradients, optimiser.parameters))

    with mock.patch.object(Trainer, "__init__", nudged_and_watched):
        if ranks and ranks.rank:
            worker.serve(job, ranks, pytest.fail)
            return gradients, None
        with controller_for(job, ranks) as controller:
            groups = random_groups(rewards)
            for group in groups:
                group.greedy = episode(reward=0.2)
            trainers, sampler = controller.method.model_trainers, controller.runtime.sampler
            auxiliary = [batch for each in trainers for batch in each.auxiliary_batches(groups, groups, sampler)]
            return gradients, take_update(controller, groups, auxiliary)


def note_gradients(gradients, weights, *unused):
    gradients.append({name: whole(weight.grad).clone() for name, weight in weights.items()})


def assert_same_updates(found, expected):
    assert len(found[0]) == len(expected[0])
    for gradients in zip(found[0], expected[0], strict=True):
        assert_same_gradients(*gradients)
    for name in expected[1]:
        assert found[1][name] == pytest.approx(expected[1][name], rel=1e-3, abs=1e-6), name


def on_two_ranks(folder, cases):
    return on_ranks(2, folder, cases)


def on_ranks(size, folder, cases):
    """Starts on the (overrides, rewards) of each case. Returns what waits, and gives each rank's gradients."""
    layouts = [RankLayout(rank, size, rank, size, (folder / "rendezvous").as_uri()) for rank in range(size)]
    ranks = [forks.Process(target=_on_rank, args=(layout, folder, cases), daemon=True) for layout in layouts]
    for process in ranks:
        process.start()

    def results():
        for process in ranks:
            process.join(240)
        assert [process.exitcode for process in ranks] == [0] * size
        first, *others = (torch.load(folder / f"rank{rank}.pt") for rank in range(size))
        metrics = [metrics for _, metrics in first]
        return first, *([(own[0], each) for own, each in zip(found, metrics, strict=True)] for found in others)

    return results


def set_up_fork():
    """One thread, and bfloat16 where it is asked for, also on a processor that has to emulate it."""
    torch.set_num_threads(1)
    devices.has_bfloat16 = lambda device: True


def _on_rank(layout, folder, cases):
    set_up_fork()
    chunked_head.KEPT_ELEMENTS["cpu"] = (
        257 * 7
    )  # So that the head is computed again in the backward pass, also when sharded.
    with Ranks.joined(layout, CPU, Stop()) as ranks:
        found = [update_gradients(overrides, rewards, ranks) for overrides, rewards in cases]
    torch.save(found, folder / f"rank{layout.rank}.pt")
