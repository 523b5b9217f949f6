"""What is trained of rows in the layouts that people bring. The files are in `given/`."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.data.file import File
from components.errors import DataError
from components.models.chat.prompts import PromptFormat
from components.models.spec import TINY, ModelSpec
from components.rollouts.given_rows import GivenRows
from components.rollouts.offline import Demonstrations, Labelled, Pairs
from tests.chat_templates import format_of, tokenizer_of
from tests.plans import Scripted

CASES = Path(__file__).parent / "given"
NO_THOUGHT = "<think>\n\n</think>\n\n"
TIDE = '<tool_call>\n{"name": "tide", "arguments": {"port": "Alby"}}\n</tool_call><|im_end|>'
FARE = '<tool_call>\n{"name": "fare", "arguments": {"line": "K"}}\n</tool_call><|im_end|>'


def load(path, **settings):
    return File(str(CASES / path), validation_size=0, test_size=0, **settings).load().train


def rows_of(name):
    return [json.loads(line) for line in (CASES / name).read_text().splitlines()]


def trained(task, template="qwen3", rollout=None):
    """For each reply, what is read and what is trained."""
    sampler = Scripted()
    sampler.text = text = format_of(template)
    (group,) = (rollout or Demonstrations()).given([task], sampler)
    return [
        (
            text.tokenizer.decode(each.context_at(turn.start, turn.start)),
            text.tokenizer.decode(each.tokens[turn.start : turn.end]),
        )
        for each in group.episodes
        for turn in each.turns
    ]


def learned(task, template="qwen3", rollout=None):
    return [reply for _, reply in trained(task, template, rollout)]


@pytest.mark.parametrize(
    ("name", "template", "settings", "replies"),
    [
        ("sft_plain", "gptoss", {}, ["<|channel|>final<|message|>42<|return|>"]),
        ("sft_plain", "glm4moe", {}, ["\n<think></think>\n42<|user|>"]),
        ("sft_plain", "qwen3", {}, [f"{NO_THOUGHT}42<|im_end|>"]),
        ("sft_reasoning_content", "qwen3", {}, ["<think>\nSix sevens make 42.\n</think>\n\n42<|im_end|>"]),
        ("sft_completion_list", "qwen2_5", {}, [TIDE, "At 06:10.<|im_end|>"]),
        ("sft_alpaca", "qwen2_5", {}, ["le chat<|im_end|>"]),
        ("sft_reasoning_column", "qwen3", {}, ["<think>\nWork it out in your head.\n</think>\n\n42<|im_end|>"]),
        ("sft_reasoning_column", "qwen2_5", {}, ["<think>\nWork it out in your head.\n</think>\n\n42<|im_end|>"]),
        ("sft_reasoning_column", "qwen2_5", {"solution_column": "reasoning"}, ["Work it out in your head.<|im_end|>"]),
        ("sft_solution_and_messages", "qwen2_5", {}, ["<think>Six sevens make 42.</think>42<|im_end|>"]),
        (
            "sft_solution_and_messages",
            "qwen2_5",
            {"prompt_column": "messages"},
            ["<think>Six sevens make 42.</think>42<|im_end|>"],
        ),
        ("sft_solution_and_messages", "qwen2_5", {"solution_column": "solution"}, ["A terse note.<|im_end|>"]),
        ("sft_prompt_response", "qwen2_5", {}, ["42<|im_end|>"]),
        ("sft_prompt_messages", "qwen2_5", {}, ["42<|im_end|>"]),
    ],
)
def test_each_layout_trains_what_its_row_means(name, template, settings, replies):
    assert learned(load(f"{name}.jsonl", **settings)[0], template) == replies


def test_alpacas_input_is_in_the_prompt():
    ((prompt, _),) = trained(load("sft_alpaca.jsonl")[0])
    assert "Put this into French.\n\nthe cat<|im_end|>" in prompt


def test_a_tools_result_is_read_and_not_trained():
    _, (prompt, _) = trained(load("sft_completion_list.jsonl")[0], "qwen2_5")
    assert prompt.endswith(
        f"{TIDE}\n<|im_start|>user\n<tool_response>\n06:10\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )


@pytest.mark.parametrize("rollout", [Pairs(), Labelled()])
def test_a_pair_keeps_its_calls_and_its_tools(rollout):
    task = load("dpo_tool_calls.jsonl")[0]
    (prompt, chosen), (same, rejected) = trained(task, "qwen2_5", rollout)
    assert (chosen, rejected) == (f"One moment.\n{TIDE}", "At noon, I guess.<|im_end|>")
    assert prompt == same == format_of("qwen2_5").render(task)  # That is also the prompt for RL.
    assert json.dumps(rows_of("dpo_tool_calls.jsonl")[0]["tools"][0]) in prompt


def test_a_pair_may_differ_only_in_its_calls_or_its_reasoning(write):
    def call(port):
        return [{"role": "assistant", "tool_calls": [{"name": "tide", "arguments": {"port": port}}]}]

    def thinking(thought):
        return [{"role": "assistant", "content": "6", "reasoning_content": thought}]

    rows = [{"prompt": "A", "chosen": call("Alby"), "rejected": call("Corve")}]
    calls, thoughts = load(
        write("pairs.jsonl", [*rows, {"prompt": "B", "chosen": thinking("x"), "rejected": thinking("y")}])
    )
    assert learned(calls, "qwen2_5", Pairs()) == [TIDE, TIDE.replace("Alby", "Corve")]
    assert learned(thoughts, "qwen3", Pairs()) == [f"<think>\n{each}\n</think>\n\n6<|im_end|>" for each in "xy"]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_the_nulls_that_arrow_pads_rows_with_are_not_trained_nor_shown(tmp_path, write, suffix):
    table = pa.Table.from_pylist(rows_of("sft_two_tools.jsonl"))
    pq.write_table(table, tmp_path / "rows.parquet")
    write("rows.jsonl", table.to_pylist())
    found = [trained(task, "qwen2_5") for task in load(tmp_path / f"rows.{suffix}")]
    assert [reply for ((_, reply),) in found] == [TIDE, FARE]
    assert "null" not in str(found)


def test_a_null_that_a_json_row_passes_to_its_tool_stays(write):
    row = rows_of("sft_two_tools.jsonl")[0]
    row["messages"][-1]["tool_calls"][0]["function"]["arguments"]["port"] = None
    assert learned(load(write("rows.jsonl", [row]))[0], "qwen2_5") == [TIDE.replace('"Alby"', "null")]


@pytest.mark.parametrize("turns", [2, 4])
def test_sharegpts_calls_train(write, turns):
    said = [("human", "Tide?"), ("function_call", '{"name": "tide", "arguments": {"port": "Alby"}}')]
    said += [("observation", "06:10"), ("gpt", "At six.")]
    tools = json.dumps([{"name": "tide", "description": "Looks it up.", "parameters": {}}])
    row = {"conversations": [{"from": role, "value": text} for role, text in said[:turns]], "tools": tools}
    found = trained(load(write("rows.jsonl", [row]))[0], "qwen2_5")
    assert [reply for _, reply in found] == [TIDE, "At six.<|im_end|>"][: turns // 2]
    assert "Looks it up." in found[0][0]


def test_a_function_call_without_content_trains(write):
    call = {"role": "assistant", "content": None, "function_call": {"name": "tide", "arguments": '{"port": "Alby"}'}}
    row = {"messages": [{"role": "user", "content": "Tide?"}, call]}
    assert learned(load(write("rows.jsonl", [row]))[0], "qwen2_5") == [TIDE]


def test_rows_that_differ_only_in_their_reasoning_are_no_repeats(write):
    (row, _), other = rows_of("sft_reasoning_content.jsonl"), rows_of("sft_reasoning_content.jsonl")[0]
    other["messages"][-1]["reasoning_content"] = "Seven sixes."
    assert len(load(write("rows.jsonl", [row, other]))) == 2


def test_calls_that_a_template_cannot_write_are_refused(write):
    row = rows_of("sft_two_tools.jsonl")[0]
    row["messages"][-1]["tool_calls"] *= 2
    with pytest.raises(DataError, match="line 1: the chat template does not write all 2 tool calls"):
        trained(load(write("rows.jsonl", [row]))[0], "gptoss")


@pytest.mark.parametrize(
    ("name", "template", "rollout", "words"),
    [
        ("sft_solution_and_messages", "qwen3", Demonstrations(), "columns: 'solution', 'answer'"),
        ("sft_reasoning_content", "qwen2_5", Demonstrations(), "writes no reasoning"),
        ("dpo_tool_calls", "llama3_1", Pairs(), "leaves out the text beside a tool call"),
    ],
)
def test_what_is_not_trained_as_it_stands_is_said(name, template, rollout, words):
    rows = GivenRows(rollout, format_of(template))
    assert all(rows.fit(load(f"{name}.jsonl")))
    (note,) = rows.notes()
    assert words in note


def test_the_summary_names_the_columns_and_shows_an_example():
    rows, tasks = GivenRows(Demonstrations(), format_of("qwen3")), load("sft_reasoning_column.jsonl")
    rows.fit(tasks)
    source, prompt, response = (words for _, words in rows.summary(tasks))
    assert (source.partition(";")[0], rows.notes()) == ("the responses in 'reasoning' and 'answer'", [])
    assert ((prompt, response),) == tuple((repr(read), repr(reply)) for read, reply in trained(tasks[0]))


@pytest.mark.parametrize("column", ["completion", "response", "output"])
def test_a_label_is_of_the_response_and_not_of_the_solution_beside_it(write, column):
    (task,) = load(write("rows.jsonl", [{"prompt": "2+2", "solution": "4", column: "5", "label": False}]))
    assert learned(task, "qwen2_5", Labelled()) == ["5<|im_end|>"]


def test_a_reply_that_the_template_shortens_is_said(write):
    rows = GivenRows(Demonstrations(), format_of("deepseek_r1_distill"))
    rows.fit(load(write("rows.jsonl", [{"prompt": "Which?", "completion": "Use <think> and </think>."}])))
    assert "shortens the text of a reply" in rows.notes()[0]


def test_a_row_fits_exactly_if_its_tokens_do_although_most_are_not_rendered(write):
    tokenizer = tokenizer_of("smollm2")
    text, sampler = PromptFormat(tokenizer, ModelSpec(TINY), (), context=200), Scripted()
    sampler.text = text
    sizes = random.Random(0).sample(range(1, 200), 60)
    tasks = load(write("rows.jsonl", [{"prompt": "q", "completion": each * size} for size in sizes for each in "a語"]))
    fits = GivenRows(Demonstrations(), text).fit(tasks)
    assert fits == [bool(Demonstrations().given([task], sampler)) for task in tasks]
    assert 0 < sum(fits) < len(tasks)


def test_a_row_that_the_template_rejects_stops_the_run_unless_bad_rows_are_skipped():
    tasks, text = load("sft_two_tools.jsonl") + load("sft_plain.jsonl"), format_of("gemma3")
    with pytest.raises(DataError, match=r"sft_two_tools\.jsonl, line 1"):
        GivenRows(Demonstrations(), text).fit(tasks)
    rows = GivenRows(Demonstrations(), text, skips_bad_rows=True)
    rows.fit(tasks)
    assert list(rows.rejected) == [task.id for task in tasks[:2]]


def task_of(folder, row):
    (folder / "row.jsonl").write_text(json.dumps(row))
    return load(folder / "row.jsonl")[0]


@pytest.mark.parametrize(
    "own", [{"answer": "4", "prediction": "5", "correct": False}, {"solution": "4", "response": "5", "score": 0}]
)
def test_the_reference_is_imitated_and_the_label_stays_with_the_other_response(tmp_path, own):
    task = task_of(tmp_path, {"question": "2+2?"} | own)
    assert learned(task) == [f"{NO_THOUGHT}4<|im_end|>"]
    assert learned(task, rollout=Labelled()) == [f"{NO_THOUGHT}5<|im_end|>"]


@pytest.mark.parametrize(
    "beside",
    [{"explanation": "The reply is short."}, {"thinking": False}, {"reasoning": "off"}, {"tools": "[calculator]"}],
)
def test_a_remark_a_switch_or_a_list_of_names_beside_a_response_is_not_trained(tmp_path, beside):
    assert learned(task_of(tmp_path, {"prompt": "2+2?", "completion": "4"} | beside)) == [f"{NO_THOUGHT}4<|im_end|>"]
