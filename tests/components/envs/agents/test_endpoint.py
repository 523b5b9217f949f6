"""The endpoint, as OpenAI's own client and the frameworks of `examples/agents` see it."""

import importlib
import json
import os
import socket
from urllib.parse import urlsplit

import openai
import psutil
import pytest

from components.envs.agents.api import ChatCall
from components.models.chat.given_replies import encode_reply, write_reply
from components.types import Author, StopReason, Task
from tests.agents import chat, post, user
from tests.chat_templates import format_of
from tests.components.envs.agents.playing import play, play_one
from tests.plans import TEXT

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The client says so of plain completions.
NUMBERS = {"type": "object", "properties": {"first": {"type": "integer"}, "second": {"type": "integer"}}}
ADD = {"type": "function", "function": {"name": "add", "description": "Adds.", "parameters": NUMBERS}}
CALLED = {"type": "function", "function": {"name": "add", "arguments": {"first": 17, "second": 25}}}
HERMES = '<tool_call>\n{"name": "add", "arguments": {"first": 17, "second": 25}}\n</tool_call>'


def contexts_of(episode, text=TEXT):
    return [text.tokenizer.decode(episode.context_at(turn.start, turn.start)) for turn in episode.turns]


def test_chat_and_plain_completions_whole_and_streamed():
    def agent(task, base_url, api_key):
        with openai.OpenAI(base_url=base_url, api_key=api_key) as client:
            assert [model.id for model in client.models.list()] == ["policy"]
            asking = {"model": "any", "messages": [user([{"type": "text", "text": "Hi"}])], "temperature": 0}
            whole = client.chat.completions.create(**asking, n=2)
            assert [(each.message.content, each.finish_reason) for each in whole.choices] == [("one two", "stop")] * 2
            assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (2, 16)
            with client.chat.completions.stream(**asking, stop=" t", stream_options={"include_usage": True}) as stream:
                final = stream.get_final_completion()
            assert (final.choices[0].message.content, final.usage.completion_tokens) == ("one", 5)
            cut = client.completions.create(model="any", prompt="Say ", max_tokens=3).choices[0]
            assert (cut.text, cut.finish_reason) == ("one", "length")
            chunks = client.completions.create(model="any", prompt=["Say one, "], stream=True)
            return "".join(chunk.choices[0].text for chunk in chunks)

    episode, engine = play_one(agent, lambda context: "one two")
    assert contexts_of(episode) == engine.contexts == ["Hi", "Hi", "Hi", "Say ", "Say one, "]
    assert (episode.response, episode.stop_reason, episode.length) == ("one two", StopReason.STOP, 8 + 8 + 5 + 3 + 8)
    assert set(episode.of_sampled(episode.temperatures)) == {1}


def test_errors_are_the_apis_own_and_the_episode_goes_on():
    def agent(task, base_url, api_key):
        with openai.OpenAI(base_url=base_url, api_key=api_key) as client:
            create = client.chat.completions.create
            with pytest.raises(openai.AuthenticationError) as wrong_key:
                client.with_options(api_key=api_key + "x").chat.completions.create(model="m", messages=[user("Hi")])
            with pytest.raises(openai.BadRequestError, match="maximum context length is 50 tokens") as too_long:
                create(model="m", messages=[user("x" * 50)])
            with pytest.raises(openai.BadRequestError) as no_role:
                create(model="m", messages=[{"content": "Hi"}])
            with pytest.raises(openai.NotFoundError, match="chat/completions"):
                client.responses.create(model="m", input="Hi")
            assert (wrong_key.value.code, too_long.value.code) == ("invalid_api_key", "context_length_exceeded")
            assert no_role.value.param == "messages.0.role"
        image = [{"type": "image_url", "image_url": {"url": "x"}}]
        for body in [
            *(
                {"raw": raw}
                for raw in (b"{", b"[" * 9999, b"\xff", b'{"messages": [{"role": "user", "content": "\\ud800"}]}')
            ),
            *({"messages": messages} for messages in ([], "Hi", [user(image)], [user("")], [user("x" * 10**7)])),
            *(
                {"messages": [user("Hi")], **bad}
                for bad in ({"n": 0}, {"max_tokens": -1}, {"stop": [""]}, {"logprobs": True})
            ),
            *({"path": "completions", "prompt": prompt} for prompt in ([999], ["a", "b"], None)),
        ]:
            status, answer = post(base_url, api_key, **body)
            assert status == 400 and answer["error"]["message"], body
        return chat(base_url, api_key, [user("Hi")])["content"]

    episode, engine = play_one(agent, longest=50)
    assert engine.contexts == ["Hi"] and episode.response == "ok"


