"""Whole runs with agents: what is trained, resuming, and the other ways to run."""

import itertools
import time

import pytest

import baton
from components.envs.agents.session import Session
from components.types.needs import OLD_LOGPROBS
from orchestrator.config.job import check
from orchestrator.controller.saving import Saver
from orchestrator.runs.files import read_lines
from orchestrator.runs.folder import RunFolder
from tests import agents
from tests.gradients import config_of, controller_for
from tests.runs import QUICK, RANDOM, assert_resumes, command, train

AGENT = ("env=agent", "env.agent=tests.agents.random_agent", "sampling.max_tokens=64", "episode.max_turns=12")
ENGINES = [
    "native",
    pytest.param("vllm", marks=pytest.mark.vllm),
    pytest.param("vllm_server", marks=[pytest.mark.vllm, pytest.mark.slow]),
]


@pytest.mark.parametrize("engine", ENGINES)
def test_random_agents_are_trained_on_what_was_sampled_under_its_true_context(engine, monkeypatch):
    asked, sampled, requests, add = {}, set(), Session.requests, Session.add

    def noting_requests(session):
        for reply, request in requests(session):
            asked[reply] = request.prompt
            yield reply, request

    def noting_tokens(session, reply, completion):
        sampled.add((session.seed, reply.number, asked[reply], tuple(completion.tokens)))
        add(session, reply, completion)

    monkeypatch.setattr(Session, "requests", noting_requests)
    monkeypatch.setattr(Session, "add", noting_tokens)
    words = (*AGENT, f"engine={engine}", "sampling.temperature=0.8", "batch.prompts=8", "data.max_problems=20")
    with controller_for(check(config_of(*words))) as controller:
        controller.runtime.sync_weights(0)
        plan = controller.plan(1)
        episodes = [each for group in plan.sampler.sample(plan.requests(8)) for each in group.episodes]
        plan.sampler.measure(episodes, [OLD_LOGPROBS])
    trained = set()
    for episode in episodes:
        spans = [(part.tokens.tolist(), *span) for part in episode.sequences() for span in part.spans]
        for number, (tokens, start, end) in enumerate(spans):
            trained.add((episode.seed, number, tuple(tokens[:start]), tuple(tokens[start:end])))
        assert episode.measured[OLD_LOGPROBS] == pytest.approx(episode.of_sampled(episode.logprobs), abs=1e-4)
    assert trained == sampled and all(each.score.reward is not None for each in episodes)
    assert {bool(each.contexts) for each in episodes} == {False, True} and max(len(each.turns) for each in episodes) > 5


def test_an_agent_with_parallel_calls_resumes_bit_for_bit(tmp_path):
    run = train(tmp_path / "run", *AGENT, "batch.prompts=2", "eval.problems=4")
    assert all(line["policy/gap"] < 1e-4 and line["env/turns"] > 2 for line in run.metrics()[1:])
    assert_resumes(run)


def test_no_agent_runs_beside_a_save_whose_locks_would_make_it_look_idle(project, monkeypatch):
    events, write = [], Saver._write

    def slow_write(*arguments):
        time.sleep(0.5)
        write(*arguments)
        events.append("saved")

    def agent(task, base_url, api_key):
        events.append("agent")
        return agents.twice(task, base_url, api_key)

    monkeypatch.setattr(Saver, "_write", slow_write)
    baton.train(*QUICK, *RANDOM, "steps=2", "checkpoint.every=1", "eval.every=0", "sampling.max_tokens=8", env=agent)
    assert [event for event, _ in itertools.groupby(events)][-4:] == ["agent", "saved", "agent", "saved"]


def test_agents_go_on_across_updates_and_start_again_after_a_resume(tmp_path):
    run = train(tmp_path / "run", *AGENT, "rollout=async", "batch.prompts=2", "eval.every=0")
    assert command("resume", run.path, "steps=6") == 0
    lines = run.metrics()[1:]
    assert len(lines) == 6 and max(line["staleness/max"] for line in lines) > 0
    assert all(line["score/unscored"] == 0 and line["policy/gap"] < 1e-4 for line in lines)


def test_eval_takes_an_agent_and_the_library_a_live_one(project):
    assert command("eval", *QUICK, *AGENT, "run_dir=eval") == 0
    (problem, *_) = read_lines(RunFolder(project / "eval").eval_file("test", 0))
    assert len(problem["samples"][0]["turns"]) > 1
    run = baton.train(*QUICK, *RANDOM, "steps=1", "eval.every=0", "sampling.max_tokens=8", env=agents.twice)
    assert run.metrics[1]["env/turns"] == 2 and {len(line["turns"]) for line in run.rollouts()} == {2}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain_client", "agents_sdk", "pydantic_agent"])
def test_each_example_trains_on_two_ranks(tmp_path, name):
    words = ("env=agent", f"env.agent=examples.agents.{name}.solve", "sampling.max_tokens=96", "hardware=ddp")
    run = train(tmp_path / "run", *words, "steps=2", "eval.every=0", "episode.max_turn_tokens=8")
    assert all(line["optim/grad_norm"] > 0 and line["score/unscored"] == 0 for line in run.metrics()[1:])
    assert all(line["policy/gap"] < 1e-4 for line in run.metrics()[1:])
