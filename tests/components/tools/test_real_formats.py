"""Tool calls under the real chat templates that trl ships."""

import pytest

from components.models.chat.chat_template import calling
from components.models.chat.dialogue import DialogueFormat
from components.models.chat.given_replies import encode_reply, write_reply
from components.models.chat.prompts import PromptFormat
from components.models.spec import TINY, ModelSpec
from components.rewards.answers.tool_calls import ToolCall
from components.tools.formats import Unreadable, qwen_xml
from components.tools.signatures import TypedFunction
from components.tools.templates import as_message, native_format, offers_tools
from components.types import Author, Exchange, Task
from components.utils.thinking import recognising, without_thinking
from tests.chat_templates import NAMES, format_of, tokenizer_of
from tests.components.tools.playing import play, started

QUICK = ("qwen3", "qwen3_coder", "qwen3_5_think", "llama3_1", "glm4moe", "glm4_7", "gptoss", "gemma4_v5")
QUICK += ("mistral_medium_3_5", "deepseekv4_1_flash", "lfm2_2_5_v4")


def tide(port: str, days: int, exact: bool, limit: int | None, places: list[str]) -> str:
    """Looks it up."""
    return f"{port!r} {days!r} {exact!r} {limit!r} {places!r}"


SIGNATURES = {"tide": TypedFunction(tide).signature("tide")}
ARGUMENTS = {"port": "75001", "days": 3, "exact": True, "limit": None, "places": ["a b", "c"]}
TASK = Task("t", "Question?", tools=[SIGNATURES["tide"].schema])


def sampled(text, reply):
    """What a model would write for that reply, with its stop token."""
    return text.tokenizer.decode(encode_reply(text, write_reply(text, TASK, reply, as_sampled=True))[1])


def read(text, reply):
    with recognising(text.thinking):
        said = without_thinking(text.thinking_opening + text.decode(text.tokens(reply)))
    return native_format(text).read(said, SIGNATURES)


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in NAMES if "training" not in name],
)
def test_a_call_that_the_template_writes_is_read_back_with_its_types(name):
    text = format_of(name)
    if not (text.template.writes_calls and offers_tools(text)):
        assert name not in QUICK
        return
    reply = sampled(text, calling(("tide", ARGUMENTS)))
    assert read(text, reply) == [ToolCall("tide", ARGUMENTS)]
    assert all(isinstance(each, Unreadable) for each in read(text, reply.partition("a b")[0]))
    assert read(text, sampled(text, {"role": "assistant", "content": "It is {high} at six."})) == []


@pytest.mark.parametrize(
    "name", ["qwen3_coder", "glm4_7", "gemma4_v5", "deepseekv3_v5", "deepseekv4_1_flash", "lfm2_2_5_v4"]
)
def test_so_are_two_calls_in_one_reply(name):
    calls = [("tide", ARGUMENTS), ("now", {})]
    assert read(format_of(name), sampled(format_of(name), calling(*calls))) == [ToolCall(*each) for each in calls]


def test_gpt_oss_may_name_the_tool_after_the_channel_as_the_model_itself_does():
    reply = '<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{"port": "Alby"}<|call|>'
    assert read(format_of("gptoss"), reply) == [ToolCall("tide", {"port": "Alby"})]


def test_none_is_text_only_for_a_parameter_that_cannot_be_null():
    def greet(name: str, title: str | None) -> None: ...

    reply = "<tool_call><function=greet><parameter=name>None</parameter><parameter=title>None</parameter></function>"
    (call,) = qwen_xml(f"{reply}</tool_call>", {"greet": TypedFunction(greet).signature("greet")})
    assert call.arguments == {"name": "None", "title": None}


def test_a_tokenizers_own_response_template_reads_calls():
    tokenizer = tokenizer_of("smollm2")
    tokenizer.chat_template = (
        "{{ tools }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}"
        "CALL {{ c.function.arguments | tojson }} OF {{ c.function.name }};{% endfor %}<|im_end|>{% endfor %}"
    )
    call = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
    field = {"open": "CALL ", "close_pattern": r" OF (?P<name>\w+);", "content": "json", "repeats": True}
    tokenizer.response_template = {"start_anchor": "Hello", "fields": {"tool_calls": field | {"transform": call}}}
    text = PromptFormat(tokenizer, ModelSpec(TINY), ())
    assert read(text, 'CALL {"port": "Alby"} OF tide;') == [ToolCall("tide", {"port": "Alby"})]
    assert read(text, "No call") == []
    assert [type(each) for each in read(text, 'CALL {"port": OF tide;')] == [Unreadable]


@pytest.mark.parametrize("name", ["gptoss", "gemma4_v5", "glm4_7", "glm4moe", "qwen3_coder"])
def test_an_episode_with_a_tool_reads_as_the_template_writes_the_conversation(name):
    text, call = format_of(name), calling(("tide", ARGUMENTS))
    replies = [sampled(text, call), sampled(text, {"role": "assistant", "content": r"\boxed{6}"})]
    with started({"tide": tide}, text) as env:
        (episode,) = play(env, [text.decode(text.tokens(each)) for each in replies], text=text)
    (result,) = episode.exchanges[0].observation
    assert result["content"] == "'75001' 3 True None ['a b', 'c']"
    messages = [{"role": "user", "content": "Question?"}, call, result]
    own = text.tokenizer.apply_chat_template(messages, tools=TASK.tools, add_generation_prompt=True, tokenize=False)
    observed = [token for token, by in zip(episode.tokens, episode.authors, strict=True) if by == Author.ENVIRONMENT]
    assert own.endswith(text.tokenizer.decode([text.call_end_token, *observed]))
    dialogue = DialogueFormat(text, lambda reply: as_message(text, reply))
    rewritten = text.tokenizer.decode(dialogue.whole(TASK, [Exchange(0, 0, episode.exchanges[0].action, [result])]))
    assert rewritten.endswith(text.tokenizer.decode(observed))


def test_a_thought_that_the_template_opens_after_a_result_is_no_answer():
    text = format_of("gemma4_v5", enable_thinking=True)
    replies = [text.decode(text.tokens(sampled(text, calling(("tide", ARGUMENTS))))), r"Perhaps \boxed{6}"]
    with started({"tide": tide}, text) as env:
        (episode,) = play(env, replies, text=text)
    assert episode.response == "<|channel>thought\nPerhaps \\boxed{6}"
    assert not without_thinking(episode.response).strip()
