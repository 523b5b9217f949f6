"""What is read from real chat templates: thinking markers, the ends of turns, and the date."""

import pytest

from components.models.chat.given_replies import write_reply
from components.models.chat.prompts import PromptFormat
from components.models.run_settings import RunSettings
from components.models.spec import TINY, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.rewards.exact import ExactReward
from components.rewards.format import FormatReward
from components.rewards.scoring.scorer import Scorer
from components.rewards.verifiers import AutoVerifier
from components.rollouts.episode_builder import EpisodeBuilder
from components.types import Episode, Task
from components.utils.thinking import ThinkingMarkers, recognising, without_thinking
from tests.chat_templates import format_of, source, tokenizer_of

TASK = Task("t", "Six sevens?", "42")


def scored(text, response, reward=None):
    episode = Episode(TASK, response=response)
    with recognising(text.thinking):
        Scorer(reward or ExactReward(), AutoVerifier(), thinking_opening=text.thinking_opening).score([episode])
    return episode.score.reward


def written(text, content, **fields):
    reply = write_reply(text, TASK, {"role": "assistant", "content": content, **fields})
    return (reply.prompt + reply.reply).partition("Six sevens?")[2]


@pytest.mark.parametrize(
    "name",
    ["gptoss", "mistral_medium_3_5", "gemma4_v2", "gemma4_v5", "inkling", "muse_spark", "deepseek_r1_distill", "qwen3"],
)
def test_a_cut_off_thought_earns_nothing_and_a_corrected_answer_counts(name):
    text = format_of(name)
    response = EpisodeBuilder(text, 999, 999).demonstration(TASK, "<think>It is 41</think>42", 0).response
    assert "It is 41" in response
    assert scored(text, response) == scored(text, response, FormatReward("think")) == 1
    assert scored(text, response.partition("It is 41")[0] + "42") == 0


@pytest.mark.parametrize("name", ["gptoss", "cohere2", "inkling", "deepseek_r1_distill", "glm4_7", "nemotron_3_nano"])
def test_a_teachers_plain_answer_follows_the_sampled_prompt_and_is_scored_as_right(name):
    text = format_of(name)
    episode = EpisodeBuilder(text, 999, 999).demonstration(TASK, "42", 0)
    assert episode.tokens[: episode.prompt_length] == text.encode([TASK])[0]
    assert scored(text, episode.response) == scored(text, text.as_response("42")) == 1


def test_a_file_of_responses_needs_no_template_for_the_common_markers():
    assert without_thinking("[THINK]41, or </think> 43[/THINK]42").strip() == "42"
    assert without_thinking("<|channel>thought\n42").strip() == ""
    assert without_thinking("<|channel|>final<|message|>42") == "42"


def test_a_tokenizer_may_declare_its_markers():
    tokenizer = tokenizer_of("llama3")
    tokenizer.response_template = {"fields": {"thinking": {"open": "◁think▷", "close": "◁/think▷"}}}
    text = PromptFormat(tokenizer, ModelSpec(TINY), ())
    assert text.thinking == ThinkingMarkers("◁think▷", "◁/think▷")
    assert (scored(text, "◁think▷41◁/think▷42"), without_thinking("◁think▷41")) == (1, "◁think▷41")


def test_a_reward_sees_the_line_break_that_r1_writes_after_its_tag():
    text = format_of("deepseek_r1_distill")
    assert scored(text, "hm\n</think>\n\n42", FormatReward(pattern=r"^<think>\nhm\n</think>")) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        (
            "qwen3",
            {"enable_thinking": False},
            "<|im_end|>\n<|im_start|>assistant\n<think>\nHm\n</think>\n\n42<|im_end|>\n",
        ),
        ("qwen3_8", {}, "<|im_end|>\n<|im_start|>assistant\n<think>\nHm\n</think>\n\n42<|im_end|>\n"),
        ("deepseekv3_v5", {}, "<｜Assistant｜><think>\nHm\n</think>\n\n42<｜end▁of▁sentence｜>"),
        ("deepseek_r1_distill", {}, "<｜Assistant｜><think>\nHm\n</think>\n\n42<｜end▁of▁sentence｜>"),
        ("mistral_medium_3_5", {}, "[/INST][THINK]Hm[/THINK]42</s>"),
    ],
)
def test_a_reply_has_one_think_block_wherever_its_row_keeps_the_reasoning(name, arguments, expected):
    text = format_of(name, **arguments)
    parts = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "42"}]
    found = [written(text, "42", **{field: "Hm"}) for field in ("reasoning_content", "thinking", "reasoning")]
    assert {*found, written(text, "<think>Hm</think>42"), written(text, parts)} == {expected}


def test_a_prefilled_reply_is_trained_from_where_the_prompt_leaves_it():
    task = Task("t", [{"role": "user", "content": "Six sevens?"}, {"role": "assistant", "content": "It is"}])
    reply = write_reply(format_of("qwen2_5"), task, {"role": "assistant", "content": " 42"})
    assert (reply.prompt, reply.reply) == (format_of("qwen2_5").render(task), " 42<|im_end|>\n")


@pytest.mark.parametrize(
    ("name", "stops"),
    [
        ("qwen2_5_base", {"<|im_end|>"}),
        ("llama3_1", {"<|eot_id|>"}),
        ("gptoss", {"<|return|>", "<|call|>"}),
        ("gemma4_v5", {"<turn|>", "<|tool_response>"}),
        ("glm4moe", {"<|user|>", "<|observation|>"}),
        ("mistral_medium_3_5", set()),
    ],
)
def test_the_templates_ends_of_turn_stop_a_model_that_declares_only_an_end_of_text(name, stops):
    text = format_of(name)
    assert set(text.tokenizer.convert_ids_to_tokens(list(text.stop_tokens))) == {"</s>", *stops}


def test_a_model_without_the_templates_tokens_spells_the_end_of_turn_and_then_stops():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = source("qwen2_5")
    episode = EpisodeBuilder(PromptFormat(tokenizer, ModelSpec(TINY), {256}), 999, 999).demonstration(TASK, "42", 0)
    assert (tokenizer.decode(episode.tokens[episode.prompt_length :]), episode.response) == (
        "42<|im_end|>\n<|end|>",
        "42",
    )


@pytest.mark.parametrize(("name", "date"), [("llama3_2", "Today Date: 03 Feb 2001"), ("gptoss", "date: 2001-02-03")])
def test_a_template_writes_the_day_on_which_the_run_began(name, date):
    tokenizer = tokenizer_of(name)
    RunSettings("2001-02-03T04:05:06").store_in(tokenizer)
    assert date in PromptFormat(tokenizer, ModelSpec(TINY), ()).render(TASK)


def test_a_response_that_continues_the_assistants_own_message_gets_no_opening():
    task = Task("t", [{"role": "user", "content": "Six sevens?"}, {"role": "assistant", "content": "It is"}], "42")
    episode = Episode(task, response="42")
    Scorer(ExactReward(), AutoVerifier(), thinking_opening="<think>\n").score([episode])
    assert episode.score.reward == 1
