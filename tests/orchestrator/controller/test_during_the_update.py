"""With asynchronous rollouts, turns, tools and scoring go on while the update runs."""

import threading
import time
from collections import Counter

import pytest

import baton
from tests.runs import train

SEEN = Counter()
UPDATING = threading.Event()


class SlowTool(baton.Env):
    """Its episodes differ in length, so some are still running when others are ready to be trained on."""

    def reset(self, task, seed):
        self.turns_left, self.was_updating = 1 + seed % 8, False

    def step(self, action):
        # Two calls of one episode within one update have a whole turn of the policy between them.
        SEEN["turns"] += self.was_updating and UPDATING.is_set()
        time.sleep(0.05)
        self.turns_left, self.was_updating = self.turns_left - 1, UPDATING.is_set()
        return baton.Step("ok", done=not self.turns_left)


def noting_reward(episode):
    SEEN["scored"] += UPDATING.is_set()
    SEEN["off the main thread"] += threading.current_thread() is not threading.main_thread()
    SEEN[episode.seed] += 1
    return episode.seed % 2


class WaitsForThem(baton.Loss):
    """Holds the first update until a turn has been taken and a group has been scored beside it."""

    def __call__(self, tokens):
        deadline = time.monotonic() + 30
        if not SEEN["updates"]:
            UPDATING.set()
            while not (SEEN["turns"] and SEEN["scored"]) and time.monotonic() < deadline:
                time.sleep(0.01)
            UPDATING.clear()
        SEEN["updates"] += 1
        return baton.Term(0 * tokens.logprobs)


@pytest.mark.parametrize("engine", ["native", pytest.param("vllm_server", marks=pytest.mark.vllm)])
def test_turns_and_scoring_go_on_during_the_update(project, tied_model, engine):
    SEEN.clear()
    words = ["env=custom", f"env._target_={__name__}.SlowTool", "episode.patience=0.01", "episode.max_turn_tokens=2"]
    words += ["episode.max_tokens=128"]
    words += [f"reward._target_={__name__}.noting_reward", f"algo.regularisers.x._target_={__name__}.WaitsForThem"]
    words += ["sampling.max_tokens=32", "eval.every=0", "guard.check_reward=0", "batch.samples=2", "steps=3"]
    run = train(project / "run", *words, "rollout=async", f"engine={engine}", f"model.path={tied_model}")
    assert SEEN["turns"] and SEEN["scored"] and not SEEN["off the main thread"]
    assert {count for seed, count in SEEN.items() if isinstance(seed, int)} == {1}
    for line in run.metrics()[1:]:
        assert line["policy/gap"] < 1e-3 and line["staleness/max"] <= 2 and not line["score/unscored"]
