"""Episodes of several turns, through real engines and the real update."""

import functools

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from components.engines.base import Decoding
from components.engines.native.next_turns import NextTurns
from components.envs.base import Env
from components.models.fast.prefix_tree import PrefixTree
from components.rollouts.base import StepPlan
from components.types import Author, Source
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.config.preparing import prepare
from orchestrator.processes.rank import work
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from orchestrator.trainer.layout import RankLayout
from tests.dialogues import DROPS_REASONING, Parrot
from tests.gradients import config_of, controller_for, note_gradients, take_update
from tests.methods import CHOICES, words_for
from tests.plans import task
from tests.runs import QUICK, assert_resumes, command, forks, train
from tests.small_models import FAST, assert_same_gradients

CHATTER = ("env=custom", "env._target_=tests.dialogues.Chatter", "episode.patience=null", "episode.max_turns=4")
CHATTER += ("episode.max_tokens=512",)
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    """SmolLM2's tokenizer and template on a small random model, which often stops."""
    folder, tokenizer = (
        tmp_path_factory.mktemp("chat"),
        AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = AutoModelForCausalLM.from_config(
        LlamaConfig(vocab_size=len(tokenizer), eos_token_id=2, initializer_range=0.1, **sizes)
    )
    with torch.no_grad():
        model.model.embed_tokens.weight[:, 0], model.lm_head.weight[2, 0] = 4, 1.3
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "drops.jinja").write_text(DROPS_REASONING)
    return folder


def controller_of(*overrides):
    job = check(config_of(*overrides))
    return controller_for(job)


def plan_of(controller, seed=0, decoding=Decoding(24, 0.8)):  # noqa: B008
    return StepPlan(
        1, 3, 3, decoding, seed, lambda count: controller.runtime.splits.train[:count], controller.runtime.sampler
    )


def listen(engine, monkeypatch):
    """Each request's prompt, with the tokens that came back and their log-probabilities."""
    prompts, heard, submit, poll = {}, [], engine.submit, engine.poll

    def noting_submit(requests):
        tickets = submit(requests)
        prompts.update(zip(tickets, requests, strict=True))
        return tickets

    def noting_poll():
        completions = poll()
        heard.extend((prompts[done.ticket], list(done.tokens), list(done.logprobs)) for done in completions)
        return completions

    monkeypatch.setattr(engine, "submit", noting_submit)
    monkeypatch.setattr(engine, "poll", noting_poll)
    return heard


@pytest.mark.parametrize(
    ("engine", "template", "history"),
    [
        ("native", "own", "append"),
        ("native", "drops", "append"),
        ("native", "drops", "template"),
        pytest.param("vllm", "drops", "template", marks=pytest.mark.vllm),
        pytest.param("vllm", "own", "append", marks=[pytest.mark.vllm, slow]),
        pytest.param("vllm", "drops", "append", marks=[pytest.mark.vllm, slow]),
    ],
)
def test_random_dialogues_train_what_was_sampled_and_nothing_else(chat_model, monkeypatch, engine, template, history):
    """The oracle is the plain model on each request and its answer. It is never shown an observation as a target."""
    words = [f"model.path={chat_model}", f"engine={engine}", f"episode.history={history}", *CHATTER, "reward=env"]
    words += [
        "env.stop=[th]",
        "episode.max_turn_tokens=8",
        "algo/advantage=reward",
        "algo/loss=reinforce",
    ]
    words += ["algo/aggregation=token_mean", "algo/correction=none", "optim.lr=0", "batch.max_tokens=150"]
    words += [f"model.chat_template={chat_model / 'drops.jinja'}"] if template == "drops" else []
    plain, gradients, endings = AutoModelForCausalLM.from_pretrained(chat_model), [], set()
    with controller_of(*words) as controller:
        optimiser, text = controller.runtime.trainer.optimisers["policy"], controller.runtime.trainer.text
        optimiser.adamw.register_step_post_hook(functools.partial(note_gradients, gradients, optimiser.parameters))
        controller.runtime.sync_weights(0)
        heard = listen(controller.runtime.trainer.engines.by_name["policy"], monkeypatch)
        for seed in range(2):
            heard.clear()
            groups = controller.method.rollout.roll_out(plan_of(controller, seed)).groups
            metrics = take_update(controller, groups)
            episodes = [episode for group in groups for episode in group.episodes]
            plain.zero_grad()
            for episode in episodes:
                own = [each for each in heard if each[0].dialogue == episode.seed]
                for turn, (request, tokens, sampler) in zip(episode.turns, own, strict=True):
                    said, prompt = episode.tokens[turn.start : turn.end], list(request.prompt)
                    assert said == (tokens if engine == "native" else tokens[: len(said)])
                    assert history == "template" or prompt == episode.tokens[: turn.start]
                    logits = plain(torch.tensor([prompt + said]), logits_to_keep=len(said) + 1).logits[0, :-1] / 0.8
                    to_go = sum(each.reward for each in episode.exchanges if each.end >= turn.end)
                    logprobs = logits.log_softmax(dim=1)[range(len(said)), said]
                    assert logprobs.tolist() == pytest.approx(sampler[: len(said)], abs=2e-3)
                    (-to_go * logprobs.sum() / sum(each.length for each in episodes)).backward()
                    endings.add("stop token" if text.stops(said[-1]) else "limit" if len(said) == 8 else "string")
                assert [at for at, by in enumerate(episode.authors) if by == Author.POLICY] == episode.sampled
            assert_same_gradients(gradients[-1], {name: weight.grad for name, weight in plain.named_parameters()})
            assert metrics["policy/gap"] < (1e-5 if engine == "native" else 1e-3)
            assert any(episode.contexts for episode in episodes) == (history == "template")
    assert endings == {"stop token", "limit", "string"}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[] if name == "qwen2" else slow) for name in FAST])
