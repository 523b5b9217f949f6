"""How long 64 episodes of 3 turns wait for an environment that takes a second in each, plain and async."""

import asyncio
import contextlib
import io
import tempfile
import time
from pathlib import Path

import baton
from orchestrator.runs.folder import RunFolder


class Plain(baton.Env):
    def reset(self, task: baton.Task, seed: int) -> None:
        self.turns = 0

    def step(self, action: str) -> baton.Step:
        time.sleep(1)
        return self.answer()

    def answer(self) -> baton.Step:
        self.turns += 1
        return baton.Step("Go on.", done=self.turns == 3)


class Async(Plain):
    async def step(self, action: str) -> baton.Step:
        await asyncio.sleep(1)
        return self.answer()


if __name__ == "__main__":
    for kind in (Plain, Async):
        words = ["model=tiny", "data=toy", "reward=exact", "env=custom", f"env._target_=__main__.{kind.__name__}"]
        words += ["steps=2", "batch.prompts=8", "batch.samples=8", "eval.every=0", "tracking.enabled=false"]
        words += ["episode.max_turn_tokens=16", "sampling.max_tokens=48"]
        with tempfile.TemporaryDirectory() as folder:
            with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
                baton.main([*words, f"run_dir={folder}"])
            for line in RunFolder(Path(folder)).metrics()[1:]:
                times = f"{line['time/env']:.1f} s waiting, of {line['time/generate']:.1f} s for the rollouts"
                print(f"{kind.__name__}: {line['env/turns']:g} turns an episode, {times}")
