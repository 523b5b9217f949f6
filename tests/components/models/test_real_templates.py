"""Given replies under every chat template that trl ships. The oracle is transformers' own rendering."""

import json

import pytest
from jinja2 import TemplateError

from components.data.file import File
from components.errors import DataError
from components.rollouts.offline import Demonstrations, Labelled, Pairs
from tests.chat_templates import NAMES, format_of
from tests.plans import Scripted

QUICK = (
    *("qwen2_5", "qwen2_5_base", "qwen3", "qwen3_5_think", "qwen3_5_nothink", "qwen3_6", "qwen3_coder", "llama3_2"),
    *("gemma3", "gemma4_v5", "gemma4_v10", "gptoss", "glm4moe", "glm4_7", "deepseek_r1_distill", "deepseekv3_v5"),
    *("mistral", "mistral_medium_3_5", "phi3", "phi4_mini", "smollm2"),
)
WITHOUT_CALLS = (
    *(
        "cohere",
        "deepseek_r1_distill.",
        "deepseek_r1_distill_v2.",
        "deepseekv3_v3.",
        "gemma.",
        "gemma_",
        "gemma3",
        "idefics",
        "lfm2.",
        "lfm2_t",
    ),
    *("lfm2_v3", "llama3.", "llama3_t", "llama3_1_v2", "llava", "mistral.", "mistral_t", "mistral_v", "olmo3_think"),
    *("phi", "qwen2.", "qwen2_t", "qwen2_b", "qwen2_5_vl", "smol"),
)
"""The beginnings of the file names of the templates that write no `tool_calls`."""

PARAMETERS = {
    "type": "object",
    "properties": {"port": {"type": "string", "description": "Where"}},
    "required": ["port"],
}
TOOLS = [{"type": "function", "function": {"name": "tide", "description": "Looks it up.", "parameters": PARAMETERS}}]
CALL = {"id": "call00001", "type": "function", "function": {"name": "tide", "arguments": {"port": "Alby"}}}


def user(text):
    return {"role": "user", "content": text}


def bot(text, **fields):
    return {"role": "assistant", "content": text, **fields}


CONVERSATIONS = {
    "plain": ([user("Q-one")], [bot("A-one")]),
    "several turns": ([user("Q-one"), bot("A-one"), user("Q-two")], [bot("A-two")]),
    "reasoning": ([user("Q-one")], [bot("A-one", reasoning_content="R-one")]),
    "tool calls": (
        [user("Q-one")],
        [
            bot("", tool_calls=[CALL]),
            {"role": "tool", "name": "tide", "tool_call_id": "call00001", "content": "T-one"},
            bot("A-one"),
        ],
    ),
}


def own_rendering(tokenizer, messages, tools, **options):
    """Some templates take only parts as content, and DeepSeek's take arguments only as text, beside no content."""

    def in_parts(message):
        return message | {"content": [{"type": "text", "text": message["content"]}]}

    def as_text(message, content):
        call = CALL | {"function": CALL["function"] | {"arguments": json.dumps(CALL["function"]["arguments"])}}
        return message | {"content": content, "tool_calls": [call]} if "tool_calls" in message else message

    for form in (dict, in_parts, lambda each: as_text(each, ""), lambda each: as_text(each, None)):
        try:
            text = tokenizer.apply_chat_template([*map(form, messages)], tools=tools, tokenize=False, **options)
        except (TemplateError, TypeError):
            continue
        if "Q-one" in text and "'type': 'text'" not in text and ("Alby" in text or "Alby" not in str(messages)):
            return text
    return None


def episodes_of(folder, text, method, prompt, response, tools):
    row = {
        "sft": {"messages": prompt + response},
        "dpo": {"prompt": prompt, "chosen": response, "rejected": [bot("A-wrong")]},
        "kto": {"prompt": prompt, "completion": response, "label": True},
    }[method]
    (folder / "rows.jsonl").write_text(json.dumps(row | ({"tools": tools} if tools else {})))
    sampler = Scripted()
    sampler.text = text
    rollout = {"sft": Demonstrations, "dpo": Pairs, "kto": Labelled}[method]()
    (group,) = rollout.given(File(str(folder / "rows.jsonl"), validation_size=0, test_size=0).load().train, sampler)
    return group.episodes if method == "sft" else group.episodes[:1]


def check(folder, name, kind, method):
    """Returns how the template fared: `equal`, `with its reasoning added` or `refused`."""
    text, (prompt, response) = format_of(name), CONVERSATIONS[kind]
    tokenizer, messages, tools = text.tokenizer, prompt + response, TOOLS if kind == "tool calls" else None
    if tools and f"{name}.".startswith(WITHOUT_CALLS):
        assert own_rendering(tokenizer, messages[:2], tools) is None
        with pytest.raises(DataError, match=r"rows\.jsonl, line 1: the chat template .*that of builtin:tiny"):
            episodes_of(folder, text, method, prompt, response, tools)
        return "refused"
    episodes = episodes_of(folder, text, method, prompt, response, tools)
    turns = [
        (each.context_at(turn.start, turn.start), each.tokens[turn.start : turn.end])
        for each in episodes
        for turn in each.turns
    ]
    first = 0 if method == "sft" else len(prompt)
    places = [place for place in range(first, len(messages)) if messages[place]["role"] == "assistant"]
    outcome = "equal"
    for place, (read, trained) in zip(places, turns, strict=True):
        whole = own_rendering(tokenizer, messages[: place + 1], tools)
        asking = own_rendering(tokenizer, messages[:place], tools, add_generation_prompt=True)
        learned = tokenizer.decode(trained)
        assert [text.stops(token) for token in trained] == [False] * (len(trained) - 1) + [True]
        assert (messages[place]["content"] or "Alby") in learned
        assert not any(word in learned for word in ("Q-", "T-one", "Looks it up"))
        if kind == "reasoning":
            assert (
                text.template.split_reasoning(bot(text.thinking_opening + text.decode(trained)))[0].strip() == "R-one"
            )
            if "R-one" not in whole:
                outcome = "with its reasoning added"
                assert (
                    tokenizer.decode(read + trained).count(text.thinking.closing)
                    == asking.partition("Q-one")[0].count(text.thinking.closing) + 1
                )
                continue
        expected = tokenizer(whole, add_special_tokens=False)["input_ids"]
        if len(read + trained) > len(expected):  # The template closes no turn, so the next one's header follows.
            assert read + trained[:-1] == expected
            assert tokenizer.decode(trained[-1:]) in ("<|user|>", "<|observation|>", "</s>")
        else:
            assert read + trained == expected[: len(read + trained)]
            rest = tokenizer.decode(expected[len(read + trained) :]).strip()
            assert rest in ("", "</s>", "<|start_header_id|>assistant<|end_header_id|>")
        if whole.startswith(asking):
            assert tokenizer.decode(read).rstrip("\n") == asking.rstrip("\n")
    return outcome


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in NAMES]
)
def test_the_trained_tokens_are_the_templates_own(tmp_path, name, record_property):
    for kind in CONVERSATIONS:
        (outcome,) = {check(tmp_path, name, kind, method) for method in ("sft", "dpo", "kto")}
        record_property(kind, outcome)


def test_the_quick_sample_names_templates_that_exist():
    assert set(QUICK) <= set(NAMES)