def test_a_later_turn_reads_only_what_is_new_and_samples_the_same(saved_model, monkeypatch, name):
    read, found = [], {}
    for kind in (PrefixTree, NextTurns):
        monkeypatch.setattr(kind, "attend", _counting(kind.attend, read))
    for kept in (True, False):
        read.clear()
        words = f"model.path={saved_model(name)}", "episode.max_turn_tokens=5", f"fast_path.kept_turns={kept}"
        with controller_of(*CHATTER, *words) as controller:
            controller.runtime.sync_weights(0)
            episodes = [
                each
                for group in controller.method.rollout.roll_out(plan_of(controller)).groups
                for each in group.episodes
            ]
            found[kept] = episodes, sum(read)
            assert not controller.runtime.trainer.engines.by_name["policy"]._prefixes
    for ours, plain in zip(found[True][0], found[False][0], strict=True):
        assert (ours.tokens, ours.logprobs) == (plain.tokens, pytest.approx(plain.logprobs, abs=1e-4))
    once = sum(len(each.tokens) - each.length + len(each.turns) - 1 for each in found[True][0])
    assert found[True][1] <= once and found[True][1] < found[False][1]


def _counting(attend, read):
    def counted(self, layer, query, *others):
        read.extend([query.shape[2]] if layer == 0 else [])
        return attend(self, layer, query, *others)

    return counted


def test_reflect_retry_goes_on_from_the_named_turn_and_trains_without_the_advice():
    def say(context):
        return "Turn 2: say 1" if "At which turn" in context else "1" if "say 1" in context else "0"

    words = ("env=unary_feedback", "env.attempts=3", "env.verifier=exact", "env.retry=No", "rollout=reflect_retry")
    with controller_of(*words, "reward=env") as controller:
        controller.runtime.trainer.engines.by_name["policy"] = Parrot(say)
        plan = StepPlan(1, 1, 2, Decoding(24), 0, lambda count: [task("Q")], controller.runtime.sampler)
        rollouts, text = controller.method.rollout.roll_out(plan), controller.runtime.trainer.text
    (group,) = rollouts.groups
    first, retry = group.episodes
    assert [text.decode(each.tokens) for each in group.episodes] == ["Q0<|end|>\nNo0<|end|>\nNo0", "Q0<|end|>\nNo1"]
    assert (first.sampled, retry.sampled, retry.source) == ([6, 7, 11, 12], [6, 7], Source.ADOPTED)
    assert retry.score.reward == 0.5
    (auxiliary,) = rollouts.auxiliary
    reflection, guided = auxiliary.groups[0].episodes
    assert auxiliary.is_given and text.decode([reflection.tokens[at] for at in reflection.sampled]) == "Turn 2: say 1"
    assert "say 1" in text.decode(guided.tokens) and text.decode([guided.tokens[at] for at in guided.sampled]) == "1"


