"""What the server engine does beyond the contract."""

import http.client
import ipaddress
import json
import os
import re
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import torch

from components.engines.base import Decoding, Request
from components.engines.vllm.arguments import environment
from components.engines.vllm.authentication import SECRET_VARIABLE
from components.engines.vllm.dispatcher import GENERATE, Dispatcher
from components.engines.vllm.server import Server, ServerProcess, free_ports
from components.engines.vllm.spec import VllmServer
from components.errors import ConfigError, RunError
from tests.engines import (
    SITE,
    STOPS,
    alive,
    family,
    gaps,
    in_order,
    load_policy,
    long_requests,
    poll_for,
    requests,
    supervisors,
)
from tests.runs import wait_for
from tests.small_models import nudge

pytestmark = pytest.mark.vllm
CPU = torch.device("cpu")
SECRET = "chosen-by-the-user"


@pytest.fixture
def asked_of(monkeypatch):
    """The prompt and the server of every request that is sent."""
    sent, ask = [], Dispatcher._ask
    monkeypatch.setattr(
        Dispatcher,
        "_ask",
        lambda self, row, url, name: sent.append((row.request.prompt, url)) or ask(self, row, url, name),
    )
    return sent


class TestTwoServers:
    @pytest.fixture(scope="class")
    @classmethod
    def policy(cls, tied_model):
        return nudge(load_policy(tied_model, rank=4))

    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, policy):
        with closing(VllmServer(servers=2).start(policy, CPU, STOPS, SITE)) as engine:
            engine.sync(policy, version=0)
            yield engine
            started = [process for supervisor in supervisors() for process in family(supervisor)]
        wait_for(lambda: not alive(started), seconds=10)

    def test_they_listen_on_loopback_alone(self, engine):
        sockets = [
            each for supervisor in supervisors() for process in family(supervisor) for each in process.net_connections()
        ]
        listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
        assert len(listening) >= 2
        assert all(ipaddress.ip_address(address).is_loopback for address in listening)

    def test_no_route_answers_without_the_secret(self, policy, engine):
        url = engine.urls[0]
        routes = set(json.loads(Server(url, 60, engine._secret).call("/openapi.json", timeout=60))["paths"])
        assert {"/collective_rpc", "/update_weights", "/pause", "/health", GENERATE} <= routes
        wrong = [{}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {engine._secret[:-1]}"}]
        for route in routes | {"/metrics", "/docs", "/openapi.json", "/nothing"}:
            for method in ("GET", "POST", "DELETE", "OPTIONS"):
                for headers in wrong:
                    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
                        connection.request(method, re.sub(r"\{.*?\}", "x", route), headers=headers)
                        assert connection.getresponse().status == 401, (method, route)
        assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4

    def test_the_secret_is_in_no_command_line_or_file_and_not_in_the_trainers_environment(self, engine):
        assert len(engine._secret) > 40
        processes = [process for supervisor in supervisors() for process in family(supervisor)]
        assert not any(engine._secret in " ".join(process.cmdline()) for process in processes)
        files = [file for file in Path(engine._pool._folder).rglob("*") if file.is_file()]
        assert any(file.suffix == ".log" for file in files)
        assert not any(engine._secret.encode() in file.read_bytes() for file in files)
        assert engine._secret not in os.environ.values()

    def test_the_work_is_shared_and_a_group_stays_on_one(self, engine, asked_of):
        engine.generate(long_requests(max_tokens=4))
        assert len(set(asked_of)) == 4
        assert [sum(url == each for _, each in asked_of) for url in engine.urls] == [12, 12]

    def test_they_generate_while_nobody_polls(self, engine):
        tickets = engine.submit(requests())
        wait_for(lambda: all(row.finished for row in engine._rows.values()))
        assert [done.ticket for done in engine.poll()] == tickets

    def test_a_killed_one_costs_no_response_and_comes_back_with_the_current_weights(self, policy, engine, asked_of):
        asked = long_requests()
        expected = [done.tokens for done in engine.generate(asked)]
        victim = family(supervisors()[0])
        asked_of.clear()
        engine.submit(asked)
        early = poll_for(engine, 1)
        victim[1].kill()
        assert [done.tokens for done in in_order(early + poll_for(engine, len(asked) - len(early)))] == expected
        assert len(asked_of) > len(asked)

        engine.sync(nudge(policy, 1), version=1)  # While it is away.
        wait_for(lambda: len({Server(url, 1, engine._secret).label() for url in engine.urls}) == 1 or time.sleep(0.5))
        assert not alive(victim)
        engine.sync(policy, version=1)
        asked_of.clear()
        assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4
        assert {url for _, url in asked_of} == set(engine.urls)

    def test_a_weight_that_a_server_leaves_unloaded_is_reported(self, policy, engine, caplog):
        engine.sync(policy, version=2)
        assert "vLLM says" not in caplog.text
        engine._pool.serve([("model.norm.weight", torch.ones(policy.model.config.hidden_size))], None)
        assert "vLLM says" in caplog.text


class TestYourOwnServer:
    @pytest.fixture(scope="class")
    @classmethod
    def url(cls, tied_model, tmp_path_factory):
        """Started as the manual says, from a real model."""
        arguments = {
            **{"model": tied_model, "host": "127.0.0.1", "port": free_ports(1)[0], "enable_scale_out": True},
            **{"logprobs_mode": "processed_logprobs", "generation_config": "vllm", "dtype": "float32"},
            **{"max_model_len": 512, "enforce_eager": True, "kv_cache_memory_bytes": 1 << 26},
        }
        variables = environment(CPU, networked=False) | {"VLLM_SERVER_DEV_MODE": "1"}
        process = ServerProcess(arguments, variables, SECRET, tmp_path_factory.mktemp("server"), gpus=[])
        yield process.url
        process.stop()

    @pytest.fixture(autouse=True)
    def secret(self, monkeypatch):
        monkeypatch.setenv(SECRET_VARIABLE, SECRET)

    @pytest.fixture
    def policy(self, tied_model):
        return nudge(load_policy(tied_model))

    @pytest.fixture
    def engine(self, url, policy):
        with closing(VllmServer(urls=[url]).start(policy, CPU, STOPS, SITE)) as engine:
            engine.sync(policy, version=0)
            yield engine

    def test_it_gets_the_weights_and_is_left_running(self, url, policy, tmp_path):
        with closing(VllmServer(urls=[url], weights_dir=str(tmp_path)).start(policy, CPU, STOPS, SITE)) as engine:
            for version in range(3):
                engine.sync(nudge(policy, version), version)
            assert gaps(policy, requests(), engine.generate(requests())).max() < 1e-4
            assert len(list(tmp_path.rglob("*.safetensors"))) == 1
        assert Server(url, 10, SECRET).label()
        assert not list(tmp_path.iterdir())

    def test_a_wrong_secret_is_named_at_once(self, url, policy, engine, monkeypatch):
        monkeypatch.setenv(SECRET_VARIABLE, "another")
        with pytest.raises(RunError, match=f"401: It needs the secret in {SECRET_VARIABLE}.$"):
            VllmServer(urls=[url]).start(policy, CPU, STOPS, SITE)

    def test_tokens_from_other_weights_are_never_taken(self, url, policy, engine, tied_model):
        server = Server(url, 60, SECRET)
        with engine._pool._lock:  # Or it would be mended before it is asked.
            server.post("/collective_rpc", {"method": "reload_weights", "kwargs": {"weights_path": str(tied_model)}})
            server.post("/update_weight_version", {"new_version": "another"})
            engine.submit(requests())
            wait_for(lambda: not engine._dispatcher._ready)
        assert gaps(policy, requests(), in_order(poll_for(engine, len(requests())))).max() < 1e-4

    def test_a_request_that_it_refuses_ends_the_run_with_its_reason(self, engine):
        with pytest.raises(RunError, match="512"):
            engine.generate([Request((1,) * 600, 0, Decoding(4))])

    def test_an_adapter_that_it_cannot_take_is_explained(self, url, tied_model):
        policy = load_policy(tied_model, rank=4)
        engine = VllmServer(urls=[url]).start(policy, CPU, STOPS, SITE)
        with closing(engine), pytest.raises(RunError, match=r"engine\.merge_lora=true"):
            engine.sync(policy, version=0)


def test_a_server_that_is_not_there_is_named(tied_model):
    (port,) = free_ports(1)
    with pytest.raises(RunError, match=f"{port} did not answer"):
        VllmServer(urls=[f"http://127.0.0.1:{port}"], timeout=0.5).start(load_policy(tied_model), CPU, STOPS, SITE)


def test_a_server_that_cannot_start_says_why_and_leaves_nothing(tied_model):
    with pytest.raises(RunError, match="unrecognized arguments: --no-such-thing"):
        VllmServer(options={"such_thing": False}).start(load_policy(tied_model), CPU, STOPS, SITE)
    assert not supervisors()


def test_nccl_is_refused_without_a_gpu(tied_model):
    with pytest.raises(ConfigError, match="needs a GPU"):
        VllmServer(transfer="nccl").start(load_policy(tied_model), CPU, STOPS, SITE)
