import asyncio
import json
import threading

import pytest

from components.tools.base import Tool, ToolOutage
from components.tools.calculator import calculator
from components.types import Author, StopReason, Task
from tests.components.tools.playing import PLAIN, TASK, play, started, text_of, written_by

CALCULATOR = {"calculator": calculator}


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def counts(episode):
    return [(each.calls, each.failed_calls, each.valid) for each in episode.exchanges]


def echo(text: str, times: int = 1):
    return text * times


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("hermes", call("calculator", expression="6*7")),
        ("llama", '{"name": "calculator", "parameters": {"expression": "6*7"}}'),
        ("mistral", '[TOOL_CALLS] [{"name": "calculator", "arguments": {"expression": "6*7"}}]'),
        ("qwen_xml", "<tool_call><function=calculator><parameter=expression>6*7</parameter></function></tool_call>"),
    ],
)
def test_a_model_calls_in_its_templates_format(name, reply):
    text = text_of(name)
    with started(CALCULATOR, text) as env:
        (episode,) = play(env, [reply, "The answer is 42."], text=text)
    offered, rest = written_by(Author.PROMPT, episode).removeprefix("<offered>").split("</offered>")
    assert [each["function"]["name"] for each in json.loads(offered)] == ["calculator"]
    assert rest == "<user>Question?<|end|><assistant>"
    assert written_by(Author.POLICY, episode) == f"{reply}<|end|>The answer is 42.<|end|>"
    assert written_by(Author.ENVIRONMENT, episode) == "<tool>42<|end|><assistant>"
    assert (episode.response, counts(episode)) == ("The answer is 42.", [(1, 0, True), (0, 0, True)])


@pytest.mark.parametrize(("name", "role"), [("plain", "system"), ("unknown", "system"), ("no system", "user")])
def test_any_other_template_gets_the_tools_described_after_the_users_system_prompt(name, role, caplog):
    text = text_of(name, system_prompt="Be brief." if role == "system" else None)
    with started(CALCULATOR, text) as env:
        (episode,) = play(env, [call("calculator", expression="6*7"), "42"], text=text)
    prompt = written_by(Author.PROMPT, episode)
    assert prompt.startswith("<system>Be brief.\n\nYou can call" if role == "system" else "<user>You can call")
    assert all(part in prompt for part in ('{"name": "calculator"', "<tool_call>", "Question?"))
    assert episode.exchanges[0].observed == "42"
    assert ("env.format" in caplog.text) == (name == "unknown")


def test_the_usage_can_be_replaced_or_switched_off():
    own = Task("t", [{"role": "system", "content": "Hi."}, {"role": "user", "content": "Q"}])
    with started({"echo": echo}, format="tags", usage=r"\boxed{} {tools}", examples=[("1?", "1")]) as env:
        assert [each["content"] for each in env.reset(own, 0)] == ["Hi.\n\n\\boxed{} <echo>text</echo>", "1?", "1", "Q"]
    with started({"echo": echo}, usage=None) as env:
        assert env.reset(own, 0) is None
    assert own.prompt[0]["content"] == "Hi."


def test_several_calls_and_mistakes_in_one_reply_each_get_a_message():
    reply = call("calculator", expression="1+1") + call("calculate") + "<tool_call>{</tool_call>"
    reply += call("calculator", x=1) + call("calculator", expression="1/0") + call("calculator", expression="5") * 2
    with started(CALCULATOR, max_calls=5, max_result_tokens=900) as env:
        (episode,) = play(env, [reply, "<tool_call>{", "Hm."])
    starts = ["2", "Error: there is no tool calculate. Did you mean calculator?", "Error: the call cannot be read"]
    starts += ["Error: wrong arguments", "Error: division by zero", "Error: only the first 5 calls"]
    for message, start in zip(episode.exchanges[0].observation, starts, strict=True):
        assert (message["role"], message["content"][: len(start)]) == ("tool", start)
    assert counts(episode) == [(7, 6, True), (1, 1, False), (0, 0, False)]
    assert episode.stop_reason == StopReason.STOP


