import dataclasses
import itertools
import json

import pytest

from components.engines import spec
from components.errors import ConfigError
from orchestrator.config.build import construct
from orchestrator.config.compose import compose
from orchestrator.config.hardware import Hardware
from orchestrator.config.includes import expanded
from orchestrator.config.job import Job, check
from orchestrator.config.repository import Repository
from orchestrator.controller.summary import method_rows
from orchestrator.sweeps.spec.objectives import Objective
from orchestrator.trainer.setup import Setup
from tests.algorithms import GROUPS, SLOTS
from tests.methods import GIVING, KINDS, LUCKY

EVERY_SLOT = SLOTS | {kind: list(GROUPS[kind]) for kind in KINDS}
EVERY_SLOT["rollout"].remove("scored_pairs")  # It needs a reward model's loss, and those need it.
EVERY_SLOT["rollout"].remove("search_self_play")  # It needs an environment.

BLIND = [("algo/advantage", name) for name in ("w_reinforce", "pass_at_k", "lens", "max_rl", "signed_rloo")]
BLIND += [("algo/loss", name) for name in ("nft", "pacs", "sft", "kto", "distillation", "sdft", "sdpo")]
MEANINGLESS = {frozenset({each, ("shaper", name)}) for each in BLIND for name in GROUPS["shaper"]}
MEANINGLESS |= {frozenset({("algo/loss", "sdft"), ("rollout", name)}) for name in ("absolute_zero", "archer")}
MEANINGLESS |= {
    frozenset({("algo/loss", loss), ("algo/correction", name)})
    for loss in ("rapid", "dppo", "vespo")
    for name in SLOTS["algo/correction"]
    if name not in ("auto", "none")
}
MEANINGLESS |= {
    frozenset({("rollout", name), ("guidance", other)})
    for name in {*GIVING, "rlgf", "aggrevated", "lols", "d2lols", "spar", "one_shot_cft"} & set(EVERY_SLOT["rollout"])
    for other in GROUPS["guidance"]
    if other != "none"
}
MEANINGLESS |= {
    frozenset({("rollout", name), (kind, other)})
    for name in ("archer", "sweet_rl", "aggrevated", "lols", "d2lols", "spar", "one_shot_cft", "step_q")
    for kind in ("shaper", "filter")
    for other in GROUPS[kind]
}
MEANINGLESS |= {
    frozenset({("rollout", name), ("curriculum", other)})
    for name in ("absolute_zero", "sws", "one_shot_cft")
    for other in ("learning_impact", "historical_variance")
}
SAMPLING = [("algo/advantage", "remax"), ("curriculum", "greedy_failure")]
SAMPLING += [("shaper", name) for name in ("preference_as_reward", "calibrate_transform", "laser_d")]
MEANINGLESS |= {
    frozenset({("rollout", name), each})
    for name in ("demonstrations", "pairs", "labelled", "reward_augmented")
    for each in SAMPLING
}


