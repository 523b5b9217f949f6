"""The life of a rank above 0: load the models, and then do what the controller says."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from components.rewards.functions.custom import as_reward
from components.utils.thinking import recognising
from orchestrator.config.job import Job
from orchestrator.stopping.stop import Stop
from orchestrator.trainer.background import in_thread
from orchestrator.trainer.devices import UPDATING_ADVICE, claim_device, out_of_memory_advice
from orchestrator.trainer.layout import RankLayout
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.rollout_work import RolloutWork
from orchestrator.trainer.setup import Setup, load_policy
from orchestrator.trainer.trainer import Trainer


def run(job: Job, layout: RankLayout, stop: Stop, fail: Callable[[BaseException], None]) -> None:
    with Ranks.joined(layout, claim_device(job.hardware, layout), stop) as ranks:
        serve(job, ranks, fail)


def serve(job: Job, ranks: Ranks, fail: Callable[[BaseException], None]) -> None:
    """`fail` has to end the process after an error in the rollouts' thread: the main one may be waiting for good."""
    setup: Setup = ranks.training.receive(0)
    job = setup.applied_to(job)
    loaded = load_policy(job, setup, ranks)
    with ExitStack() as cleanup:
        trainer = Trainer(job, setup, loaded, ranks, cleanup)
        cleanup.enter_context(recognising(loaded.text.thinking))
        work = RolloutWork(trainer, cleanup.enter_context(closing(as_reward(job.reward))))

        def serve_rollouts() -> None:
            try:
                ranks.rollouts.serve(work)
            except BaseException as error:
                fail(error)

        rollouts = in_thread(serve_rollouts, ranks.device)
        with out_of_memory_advice("updating", UPDATING_ADVICE):
            ranks.training.serve(trainer, trainer.engines)
        rollouts.result()
