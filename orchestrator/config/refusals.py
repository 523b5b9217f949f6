"""Finds the combinations of choices that have no meaning. `docs/algorithms.md` lists them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from components.guidance.base import NoGuidance
from components.losses.corrections import Uncorrected
from components.regularisers.reference import NO_4_BIT_SOUP, Soup
from components.rewards.verifiers import EnvReward, NoVerifier
from components.rollouts.asynchronous import Asynchronous
from components.rollouts.offline import Offline, ScoredPairs
from components.rollouts.reflect_retry import ReflectRetry
from components.types.needs import OLD_VALUES, Need

if TYPE_CHECKING:
    from orchestrator.config.job import Job


def meaningless(job: Job) -> Iterator[str]:
    """Yields each reason to refuse the job, with what to do instead."""
    algo, selection, reward = job.algo, job.selection, job.scorer().reward
    prompts, samples, updates = job.batch.prompts, job.batch.samples, job.batch.updates
    whole_groups = algo.keeps_groups_whole
    compared = algo.advantage.min_samples if algo.loss.reads_advantages else 2 * algo.loss.reads_success_rate
    others = [each.min_samples for each in selection.filters.values()]
    others += [reward.min_samples, job.rollout.min_samples, job.guidance.min_samples]
    least = max(compared, 2 if whole_groups else 1, *others)
    if samples < least and not isinstance(job.rollout, Offline):
        yield (
            f"batch.samples={samples} gives nothing to learn from: this algorithm compares the samples "
            f"of a prompt with each other. Set batch.samples to {least} or more."
        )
    if whole_groups and updates > prompts:
        yield (
            f"This loss needs each group in one update, so batch.updates={updates} cannot be above "
            f"batch.prompts={prompts}. Lower it, or raise batch.prompts."
        )
    if algo.beta and algo.kl_in == "loss" and not algo.kl.has_gradient:
        yield "As a loss, this KL estimate has no gradient on average. Set algo.kl_in=reward, or algo/kl=k2."
    if not (algo.loss.reads_advantages and algo.advantage.reads_rewards):
        reader = "advantage" if algo.loss.reads_advantages else "loss"
        blind = f"would change nothing: this {reader} reads no reward, or only whether each episode succeeded"
        if algo.kl_in_reward:
            yield f"A KL term in the reward {blind}. Set algo.kl_in=loss and algo/kl=k3."
        for name in selection.shapers:
            removal = f"~algo.shapers.{name}" if name in algo.shapers else "shaper=[]"
            yield f"The shaper {name} {blind}. Choose another {reader}, or take it out with {removal}."
    for name in (name for name, shaper in selection.shapers.items() if shaper.reads_steps and not reward.scores_steps):
        yield f"The shaper {name} needs a score for each step, and this reward gives none. Set reward=process_reward."
    if algo.loss.corrects_for_sampler and not isinstance(algo.correction, Uncorrected):
        yield (
            "This loss takes its ratio to the sampler already, so algo/correction would weight each token twice. "
            "Set algo/correction=auto."
        )
    if job.model.quantize and isinstance(algo.reference, Soup) and job.needs(Need.REFERENCE):
        yield NO_4_BIT_SOUP
    if not job.rollout.trains_on_groups and (selection.shapers or selection.filters or algo.kl_in_reward):
        yield (
            "This rollout strategy makes its own training batches, which no shaper, filter or KL term in the reward "
            "would reach. Take those out."
        )
    if job.rollout.proposes_tasks and not job.curriculum.takes_new_tasks:
        yield "This curriculum chooses by an earlier run's history, which new tasks lack. Set curriculum=uniform."
    if algo.loss.reads_solutions and job.rollout.writes_prompts:
        yield (
            "This rollout strategy trains on prompts of its own, which have no solution for this loss to read. "
            "Set rollout=group, or choose another loss."
        )
    if algo.train_policy_from is None and not any(role.loss for role in job.models.values()):
        yield "With algo.train_policy_from=null only `models` are trained, and none of them has a loss."
    yield from _shared_models(job)
    yield from _given_responses(job)
    yield from _dialogues(job)
    if job.needs(Need.TEACHER) and not algo.teacher.path:
        yield "This algorithm learns from a teacher. Add algo.teacher.path=MODEL, one with the policy's tokenizer."


def _shared_models(job: Job) -> Iterator[str]:
    """A component lists in `trained_roles` the models that have to learn from its own batches alone."""
    if not job.models:
        return
    trainers: dict[str, str] = {}
    for component in job.components():
        own = type(component).__name__
        for name in getattr(component, "trained_roles", ()):
            if (other := trainers.setdefault(name, own)) != own:
                yield f"{other} and {own} would each train models.{name} for a job of their own. Choose one of them."


def _given_responses(job: Job) -> Iterator[str]:
    algo, rollout = job.algo, job.rollout
    if job.trains_reward_model != isinstance(rollout, ScoredPairs):
        yield "A reward model's loss and rollout=scored_pairs need each other. Use algo=bradley_terry, odin or gpm."
    if job.trains_reward_model and (algo.beta or algo.regularisers or algo.needs(OLD_VALUES)):
        yield "A reward model is not a policy, so it takes no KL term, regulariser or critic. Take that out."
    if rollout.gives and not isinstance(job.guidance, NoGuidance):
        yield "This rollout strategy supplies its own responses, so guidance cannot add any. Set guidance=none."
    if rollout.samples and isinstance(job.reward, NoVerifier) and not isinstance(rollout, Offline):
        yield "Under reward=none no sample is scored, so none is trained on. Choose a reward."
    samplers = (Need.SAMPLES, Need.GREEDY, Need.START_SAMPLES)
    if not rollout.samples and any(map(job.needs, samplers)):
        yield "A method that samples cannot serve a run on given responses. Take it out, or set rollout=group."


def _dialogues(job: Job) -> Iterator[str]:
    rollout = job.rollout
    if isinstance(job.reward, EnvReward) and not job.has_env:
        yield "Under reward=env all rewards come from the environment, and there is none. Choose one with env=NAME."
    if isinstance(job.reward, EnvReward) and job.guidance.scores_demonstrations:
        yield "This guidance ranks solutions among the samples, and no environment has scored them. Choose a reward."
    hints = not isinstance(job.guidance, NoGuidance) or isinstance(rollout, ReflectRetry)
    hints = hints or rollout.replaces_prompts or job.algo.loss.replaces_prompts
    if job.has_env and job.episode.history == "template" and hints:
        yield "The template writes the dialogue without any hint or advice. Set episode.history=append."
    if job.env.rewrites_history and hints:
        yield "This environment rewrites the dialogue, which would lose any hint. Choose a method that gives none."
    if rollout.needs_environment and not job.has_env:
        yield "This rollout strategy needs an environment, such as env=search_qa."
    if job.has_env and (rollout.single_turn_only or job.guidance.single_turn_only):
        yield "This rollout strategy or guidance works on single responses, and not on dialogues. Set env=none."
    cuts_episodes = rollout.resumes and not isinstance(rollout, Asynchronous)
    if job.env.calls_the_policy and (hints or cuts_episodes or (rollout.gives and not isinstance(rollout, Offline))):
        yield (
            "An agent writes its own prompts and cannot be paused, so its episodes cannot be hinted, cut or branched. "
            "Set rollout=group or rollout=async, and guidance=none."
        )
    if job.has_env and job.eval.keep:
        yield "eval.keep writes prompts with one response each, and a dialogue is more. Its turns are in evals/."
    if job.has_env and job.decoder.single_turn_only:
        yield "This decoder scores the beginnings of one response, and a dialogue has several. Set env=none."
    if job.decoder.searches and (job.env.calls_the_policy or job.env.has_seats):
        yield "A search branches episodes, which neither an agent nor a game's players allow. Set decoder=none."
    if job.has_env and isinstance(rollout, Offline):
        yield "This method trains on the data's own responses, which no environment has answered. Set env=none."
    elif job.env.has_seats and (rollout.resumes or rollout.gives or not isinstance(job.guidance, NoGuidance)):
        yield (
            "A game's players share one rollout, so one alone cannot be paused, branched, hinted or replaced. "
            "Set rollout=group and guidance=none."
        )
