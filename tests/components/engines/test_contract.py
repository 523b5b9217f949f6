"""What every engine has to do. Each is started once with all weights trained and once with LoRA."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.engines.vllm.spec import Vllm, VllmServer
from components.types import StopReason
from tests.engines import SITE, STOPS, gaps, in_order, load_policy, long_requests, poll_for, requests
from tests.small_models import nudge

ENGINES = [
    pytest.param(
        (spec, rank),
        id=f"{name}-{'lora' if rank else 'full'}",
        marks=[*marks, *([pytest.mark.slow] if name == "server" and rank else [])],
    )
    for name, spec, marks in (
        ("native", Native(), ()),
        ("vllm", Vllm(), [pytest.mark.vllm]),
        ("server", VllmServer(), [pytest.mark.vllm]),
    )
    for rank in (0, 4)
]


@pytest.fixture(scope="module", params=ENGINES)
def started(request, tied_model):
    spec, rank = request.param
    policy = nudge(load_policy(tied_model, rank))
    with closing(spec.start(policy, torch.device("cpu"), STOPS, SITE)) as engine:
        yield policy, engine


@pytest.fixture
def policy(started):
    return copy.deepcopy(started[0])


@pytest.fixture
def engine(started, policy):
    started[1].sync(policy, version=0)
    return started[1]


@pytest.mark.parametrize("temperature", [0.5, 1.0, 1.6])
def test_its_logprobs_are_the_trainers_at_any_temperature(policy, engine, temperature):
    asked = requests(temperature)
    assert gaps(policy, asked, engine.generate(asked)).max() < 1e-4


def test_it_takes_more_prompt_tokens_than_one_pass_reads(policy, engine):
    asked = [Request(tuple(random.Random(seed).choices(range(200), k=301)), seed, Decoding(2)) for seed in range(32)]
    assert gaps(policy, asked, engine.generate(asked)).max() < 1e-4


def test_it_draws_from_the_distribution_that_it_reports(engine):
    completions = engine.generate([Request((1, 2), seed, Decoding(1, 0.5, top_k=3)) for seed in range(300)])
    reported = {done.tokens[0]: torch.tensor(done.logprobs[0]).exp().item() for done in completions}
    assert len(reported) == 3
    assert sum(reported.values()) == pytest.approx(1, abs=1e-4)
    for token, probability in reported.items():  # 0.1 is at least 3.4 standard errors.
        assert sum(done.tokens == [token] for done in completions) / 300 == pytest.approx(probability, abs=0.1)


def test_greedy_is_the_narrowest_top_k_and_top_p_and_is_certain(engine):
    decodings = (Decoding(8, 0), Decoding(8, top_k=1), Decoding(8, top_p=1e-6))
    completions = engine.generate([Request((1, 2), seed, decoding) for seed, decoding in enumerate(decodings)])
    for done in completions:
        assert (done.tokens, done.logprobs) == (completions[0].tokens, [0] * 8)


def test_it_serves_new_weights_after_a_sync_and_only_then(policy, engine):
    # Long enough for a prefix cache to hold.
    asked = [*requests(), Request(tuple(random.Random(0).choices(range(200), k=300)), 0, Decoding(8))]
    for version in (1, 2):
        assert gaps(nudge(policy, version), asked, engine.generate(asked)).mean() > 0.02
        engine.sleep()
        engine.sync(policy, version)
        completions = engine.generate(asked)
        assert gaps(policy, asked, completions).max() < 1e-4
        assert {each for done in completions for each in done.versions} == {version}


def test_whole_weights_and_adapters_can_follow_each_other(policy, engine):
    engine.load_weights(nudge(policy, 1).serving_weights(), version=1)
    assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4
    engine.sync(nudge(policy, 2), version=2)
    assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4


@pytest.mark.parametrize("sleeps", [False, True])
def test_responses_go_on_under_new_weights_and_each_token_has_its_version(policy, engine, sleeps):
    asked, newer = long_requests(), nudge(copy.deepcopy(policy), 1)
    engine.submit(asked)
    early = poll_for(engine, 4)
    if sleeps:
        engine.sleep()
    engine.sync(newer, version=1)
    completions = in_order(early + poll_for(engine, len(asked) - len(early)))
    assert any(set(done.versions) == {0, 1} for done in completions)
    for done in completions:
        assert done.versions == sorted(done.versions)
        assert done.tokens[-1] in STOPS or len(done.tokens) == 300
    versions = torch.tensor([version for done in completions for version in done.versions])
    for version, weights in enumerate((policy, newer)):
        assert gaps(weights, asked, completions)[versions == version].max() < 1e-4


def test_a_sync_that_leaves_out_the_head_is_refused(policy, engine):
    with pytest.raises(ValueError, match="lm_head"):
        engine.load_weights([pair for pair in policy.serving_weights() if "layers" in pair[0]], version=1)


def test_a_seed_decides_its_response_whatever_else_is_in_the_batch(engine):
    def responses(asked):
        return [done.tokens for done in engine.generate(asked)]

    together = responses(requests())
    assert together == responses(requests()[::-1])[::-1]
    assert together[3:5] == responses(requests()[3:5])
    assert len(set(map(tuple, together))) == len(together)


def test_the_stop_token_is_kept_and_the_reason_recorded(engine):
    completions = engine.generate(long_requests(48, max_tokens=80))
    assert {done.stop_reason for done in completions} == {StopReason.STOP, StopReason.LENGTH}
    assert {done.tokens[-1] for done in completions} >= STOPS
    assert any(256 in done.tokens[:-1] for done in completions)
    for done in completions:
        assert STOPS.isdisjoint(done.tokens[:-1])
        assert (done.stop_reason == StopReason.STOP) == (done.tokens[-1] in STOPS)
        assert done.stop_reason == StopReason.STOP or len(done.tokens) == 80


def test_a_stop_token_in_the_last_place_is_no_truncation(engine):
    asked = long_requests(max_tokens=40)
    request, done = next(
        pair for pair in zip(asked, engine.generate(asked), strict=True) if pair[1].tokens[-1] in STOPS
    )
    (again,) = engine.generate([Request(request.prompt, request.seed, Decoding(len(done.tokens)))])
    assert (again.tokens, again.stop_reason) == (done.tokens, StopReason.STOP)


def test_an_abort_returns_what_there_is_and_the_others_go_on(engine):
    asked = long_requests()
    expected = engine.generate(asked)
    tickets = engine.submit(asked)
    early = poll_for(engine, 4)
    aborted = engine.abort(tickets[::2])
    assert any(done.tokens and done.stop_reason == StopReason.ABORTED for done in aborted)
    completions = in_order(early + aborted + poll_for(engine, len(asked) - len(early) - len(aborted)))
    assert [done.ticket for done in completions] == tickets
    for done, whole in zip(completions, expected, strict=True):
        if done.stop_reason == StopReason.ABORTED:
            assert done.ticket in tickets[::2]
            assert done.tokens == whole.tokens[: len(done.logprobs)] != whole.tokens
        else:
            assert (done.tokens, done.stop_reason) == (whole.tokens, whole.stop_reason)


def test_a_request_can_be_aborted_as_soon_as_it_is_made(engine):
    tickets = engine.submit(long_requests())
    assert [done.ticket for done in in_order(engine.abort(tickets))] == tickets
    assert engine.poll() == engine.abort(tickets) == []


def test_another_thread_than_the_one_that_started_it_gets_the_same_responses(engine):
    with ThreadPoolExecutor(1) as other:
        elsewhere = other.submit(engine.generate, requests()).result()
    assert [done.tokens for done in elsewhere] == [done.tokens for done in engine.generate(requests())]
