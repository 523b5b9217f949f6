"""A function written for TRL gets from Baton the arguments that TRL's own GRPOTrainer gives it."""

import csv
import json
from types import SimpleNamespace

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trl import GRPOConfig, GRPOTrainer

from components.data.file import File
from components.models.chat.prompts import PromptFormat
from components.models.run_context import Progress
from components.models.spec import ModelSpec
from components.models.tiny import tiny_model, tiny_tokenizer
from components.rewards.functions.custom import as_reward
from components.types import Author, Episode

ROWS = 2
TEXT = st.text('ab1 ,;"\né', min_size=1, max_size=6).filter(str.strip)
LOOKS_LIKE_MORE = st.sampled_from(["025", "1.50", "1/2", "True", "None", "2+2\n#### 4", " 7 ", "2024-01-02", "1e3"])
NUMBERS = [st.integers(-999, 999), st.floats(-9, 9, width=32), st.booleans()]
SCALARS = [*NUMBERS, TEXT, LOOKS_LIKE_MORE]
OBJECTS = st.dictionaries(st.sampled_from(["target", "level"]), st.integers(0, 9), min_size=1)
NESTED = [st.lists(TEXT, min_size=1, max_size=2), OBJECTS, st.lists(OBJECTS, min_size=1, max_size=2)]
MIXED = [st.one_of(NUMBERS), st.one_of(SCALARS)]
"""Of several types in one column, which Parquet cannot hold."""
KINDS = {"csv": SCALARS + MIXED, "json": SCALARS + NESTED + MIXED, "parquet": SCALARS + NESTED}


@st.composite
def rows_for(draw, file_format):
    is_chat = file_format != "csv" and draw(st.booleans())
    rows = [{"prompt": f"Task {number} {draw(TEXT)}"} for number in range(ROWS)]
    for row in rows if is_chat else []:
        row["prompt"] = [{"role": "user", "content": row["prompt"]} | draw(st.sampled_from([{}, {"name": "Ann"}]))]
    answer = draw(st.sampled_from(["answer", "answers", "ground_truth", "solution", "Final Answer"]))
    others = draw(st.lists(st.sampled_from(["level", "category", "completion", "extra_info"]), unique=True))
    for name in [answer, *others]:
        values = draw(st.sampled_from(KINDS[file_format]))
        for row in rows:
            if name == answer or row is rows[0] or draw(st.booleans()):
                row[name] = draw(values)
    return rows


def save(rows, file_format, path):
    if file_format == "json":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif file_format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


class Spy:
    __name__ = "spy"

    def __call__(self, completions, **others):
        self.arguments = {"completions": completions, **others}
        return [0.0] * len(completions)


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": ["7"]})  # One that the model often samples.
    config = GRPOConfig(
        str(tmp_path_factory.mktemp("trl")),
        per_device_train_batch_size=ROWS,
        num_generations=ROWS,
        max_completion_length=4,
        use_cpu=True,
        bf16=False,
        report_to=[],
    )
    data = datasets.Dataset.from_list([{"prompt": "1"}] * ROWS)
    trainer = GRPOTrainer(tiny_model(0), [Spy()], config, train_dataset=data, processing_class=tokenizer)
    trainer.model.train()
    trainer.state.global_step, trainer.state.max_steps = 3, 10
    return trainer


def assert_same_arguments(trainer, rows, file_format, folder):
    path = folder / f"rows.{file_format.replace('json', 'jsonl')}"
    save(rows, file_format, path)
    load = getattr(datasets.Dataset, f"from_{file_format}")
    trainer._generate_and_score_completions(list(load(str(path), cache_dir=str(folder))))
    theirs = trainer.reward_funcs[0].arguments

    tokenizer = trainer.processing_class
    text = PromptFormat(tokenizer, ModelSpec("builtin:tiny"), {tokenizer.eos_token_id})
    episodes = []
    for task, tokens in zip(File(str(path), validation_size=0).load().train, theirs["completion_ids"], strict=True):
        episodes.append(episode := Episode(task, response=text.decode(tokens)))
        episode.append(text.encode([task])[0], Author.PROMPT)
        episode.append_turn(tokens, [0.0] * len(tokens), 1.0, [3] * len(tokens))
    reward = as_reward(spy := Spy())
    reward.check([episode.task for episode in episodes])
    reward.measure([], SimpleNamespace(text=text, progress=Progress(3, 10)))
    assert [score.reward for score in reward.score(episodes)] == [0.0] * ROWS

    ours = spy.arguments
    assert ours.keys() == theirs.keys()
    assert (ours["trainer_state"].global_step, ours["trainer_state"].max_steps) == (3, 10)
    for name in theirs.keys() - {"trainer_state", "log_extra", "log_metric"}:
        assert repr(ours[name]) == repr(theirs[name]), name  # To ==, 1 and 1.0 and True are alike.


@pytest.mark.parametrize("examples", [12, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("file_format", KINDS)
def test_any_rows_give_the_arguments_of_trl(trainer, tmp_path_factory, file_format, examples):
    @settings(max_examples=examples)
    @given(rows_for(file_format))
    def check(rows):
        assert_same_arguments(trainer, rows, file_format, tmp_path_factory.mktemp("rows"))

    check()


def test_a_tokenizer_that_parses_responses_gives_the_message_of_trl(trainer, tmp_path, monkeypatch):
    fields = {"reasoning_content": {"close_pattern": "[1-5]"}, "content": {"open_pattern": "[6-9]"}}
    template = {"defaults": {"role": "assistant"}, "start_anchor": "?", "fields": fields}
    monkeypatch.setattr(trainer.processing_class, "response_template", template, raising=False)
    rows = [{"prompt": [{"role": "user", "content": f"{number}?"}], "answer": number} for number in range(ROWS)]
    assert_same_arguments(trainer, rows, "json", tmp_path)
    assert any("reasoning_content" in message for (message,) in trainer.reward_funcs[0].arguments["completions"])
