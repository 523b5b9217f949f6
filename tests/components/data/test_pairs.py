import json

import pytest

from components.data.file import File
from components.errors import DataError
from components.models.chat.prompts import PromptFormat
from components.models.spec import TINY, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.rollouts.episode_builder import EpisodeBuilder
from components.rollouts.offline import Demonstrations, Labelled, Pairs
from tests.plans import TEXT, Scripted


def user(text):
    return {"role": "user", "content": text}


def bot(text):
    return {"role": "assistant", "content": text}


SYSTEM = {"role": "system", "content": "Be brief."}


def load(folder, *rows):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return File(str(folder / "rows.jsonl"), validation_size=0, test_size=0).load().train


@pytest.mark.parametrize(
    ("row", "prompt", "texts"),
    [
        ({"prompt": "Sky?", "chosen": "Blue", "rejected": "Red"}, "Sky?", ["Blue", "Red"]),
        ({"question": "Sky?", "chosen_response": "Blue", "rejected_response": "Red"}, "Sky?", ["Blue", "Red"]),
        ({"chosen": "天空是蓝色", "rejected": "天空是红色"}, "天空是", ["蓝色", "红色"]),
        ({"prompt": "Sky?", "chosen": "A", "rejected": "B", "margin": "−1.5"}, "Sky?", ["A", "B"]),
        (
            {"chosen": [user("Sky?"), bot("A")], "rejected": [user("Sky?") | {"id": 2}, bot("B")]},
            [user("Sky?")],
            ["A", "B"],
        ),
        ({"chosen": "The sky is blue", "rejected": "The sky is black"}, "The sky is", [" blue", " black"]),
        (
            {"prompt": [user("Sky?")], "chosen": [bot("Blue")], "rejected": [bot("Red")]},
            [user("Sky?")],
            ["Blue", "Red"],
        ),
        (
            {"chosen": [user("Sky?"), bot("Blue")], "rejected": [user("Sky?"), bot("Red")]},
            [user("Sky?")],
            ["Blue", "Red"],
        ),
        (
            {"prompt": "Sky?", "chosen": [user("Sky?"), bot("Blue")], "rejected": [user("Sky?"), bot("Red")]},
            [user("Sky?")],
            ["Blue", "Red"],
        ),
        (
            {
                "prompt": [SYSTEM, user("Sky?")],
                "chosen": [user("Sky?"), bot("A")],
                "rejected": [user("Sky?"), bot("B")],
            },
            [SYSTEM, user("Sky?")],
            ["A", "B"],
        ),
        (
            {"prompt": [{"role": "User", "content": "Sky?"}], "chosen": "A", "rejected": "B", "margin": float("nan")},
            [user("Sky?")],
            ["A", "B"],
        ),
        (
            {"prompt": '[{"from": "human", "value": "Sky?"}]', "chosen": "A", "rejected": "B"},
            [user("Sky?")],
            ["A", "B"],
        ),
        (
            {"chosen": "Human: Sky?\r\n\r\nAssistant: A", "rejected": "Human: Sky?\r\n\r\nAssistant: B"},
            [user("Sky?")],
            ["A", "B"],
        ),
        (
            {"chosen": "\n\nHuman: Sky?\n\nAssistant: Blue", "rejected": "\n\nHuman: Sky?\n\nAssistant: Red"},
            [user("Sky?")],
            ["Blue", "Red"],
        ),
    ],
)
def test_the_usual_layouts_of_a_pair_load_as_they_are(tmp_path, row, prompt, texts):
    (task,) = load(tmp_path, row)
    assert (task.prompt, [text for _, text, _ in Pairs().replies(task)[0]]) == (prompt, texts)


@pytest.mark.parametrize(
    ("row", "reward"),
    [
        ({"prompt": "Sky?", "completion": "Blue", "label": True}, 1),
        ({"prompt": [user("Sky?")], "completion": [bot("Blue")], "label": False}, 0),
        ({"prompt": "Sky?", "response": "Blue", "label": "yes"}, 1),
        ({"prompt": "Sky?", "completion": "Blue", "reward": 0.25}, 0.25),
        ({"messages": [user("Sky?"), bot("Blue")], "label": 0}, 0),
    ],
)
def test_so_do_labelled_responses(tmp_path, row, reward):
    (task,) = load(tmp_path, row)
    assert [reply[1:] for reply in Labelled().replies(task)[0]] == [("Blue", reward)]


def test_a_system_column_is_not_passed_over_in_silence(write):
    path = write("pairs.jsonl", [{"system": "Be brief.", "question": "Sky?", "chosen": "Blue", "rejected": "Red"}])
    assert "does not see the column 'system'" in File(path).load().notes[0]