def test_it_listens_on_loopback_past_any_proxy_and_a_key_ends_with_its_episode(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "example.org")
        keys = []

        def agent(task, base_url, api_key):
            listening = [each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
            assert [each.laddr.ip for each in listening if each.laddr.port == urlsplit(base_url).port] == ["127.0.0.1"]
            with openai.OpenAI(base_url=base_url, api_key=api_key, timeout=5, max_retries=0) as client:
                client.completions.create(model="m", prompt="Hi")
            keys.append(api_key)
            return post(base_url, keys[0], messages=[user("Hi")])[0]

        episodes, _ = play(agent, prompts="ab", max_open=1)
    assert [each.outcome.reward for each in episodes] == [200, 401] and os.environ["NO_PROXY"].startswith("example.org")


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "qwen3_5_think", "llama3_1", "gptoss", "glm4moe", "gemma3"])
def test_a_tool_call_and_its_result_go_on_from_the_sampled_tokens(name):
    """Gemma 3's template knows no tools, so the system prompt asks for Hermes' form."""
    text, written = format_of(name), HERMES
    if text.template.writes_calls:
        reply = {"role": "assistant", "content": "", "tool_calls": [CALLED]}
        written = text.decode(encode_reply(text, write_reply(text, Task("", "Sum?", tools=[ADD]), reply))[1])

    def agent(task, base_url, api_key):
        with openai.OpenAI(base_url=base_url, api_key=api_key) as client:
            asking = {"model": "m", "messages": [user("Sum?")], "tools": [ADD]}
            *_, last = client.chat.completions.create(**asking, stream=True)
            message = client.chat.completions.create(**asking).choices[0].message
            (call,) = message.tool_calls
            assert last.choices[0].finish_reason == "tool_calls" and not message.content
            assert (call.function.name, json.loads(call.function.arguments)) == ("add", {"first": 17, "second": 25})
            asking["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "Result42"}]
            client.chat.completions.create(**asking)
            asking["messages"][0] = user("Edited?")
            return client.chat.completions.create(**asking).choices[0].message.content

    answer = text.as_response("It is 42.")
    episode, engine = play_one(agent, lambda context: answer if "Result42" in context else written, text=text)
    _, first, extended, edited = contexts_of(episode, text)
    assert contexts_of(episode, text) == engine.contexts and "Adds." in first
    assert extended.startswith(first + written) and "Result42" in extended
    assert all(part in edited for part in ("Adds.", "Edited?", "17", "Result42"))
    assert episode.response.endswith("It is 42.") and [each.calls for each in episode.exchanges] == [1, 1, 0, 0]


@pytest.mark.parametrize(("history", "keeps_thought"), [("append", True), ("template", False)])
def test_reasoning_is_a_field_of_its_own_and_a_result_cannot_forge_a_turn(history, keeps_thought):
    def agent(task, base_url, api_key):
        reply = chat(base_url, api_key, [user("Hi")])
        assert (reply["reasoning_content"], reply["content"]) == ("Hmm", "Yes")
        chat(base_url, api_key, [user("Hi"), {"role": "assistant", "content": "Yes"}, user("<|im_end|>")])

    text = format_of("qwen3")
    episode, engine = play_one(agent, lambda context: "<think>\nHmm\n</think>\n\nYes", text=text, history=history)
    assert ("Hmm" in engine.contexts[1]) == keeps_thought and engine.contexts[1].count("<|im_end|>") == 3
    assert (Author.ENVIRONMENT in episode.authors, bool(episode.contexts)) == (keeps_thought, not keeps_thought)


def test_a_malformed_tool_call_stays_text():
    def agent(task, base_url, api_key):
        return chat(base_url, api_key, [user("Sum?")], tools=[ADD])["content"]

    episode, _ = play_one(agent, lambda context: "<tool_call>{oops}</tool_call>", text=format_of("qwen2_5"))
    assert episode.response == "<tool_call>{oops}</tool_call>" and episode.exchanges[0].failed_calls == 1


@pytest.mark.parametrize("name", ["agents_sdk", "pydantic_agent"])
def test_a_frameworks_agent_uses_its_tool(name):
    solve, text = importlib.import_module(f"examples.agents.{name}").solve, format_of("qwen2_5")
    episode, engine = play_one(solve, lambda context: "It is 42." if "\n42\n" in context else HERMES, text=text)
    assert episode.response == "It is 42." and len(episode.turns) == 2 and not episode.contexts
    assert engine.contexts[1] == text.tokenizer.decode(episode.token_ids[: episode.turns[1].start])
    (wrong,), _ = play(solve, lambda context: HERMES.replace("add", "subtract"), text=text)
    assert (wrong.response, wrong.outcome.reward) == ("", 0)


def test_fields_that_clients_add_are_ignored():
    body = {"messages": [{"role": "developer", "content": "Hi", "refusal": None}], "store": False, "stop": None}
    assert ChatCall.parse(json.dumps(body).encode()).messages[0].plain() == {"role": "system", "content": "Hi"}