def test_every_pair_of_choices_composes_and_only_those_without_meaning_are_refused():
    """Each choice is built once and then put in its place: Hydra would take minutes over so many pairs."""
    base = compose(["algo.teacher.path=owner/teacher", "episode.max_tokens=2048", *LUCKY]).config
    job, built, presets = check(base), {}, Repository([])
    for group, name in ((group, name) for group, names in EVERY_SLOT.items() for name in names):
        node = json.loads(json.dumps(expanded({"_from_": f"{group}/{name}"}, presets)).replace("???", __file__))
        slot = group.removeprefix("algo/")
        config = base | ({"algo": base["algo"] | {slot: node}} if "/" in group else {slot: node})
        alone = construct(Job, config)  # `check` would ask for the `models` that the choice suggests.
        built[group, name] = {slot: getattr(alone.algo if "/" in group else alone, slot)}
    refused, pairs = set(), [pair for pair in itertools.combinations(built, 2) if pair[0][0] != pair[1][0]]
    for pair in pairs:
        inside, outside = (
            {k: v for each in pair if ("/" in each[0]) == part for k, v in built[each].items()}
            for part in (True, False)
        )
        try:
            dataclasses.replace(job, algo=dataclasses.replace(job.algo, **inside), **outside)
        except ConfigError:
            refused.add(frozenset(pair))
    assert len(pairs) > 2000
    assert refused == MEANINGLESS


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("algo/kl=k1 algo.beta=0.1", "Set algo.kl_in=reward"),
        ("algo=nsr algo.beta=0.1 algo.kl_in=reward", "Set algo.kl_in=loss"),
        ("algo=dapo algo/loss=nft", "~algo.shapers.overlong_penalty"),
        ("algo=scale_rl algo/correction=tis", "weight each token twice"),
        ("algo=pacs batch.updates=9", "each group in one update"),
        ("algo=pass_at_k batch.samples=4", "Set batch.samples to 5 or more"),
        ("algo=ppo batch.samples=1 filter=dynamic_sampling", "Set batch.samples to 2 or more"),
        ("shaper=prm_clip_delta reward=math", "Set reward=process_reward"),
        ("reward=judge", "Set reward.judge.model"),
        ("watch=mth", "Did you mean math?"),
        ("algo=ppo batch.samples=1 guidance=hybrid_policy", "Set batch.samples to 2 or more"),
        ("curriculum=staged curriculum.stages.short.step=3", "Did you mean curriculum.stages.short.steps?"),
        ("algo/loss=bradley_terry", "Use algo=bradley_terry"),
        ("algo=odin algo.beta=0.1", "A reward model is not a policy"),
        ("reward=none", "Choose a reward"),
        ("reward=env", "Choose one with env=NAME"),
        ("algo=dpo env=unary_feedback", "Set env=none"),
        ("env=kuhn_poker rollout=entropy_branch", "Set rollout=group"),
        ("env=two_attempts guidance=hybrid_policy", "no environment has scored them"),
        ("env=two_attempts algo=reflect_retry episode.history=template", "Set episode.history=append"),
        ("env=two_attempts eval.keep=best", "Its turns are in evals/"),
        ("env=two_attempts decoder=args decoder.reward=exact", "a dialogue has several"),
        ("reward=cooper models.assitant.path=a/b", "Did you mean assistant?"),
        ("reward=cooper models.assistant=null", "Cooper needs the model models.assistant"),
        ("algo=archer models.critic.head=0", "Add models.critic.head=1"),
        ("algo=archer shaper=overlong_penalty", "makes its own training batches"),
        ("reward=rlac rollout=sweet_rl", "would each train models.critic"),
        ("reward=rlac algo=archer", "would each train models.critic"),
        ("rollout=entropy_temperature rollout.base=deep_search env=two_attempts", "Set env=none"),
        ("model.chat_template=" + "x" * 300, "should be auto, none or a Jinja file"),
        ("algo=vas rollout=group", "none of them has a loss"),
        ("algo=deep_search env=two_attempts", "Set env=none"),
        ("rollout=search_self_play env=none", "needs an environment"),
        ("env=web_agent algo=sdft", "would lose any hint"),
        ("models.policy.path=a/b", "needs another name"),
        ("models.x.loss=distillation", "needs a teacher"),
        ("models.x.lora.rnak=3", "Did you mean models.x.lora.rank?"),
        ("algo=rto", "Add algo.teacher.path=MODEL"),
        ("algo=kdrl", "Add algo.teacher.path=MODEL"),
        ("algo/reference=soup", "Add algo.reference.path=VALUE"),
        ("algo=aent algo.regularisers.aent.band=[2,1]", "Swap the two numbers"),
        ("filter=[dynamic_sampling,mask_truncate]", "Did you mean mask_truncated?"),
    ],
)
def test_a_refusal_has_its_reason_and_a_way_out(typed, message):
    with pytest.raises(ConfigError) as error:
        check(compose(typed.split()).config)
    assert message in str(error.value)


def test_a_swapped_slot_does_not_inherit_the_presets_numbers():
    assert (
        compose(["algo=dapo", "algo/loss=gspo", "algo.loss.eps_low=0.1"]).config["algo"]["loss"]
        == compose(["algo=gspo", "algo.loss.eps_low=0.1"]).config["algo"]["loss"]
    )
    assert check(compose(["algo=dapo", "algo/loss=sapo"]).config).algo.loss.tau_negative == 1.05
    assert check(compose(["algo=dapo", "algo/loss=ppo_clip", "algo/kl=k2"]).config).algo.loss.eps_high == 0.28


def test_the_presets_chain_runs_first_and_the_users_is_added():
    typed = ["algo=dapo", "filter=[pf_ppo,dynamic_sampling,mask_truncated]", "filter.dynamic_sampling.max_rounds=3"]
    filters = check(compose(typed).config).selection.filters
    assert list(filters) == ["dynamic_sampling", "pf_ppo", "mask_truncated"]
    assert filters["dynamic_sampling"].max_rounds == 3
    assert not check(compose(["algo=dapo", "~algo.filters.dynamic_sampling"]).config).selection.filters


@pytest.mark.parametrize(
    ("typed", "kind", "words"),
    [
        ([], "NoPositiveResampling", ("Suggested", "curriculum=no_positive_resampling, by scale_rl")),
        (
            ["curriculum=uniform"],
            "Uniform",
            ("Chosen", "curriculum=uniform, in place of scale_rl's no_positive_resampling"),
        ),
    ],
)
def test_the_command_line_wins_over_a_suggested_curriculum_and_the_summary_says_so(typed, kind, words):
    composed = compose(["algo=scale_rl", *typed])
    job = check(composed.config)
    assert type(job.curriculum).__name__ == kind
    assert words in method_rows(job, composed.choices, composed.overrides)


@pytest.mark.parametrize(("top_p", "engine"), [(1, "Vllm"), (0.9, "Native")])
def test_every_rank_leaves_top_p_to_the_native_engine(monkeypatch, top_p, engine):
    job = check(compose([f"sampling.top_p={top_p}"]).config)
    monkeypatch.setattr(spec, "why_unusable", lambda: "")
    monkeypatch.setattr(Hardware, "gpus", lambda self: 2)
    assert type(Setup(trains=True, generates=True, model_path="a/b").applied_to(job).engine).__name__ == engine


def test_a_study_may_tune_on_a_further_set():
    config = compose(["eval.sets.sums=arithmetic"]).config
    Objective("eval/sums/pass_at_1", "maximize").check(config)
    with pytest.raises(ConfigError, match="No run would log"):
        Objective("eval/sum/pass_at_1", "maximize").check(config)