def test_only_the_assistants_turns_of_a_conversation_are_trained_each_with_its_end(tmp_path):
    tasks = load(
        tmp_path, {"messages": [{"role": "system", "content": "s"}, user("a"), bot("b"), user("c"), bot("de")]}
    )
    (group,) = Demonstrations().given(tasks, Scripted())
    trained = [[each.tokens[at] for at in each.sampled] for each in group.episodes]
    assert trained == [[*TEXT.tokens("b"), 256], [*TEXT.tokens("de"), 256]]
    assert [TEXT.decode(each.tokens[: each.prompt_length]) for each in group.episodes] == ["s\na", "s\na\nb\nc"]


@pytest.mark.parametrize(("weights", "trained"), [((0, 1), ["d"]), ((1.0, 0.0), ["b"]), ((None, 1), ["b", "d"])])
def test_a_reply_with_the_weight_0_is_read_and_not_trained(tmp_path, weights, trained):
    messages = [user("a"), bot("b") | {"weight": weights[0]}, user("c"), bot("d") | {"weight": weights[1]}]
    share_gpt = [{"from": each["role"], "value": each["content"], "weight": each.get("weight")} for each in messages]
    for row in ({"messages": messages}, {"conversations": share_gpt}):
        (group,) = Demonstrations().given(load(tmp_path, row), Scripted())
        assert [each.response for each in group.episodes] == trained


CALLING = (
    "{{ tools | map(attribute='name') | join }}:{% for m in messages %}{{ m.content }}"
    "{% for call in m.tool_calls %}[{{ call.function.name }} {{ call.function.arguments.n }}]{% endfor %}"
    "<|end|>{% endfor %}"
)


def test_tool_calls_are_trained_as_the_template_writes_them_and_their_results_are_not(tmp_path):
    def calling(arguments):
        return {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}

    messages = [user("a"), calling('{"n": 1}'), {"role": "tool", "content": "7"}, calling({"n": 2})]
    tasks, sampler, tokenizer = (
        load(tmp_path, {"messages": messages, "tools": [{"name": "f"}]}),
        Scripted(),
        tiny_tokenizer(),
    )
    with pytest.raises(DataError, match="line 1: the chat template does not write tool calls"):
        Demonstrations().given(tasks, sampler)
    tokenizer.chat_template = CALLING
    sampler.text = PromptFormat(tokenizer, ModelSpec(TINY), {256})
    sampler.demonstration = EpisodeBuilder(sampler.text, 99, 99).demonstration
    (group,) = Demonstrations().given(tasks, sampler)
    assert [each.response for each in group.episodes] == ["[f 1]", "[f 2]"]
    assert TEXT.decode(group.episodes[1].tokens) == "f:a<|end|>[f 1]<|end|>7<|end|>[f 2]"


PAIR, CHAT = {"prompt": "p", "chosen": "a", "rejected": "b"}, {"messages": [user("a"), bot("b")]}


@pytest.mark.parametrize(
    ("good", "bad", "reader", "words"),
    [
        (PAIR, {"prompt": "q", "chosen": "a", "rejected": "a"}, Pairs, "are the same"),
        (PAIR, {"prompt": "q", "chosen": "a"}, Pairs, "missing|empty"),
        (PAIR, {"prompt": "q", "chosen": " ", "rejected": "b"}, Pairs, "missing|empty"),
        (PAIR, {"chosen": "a", "rejected": "b"}, Pairs, "no prompt"),
        (PAIR, {"prompt": "q", "chosen": [bot("a")], "rejected": "b"}, Pairs, "only one is a dialogue"),
        (PAIR, {"chosen": [user("x"), bot("a")], "rejected": [user("y"), bot("b")]}, Pairs, "differ before"),
        (PAIR, {"chosen": [user("x")], "rejected": [user("x"), bot("b")]}, Pairs, "does not end with"),
        (PAIR | {"margin": 1}, {"prompt": "q", "chosen": "a", "rejected": "b", "margin": "wide"}, Pairs, "a number"),
        (CHAT, {"messages": [user("c")]}, Demonstrations, "does not end with a reply"),
        (CHAT, {"messages": [{"role": "narrator", "content": "c"}, bot("d")]}, Demonstrations, "narrator"),
        (CHAT, {"messages": [{"content": "c"}, bot("d")]}, Demonstrations, "role"),
        (CHAT, {"messages": [user("c"), bot("d") | {"weight": 0}]}, Demonstrations, "has the weight 0"),
        (CHAT, {"messages": [user("c"), bot("d") | {"weight": 0.5}]}, Demonstrations, "neither 0 nor 1"),
        (CHAT | {"label": 1}, {"messages": [user("c"), bot("d")], "label": "so-so"}, Labelled, "so-so"),
    ],
)
def test_a_malformed_row_is_named_by_file_and_line(tmp_path, good, bad, reader, words):
    with pytest.raises(DataError, match=rf"rows\.jsonl, line 2.*({words})"):
        reader().check(load(tmp_path, good, bad))
