import os
import socket
import subprocess
import sys

import pytest
import requests
import torch

from components.engines.vllm.arguments import environment
from components.judges.base import Judge
from components.models.tiny import tiny_model, tiny_tokenizer
from components.rewards.judged import JudgeReward
from components.types import Episode
from tests.plans import task
from tests.runs import wait_for


@pytest.mark.vllm
def test_the_judge_works_against_a_real_server(tmp_path, monkeypatch):
    """A random model can give a verdict only because the server holds it to the schema."""
    pytest.importorskip("vllm")
    tiny_model(0).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("JUDGE_KEY", "a-key-for-this-test")
    monkeypatch.setenv("WRONG_KEY", "another-key")
    words = (
        f"--model {tmp_path} --served-model-name judge --host 127.0.0.1 --port {port} --enforce-eager --dtype float32"
    )
    words += " --max-model-len 1024 --kv-cache-memory-bytes 100000000 --api-key a-key-for-this-test"
    words += ' --structured-outputs-config {"backend":"xgrammar","disable_any_whitespace":true}'
    variables = os.environ | environment(torch.device("cpu"), networked=False)
    del variables["VLLM_ENABLE_V1_MULTIPROCESSING"]
    program = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry", *words.split()]

    def is_up():
        assert server.poll() is None
        try:
            return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
        except requests.ConnectionError:
            return False

    def scores(**settings):
        judge = Judge("judge", f"http://127.0.0.1:{port}/v1", max_tokens=64, retries=0, **settings)
        return JudgeReward(judge).score([Episode(task(), response=text) for text in ("1", "2", "3")])

    with subprocess.Popen(program, env=variables) as server:
        try:
            wait_for(is_up, 400)
            found = scores(api_key_env="JUDGE_KEY")
            assert all(each.reward in (0, 0.25, 0.5, 0.75, 1) and each.judge_tokens > 300 for each in found), found
            assert all("no verdict" in each.detail for each in scores(api_key_env="JUDGE_KEY", constrained=False))
            assert all("answered 401" in each.detail for each in scores(api_key_env="WRONG_KEY"))
        finally:
            server.terminate()
