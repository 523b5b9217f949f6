"""Starts what both training and evaluation need: the trainer on every rank, the tasks that fit its model, a sampler."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from components.data.base import Splits
from components.rewards.scoring.scorer import Scorer
from components.rollouts.episode_builder import EpisodeBuilder
from components.rollouts.given_rows import GivenRows
from components.utils.thinking import recognising
from orchestrator.config.job import Job
from orchestrator.controller.fitting_tasks import tasks_that_fit
from orchestrator.controller.forward_passes import ForwardPasses
from orchestrator.controller.rollout_loop import RolloutLoop
from orchestrator.controller.sampler import EngineSampler
from orchestrator.controller.scoring import Scoring
from orchestrator.controller.stopwatch import Stopwatch
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.rollout_work import RolloutWork
from orchestrator.trainer.setup import Setup, load_policy
from orchestrator.trainer.trainer import Trainer


@dataclass(frozen=True)
class Runtime:
    trainer: Trainer
    forward_passes: ForwardPasses
    sampler: EngineSampler
    stopwatch: Stopwatch
    splits: Splits
    given: GivenRows | None
    """What is trained of the rows, in a run on given responses."""

    def sync_weights(self, step: int) -> bool:
        """Have the engines serve the weights after that step. Returns whether one has warned about them."""
        return self.trainer.engines.version != step and any(self.trainer.sync_weights(step))


@contextmanager
def started(job: Job, setup: Setup, splits: Splits, scorer: Scorer, ranks: Ranks) -> Iterator[Runtime]:
    """`job` is as `setup` has left it. Afterwards the other ranks are dismissed."""
    with ExitStack() as cleanup:
        ranks.training.is_mid_call = True  # Until all ranks have loaded, none can take a call.
        for rank in range(1, ranks.size):
            ranks.training.send(rank, setup)
        with ranks.stop.interruptible():
            loaded = load_policy(job, setup, ranks)
            splits, given = tasks_that_fit(job, setup, loaded, splits)
            trainer = Trainer(job, setup, loaded, ranks, cleanup)
        ranks.training.is_mid_call = False
        cleanup.callback(ranks.dismiss)
        cleanup.enter_context(recognising(loaded.text.thinking))
        scorer = Scorer(scorer.reward, scorer.verifier, scorer.watch, thinking_opening=loaded.text.thinking_opening)
        if job.has_env:
            cleanup.callback(job.env.shut_down)
            with ranks.stop.interruptible():
                job.env.start(loaded.text)
        work, stopwatch = RolloutWork(trainer, scorer.reward), Stopwatch(ranks.device)
        builder = EpisodeBuilder(loaded.text, loaded.prompt_limit, job.sampling.max_tokens)
        loop = RolloutLoop(trainer, work, builder, job.env if job.has_env else None, job.episode, stopwatch)
        cleanup.enter_context(closing(loop))
        passes, scoring = ForwardPasses(trainer, job.batch), Scoring(work, ranks.stop, job.guard.max_score_time)
        sampler = EngineSampler(loop, scoring, passes, stopwatch, scorer, in_environment=job.has_env)
        yield Runtime(trainer, passes, sampler, stopwatch, splits, given)