def test_entropy_branch_forks_after_observations_until_the_group_is_full():
    with controller_of(*CHATTER, "rollout=entropy_branch", "rollout.base_chance=1", "rollout.share=0.3") as controller:
        controller.runtime.sync_weights(0)
        groups = controller.method.rollout.roll_out(plan_of(controller)).groups
    forks = [(group, each) for group in groups for each in group.episodes if each.parent]
    assert [len(group.scored) for group in groups] == [3] * 3 and forks
    for group, fork in forks:
        parent = next(each for each in group.episodes if each.seed == fork.parent)
        cut = fork.sampled[fork.inherited]
        assert fork.tokens[:cut] == parent.tokens[:cut] and cut in [each.resume for each in parent.exchanges]


SHORT = [word for word in QUICK if word != "data=toy"] + ["episode.patience=null", "steps=3", "batch.prompts=3"]
RUNS = {
    "tic_tac_toe": ["env=tic_tac_toe"],
    "step_value_ppo": [*CHATTER, "data=toy", "sampling.max_tokens=12", "algo=step_value_ppo", "shaper=gated_reward"],
    "partial_rollout": [*CHATTER, "data=toy", "sampling.max_tokens=12", "algo=trloo", "rollout=partial_rollout"],
}
MORE_RUNS = {name: [f"env={name}"] for name in ("kuhn_poker", "meta_bandit", "unary_feedback")}
MORE_RUNS["calculator"] = ["env=calculator", "reward=random", "sampling.max_tokens=12", "eval.problems=2"]
MORE_RUNS |= {
    word: [*CHATTER, "data=toy", "sampling.max_tokens=12", word]
    for word in ("algo=mt_grpo", "algo=reflect_retry", "algo=ppo", "algo=xpo", "algo=nash_md", "algo=remax")
}


@pytest.mark.parametrize("name", [*RUNS, *(pytest.param(name, marks=slow) for name in MORE_RUNS)])
def test_it_trains_and_resumes_bit_for_bit(project, name):
    assert command(*SHORT, *(RUNS | MORE_RUNS)[name], "run_dir=run") == 0
    run = RunFolder(project / "run")
    lines = run.metrics()[1:]
    assert lines[-1]["optim/grad_norm"] > 0 and all(line["policy/gap"] < 1e-3 for line in lines)
    assert not any(line["score/errors"] for line in lines)
    assert_resumes(run)


@slow
@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: choice[1])
def test_every_curriculum_guidance_strategy_filter_and_shaper_trains_in_an_environment(project, choice):
    run = train(project / "run", *words_for([choice], project), *CHATTER, "sampling.max_tokens=12", "steps=3")
    lines = run.metrics()[1:]
    assert any(line.get("optim/grad_norm") for line in lines) and not any(line["score/errors"] for line in lines)
    assert all(line.get("policy/gap", 0) < 1e-3 for line in lines)


@pytest.mark.integration
def test_two_ranks_play_the_games_that_one_does(project):
    cases = [
        [*SHORT, "env=kuhn_poker"],
        [*SHORT, *CHATTER, "data=toy", "sampling.max_tokens=12", "rollout=segment_rollout"],
    ]
    shared = [RunFolder(project / f"two_{number}") for number in range(len(cases))]
    for folder, words in zip(shared, cases, strict=True):
        prepare(folder, compose([*words, "hardware.devices=2"]))
    ranks = [forks.Process(target=_work_through, args=(shared, rank), daemon=True) for rank in range(2)]
    for process in ranks:
        process.start()
    assert [command(*words, f"run_dir=one_{number}") for number, words in enumerate(cases)] == [0, 0]
    for process in ranks:
        process.join(300)
    assert [process.exitcode for process in ranks] == [0, 0]
    for number, two in enumerate(shared):
        assert list(read_lines(two.rollouts_file)) == list(read_lines(project / f"one_{number}" / "rollouts.jsonl"))


def _work_through(folders, rank):
    for folder in folders:
        assert work(folder, RankLayout(rank, 2, rank, 2, (folder.path / ".rendezvous").as_uri())) == 0


class Unwilling(Env):
    def reset(self, task, seed):
        raise OSError("out of order")

    def step(self, action): ...


def test_an_environment_that_never_starts_is_named_under_a_lagging_strategy(project, capsys):
    words = ("env=custom", f"env._target_={__name__}.Unwilling", "data=toy", "rollout=async", "eval.every=0")
    assert command(*SHORT, *words, "run_dir=run") == 1
    assert "most episodes could not be scored (Unwilling crashed: OSError: out of order" in capsys.readouterr().err
