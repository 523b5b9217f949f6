"""The update alone, on sequences that share nothing, so that only the kernels count."""

import random
from typing import Any

from benchmarks.speed import baton_side
from benchmarks.speed.setting import Setting, spread
from components.types import Author, Episode, Group, Score, Task

LENGTH, SEQUENCES, WARM_UP, TIMED = 16_384, 4, 2, 5


def show(setting: Setting) -> None:
    if not setting.gpu:
        print("The update on long sequences is left out: it is sized for a GPU.")
        return
    run = setting.call("update:measure")
    rates = [LENGTH * SEQUENCES / seconds / 1000 for seconds in run["seconds"]]
    print(
        f"The update of {SEQUENCES} sequences of {LENGTH:,} tokens, with the optimiser's step\n"
        f"  {spread(rates)} thousand tokens a second, {run['peak_gb']:.1f} GB at the peak, "
        f"{run['flops'] * TIMED / sum(run['seconds']) / setting.peak_flops:.0%} of the matrix peak"
    )


def measure(shared: dict[str, Any]) -> dict[str, Any]:
    from benchmarks.speed.work import forward_flops

    seconds = []
    with baton_side.controller_of([*Setting(**shared).overrides(), f"batch.max_tokens={LENGTH}"]) as controller:
        config, task, rng = controller.runtime.trainer.policy.model.config, Task("", ""), random.Random(0)
        controller.runtime.trainer.engines.sleep()
        for _ in range(WARM_UP + TIMED):
            episodes = [Episode(task, score=Score(number % 2)) for number in range(SEQUENCES)]
            for episode in episodes:
                first, *rest = rng.choices(range(config.vocab_size), k=LENGTH)
                episode.append([first], Author.PROMPT)
                episode.append_turn(rest, [0.0] * len(rest), 1.0, [0] * len(rest))
            seconds.append(baton_side.update_seconds(controller, [Group(task, episodes)]))
    return {"seconds": seconds[WARM_UP:], "flops": 3 * forward_flops(config, episodes)}
