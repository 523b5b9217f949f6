"""The gradients that the real update hands to AdamW, for a fixed batch, on one rank or several."""

import functools

import pytest
import torch

from components.models.fast import chunked_head
from components.models.sharding import local, local_rows, whole
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.runs.folder import RunFolder
from orchestrator.training.place import Place
from orchestrator.training.ranks import Ranks
from orchestrator.training.stop import Stop
from orchestrator.training.train import assembled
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


def update_gradients(overrides, rewards=MIXED, ranks=None):
    """The gradient of each optimiser step, and the update's metrics. `overrides` may be a whole config instead."""
    job = check(overrides if isinstance(overrides, dict) else config_of(*overrides))
    gradients = []
    with assembled(job, job.data.load(), job.scorer(), ranks or Ranks(Stop(None)), CPU) as graph:
        nudge(graph.policy)
        learners = graph.updater.learners
        if job.algo.has_critic:
            # At 0 it would pass no gradient on.
            for weight in learners.critic_optimisers["value_head"].parameters.values():
                local(weight).copy_(torch.linspace(-0.1, 0.2, weight.numel()).view(weight.shape)[local_rows(weight)])
        for optimiser in learners.optimisers:
            optimiser.adamw.register_step_post_hook(functools.partial(note_gradients, gradients, optimiser.parameters))
        groups = random_groups(rewards)
        for group in groups:
            group.greedy = episode(reward=0.2)
        metrics = graph.updater.update(groups, graph.updater.advantages(groups), torch.Tensor.backward)
    return gradients, metrics


def note_gradients(gradients, weights, *unused):
    gradients.append({name: whole(weight.grad).clone() for name, weight in weights.items()})


def assert_same_updates(found, expected):
    assert len(found[0]) == len(expected[0])
    for gradients in zip(found[0], expected[0], strict=True):
        assert_same_gradients(*gradients)
    for name in expected[1]:
        assert found[1][name] == pytest.approx(expected[1][name], rel=1e-3, abs=1e-6), name


def on_two_ranks(folder, cases):
    """Starts on the (overrides, rewards) of each case. Returns what waits, and gives each rank's results."""
    places = [Place(rank, 2, rank, 2, (folder / "rendezvous").as_uri()) for rank in range(2)]
    ranks = [forks.Process(target=_on_rank, args=(place, folder, cases), daemon=True) for place in places]
    for process in ranks:
        process.start()

    def results():
        for process in ranks:
            process.join(240)
        assert [process.exitcode for process in ranks] == [0, 0]
        return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]

    return results


def _on_rank(place, folder, cases):
    torch.set_num_threads(1)
    chunked_head.KEPT_ELEMENTS["cpu"] = (
        257 * 7
    )  # So that the head is computed again in the backward pass, also when sharded.
    with Ranks.joined(place, CPU, Stop(RunFolder(folder))) as ranks:
        found = [update_gradients(overrides, rewards, ranks) for overrides, rewards in cases]
    torch.save(found, folder / f"rank{place.rank}.pt")