def test_a_result_follows_its_tag_within_the_reply():
    with started(CALCULATOR, format="tags", tags={"calculator": ("[", "]")}, result="={result};") as env:
        (episode,) = play(env, ["So [6*7]=made up", "and [1+]", r"\boxed{42}"])
    assert PLAIN.decode(episode.tokens[episode.response_start :]) == (
        r"So [6*7]=42;and [1+]=Error: that is not an expression.;\boxed{42}"
    )
    assert written_by(Author.POLICY, episode) == r"So [6*7]and [1+]\boxed{42}<|end|>"
    assert counts(episode) == [(1, 0, True), (1, 1, True), (0, 0, True)]


def test_what_the_closing_token_wrote_of_the_results_tag_is_not_repeated():
    with started(CALCULATOR, format="tags") as env:
        shown = [env.step(f"<calculator>7</calculator>{beyond}").observation for beyond in ("", "<", ".")]
    assert shown == ["<result>7</result>", "result>7</result>", "<result>7</result>"]


def test_calls_inside_think_blocks_do_not_count():
    with started(CALCULATOR) as env:
        (native,) = play(env, [f"<think>{call('calculator', expression='1')}</think>The answer is 42."])
    assert counts(native) == [(0, 0, True)]
    with started(CALCULATOR, format="tags", tags={"calculator": ("[", "]")}) as env:
        (tags,) = play(env, ["<think>[1+1]", " or [2+2]", "</think>[6*7]", "The answer is 42."])
    assert [each.observed for each in tags.exchanges] == ["", "", "<result>42</result>", ""]
    assert sum(each.calls for each in tags.exchanges) == 1


@pytest.mark.parametrize(
    ("answer", "valid"), [("any", [1, 1, 1, 1, 0]), ("marked", [0, 1, 1, 1, 0]), ("boxed", [0, 0, 1, 0, 0])]
)
def test_a_reply_without_call_or_marked_answer_is_void_and_ends_the_episode(answer, valid):
    replies = [r"42 \boxed{4", "The answer is 42.", r"\boxed{42}", "<answer>42</answer>", r"<think>\boxed{42}"]
    with started(CALCULATOR, format="tags", answer=answer) as env:
        steps = [env.copy().step(reply) for reply in replies]
    assert [step.valid for step in steps] == valid
    assert all(step.done for step in steps)


def test_with_a_reminder_only_an_answer_ends_the_episode():
    with started(CALCULATOR, format="tags", answer="tagged", reminder="Again.") as env:
        (episode,) = play(env, ["42", "<answer>42</answer> or 43"])
    assert [(each.observed, each.valid) for each in episode.exchanges] == [("Again.", False), ("", True)]
    assert episode.response == "<answer>42</answer>"


def test_a_flood_loses_its_middle_and_the_episode_goes_on():
    with started({"echo": echo}, max_result_tokens=60) as env:
        (episode,) = play(env, [call("echo", text="aé<|end|>z", times=10**6), "42"], max_observation_tokens=100)
    observed = episode.exchanges[0].observed
    assert (observed[:2], observed[-1], "[cut]" in observed, len(observed.encode()) <= 60) == ("aé", "z", True, True)
    assert episode.stop_reason == StopReason.STOP


class Counter(Tool):
    shared = ("log",)

    def __init__(self):
        self.log, self.added = [], []

    def reset(self, task, seed):
        self.added.append(int(task.answer))

    def call(self, amount: int):
        if amount < 0:
            raise ToolOutage("the counter is down")
        self.added.append(amount)
        return sum(self.added)

    def close(self):
        self.log.append(sum(self.added))


def test_episodes_have_their_own_state_and_an_outage_leaves_only_its_own_unscored():
    counter = Counter()
    with started({"n": counter}, format="tags", result="{result}") as env:
        first, second, lost = play(env, ["<n>1</n>", "<n>1</n>", "."], ["<n>10</n>", "."], ["<n>-1</n>"])
        assert sorted(counter.log) == [int(TASK.answer), 44, 52]
    assert [written_by(Author.ENVIRONMENT, each) for each in (first, second)] == ["4344", "52"]
    assert (first.outcome.reward, lost.outcome.reward, lost.stop_reason) == (0, None, StopReason.CRASHED)
    assert "the counter is down" in lost.outcome.detail


def test_an_async_tool_that_hangs_is_cancelled_with_its_episode():
    cancelled = threading.Event()

    async def wait():
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    with started({"wait": wait}) as env:
        (episode,) = play(env, [call("wait")], timeout=0.3)
        assert episode.stop_reason == StopReason.TIME
        assert cancelled.wait(10)
