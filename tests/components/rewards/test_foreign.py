"""Functions as users bring them from TRL and verl, and what all users' functions may be and return."""

import asyncio
import functools
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from components.data.file import File
from components.data.responses import read_responses
from components.errors import ConfigError
from components.rewards.functions.custom import as_reward
from components.rewards.qa import QuestionAnswering
from components.rewards.scoring.scorer import Scorer
from components.rewards.verifiers import AutoVerifier
from components.types import Episode, Exchange, Score, Stateful, Task

CASES = Path(__file__).parents[1] / "data" / "cases"
EPISODES = [Episode(Task("t", "Add 3 and 4.", "7"), response=text) for text in ("7", "eleven", "8")]


def scores(function, episodes=EPISODES):
    reward = as_reward(function)
    reward.check([episode.task for episode in episodes])
    return reward.score(episodes)


def rewards(function, episodes=EPISODES):
    return [score.reward for score in scores(function, episodes)]


def episodes_in(path):
    return [Episode(task, response=response) for task, response in read_responses(path)]


def as_int(completions, answer, **rest):
    return [float(int(text) == each) for text, each in zip(completions, answer, strict=True)]


def aliases(completions, answers, **rest):
    return [float(any(name in text for name in names)) for text, names in zip(completions, answers, strict=True)]


def after_hashes(completions, answer, **rest):
    return [float(text == each.split("####")[1].strip()) for text, each in zip(completions, answer, strict=True)]


def any_target(solution_str, ground_truth):
    return float(any(name in solution_str for name in ground_truth["target"]))


@pytest.mark.parametrize(
    ("name", "function", "right"),
    [("trl_integer", as_int, [1]), ("trl_aliases", aliases, [0, 0]), ("trl_hashes", after_hashes, [1])],
)
def test_columns_arrive_as_the_file_has_them(name, function, right):
    assert rewards(function, episodes_in(CASES / f"{name}.jsonl")) == right


def test_a_csv_gives_numbers_whatever_its_separator_and_title_and_also_in_another_process(tmp_path):
    (tmp_path / "x.csv").write_text("Quiz 3\n\nquestion;answer;response\n2+2;4;4\n2+3;5;6\n")
    episodes = episodes_in(tmp_path / "x.csv")
    assert rewards(as_int, episodes) == rewards(as_int, pickle.loads(pickle.dumps(episodes))) == [1, 0]


def test_a_column_has_one_type_in_all_shards(tmp_path):
    (tmp_path / "0.csv").write_text("question,answer\nTwice 2?,4\n")
    (tmp_path / "1.csv").write_text("question,answer\nHalf of 1?,1/2\n")
    tasks = File(str(tmp_path / "*.csv"), validation_size=0).load().train
    assert [task.row.typed()["answer"] for task in tasks] == ["4", "1/2"]


def test_a_function_that_changes_its_arguments_changes_no_later_call():
    def spoils(completions, answers, **rest):
        return [float(len(each.pop())) for each in answers]

    episodes = episodes_in(CASES / "trl_aliases.jsonl")
    assert rewards(spoils, episodes) == rewards(spoils, episodes) == [len("Paris"), len("Roma")]


def test_an_answer_that_is_an_object_is_never_compared_as_text():
    (episode,) = episodes_in(CASES / "answer_object.jsonl")
    Scorer(as_reward(any_target), AutoVerifier()).score([episode])
    assert episode.score.reward == 1 and episode.score.correct in (True, None)
    wrong = replace(episode, response="<answer>Bergen</answer>")
    assert [score.correct for score in scores(QuestionAnswering(), [episode, wrong])] == [True, False]


def test_verls_function_gets_the_fields_of_its_parquet_row(tmp_path):
    row = {
        "data_source": " quiz ",
        "prompt": [{"role": "user", "content": "Twice 2?"}],
        "reward_model": {"style": "rule", "ground_truth": 4},
        "extra_info": {"index": 0, "hint": None},
        "response": "4",
    }
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "x.parquet")
    seen = {}
    scores(lambda solution_str, **others: seen.update(others), episodes_in(tmp_path / "x.parquet"))
    extra_info = {"index": 0, "hint": None, "num_turns": 2, "rollout_reward_scores": {}}
    assert seen == {"data_source": " quiz ", "ground_truth": 4, "extra_info": extra_info}


@pytest.mark.parametrize(
    "function",
    [
        lambda model_output, ground_truth, timeout_score=0: model_output == ground_truth,
        lambda predict_str, ground_truth: predict_str == ground_truth,
        lambda model_output, ground_truth: (model_output == ground_truth, "well formed", model_output),
        lambda data_source, solution_str, **others: solution_str == others["ground_truth"],
    ],
)
def test_verls_own_scorers_are_called_whatever_they_name_the_response(function):
    assert rewards(function) == [1, 0, 0]


def test_an_own_function_may_name_the_column_that_the_answer_came_from(tmp_path):
    (tmp_path / "x.csv").write_text("question,Ground Truth,response\n2+2,4,4\n")
    function = lambda response, ground_truth, question: (response, question) == (ground_truth, "2+2")  # noqa: E731
    assert rewards(function, episodes_in(tmp_path / "x.csv")) == [1]


def test_async_functions_share_one_loop_from_call_to_call():
    slots = asyncio.Semaphore(2)  # It belongs to the first loop on which it has to wait.

    async def of_one(response):
        async with slots:
            await asyncio.sleep(0.001)
            return len(response)

    async def of_trl(completions, **rest):
        return await asyncio.gather(*map(of_one, completions))

    async def of_verl(solution_str, ground_truth):
        return await of_one(solution_str)

    assert [rewards(function) for function in (of_trl, of_trl, of_one, of_verl)] == [[1, 6, 1]] * 4


def test_an_async_function_of_one_episode_runs_beside_the_others_and_fails_alone():
    everyone = asyncio.Barrier(len(EPISODES))

    async def meets(response):
        await asyncio.wait_for(everyone.wait(), 30)
        return 1 / int(response)

    first, second, third = scores(meets)
    assert (first.reward, second.reward, third.reward) == (1 / 7, None, 1 / 8)
    assert "ValueError" in second.detail and __file__ in second.detail


def test_an_exit_in_an_async_function_reaches_the_caller_and_spares_the_loop():
    async def leaves(response):
        sys.exit(3)

    async def stays(response):
        return 1

    with pytest.raises(SystemExit):
        scores(leaves)
    assert rewards(stays) == [1, 1, 1]


def test_a_factory_is_called_once_with_its_settings():
    limits = []

    def make_length_reward(limit=10):
        limits.append(limit)
        return lambda completions, **rest: [float(len(text) <= limit) for text in completions]

    configured = functools.partial(make_length_reward, limit=3)
    assert rewards(configured) == rewards(configured) == [1, 0, 1]
    assert (rewards(make_length_reward), limits) == ([1, 1, 1], [3, 10])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda limit: len, "give limit a value"),
        (lambda text="": len(text), "would never see the response"),
        (lambda text=None: len(text), "it raised TypeError"),
    ],
)
def test_a_function_that_neither_scores_nor_makes_a_reward_is_refused(function, message):
    with pytest.raises(ConfigError, match=message):
        as_reward(function)


def test_trls_hooks_give_parts_and_notes():
    def logs(completions, log_metric, log_extra):
        log_metric("digits", 1)
        log_metric("digits", np.float32(0.5))
        log_extra("seen", [text.upper() for text in completions])
        return np.array([1, np.nan, 0])

    assert scores(logs) == [
        Score(reward, parts={"digits": 0.75}, notes={"seen": seen})
        for reward, seen in [(1, "7"), (None, "ELEVEN"), (0, "8")]
    ]


@pytest.mark.parametrize("content", [lambda chat: chat[0]["content"], lambda chat: chat[-1].get("content")])
def test_a_function_for_chats_gets_chats_though_the_prompts_are_text(content):
    episodes = [replace(EPISODES[0], response=""), *EPISODES]
    assert rewards(lambda completions: [len(content(chat)) for chat in completions], episodes) == [0, 1, 6, 1]


@pytest.mark.parametrize("judge", [lambda text: 7 in text, lambda text: text[0] == "7"])
def test_a_faulty_function_for_text_is_not_given_chats_in_which_it_would_find_nothing(judge):
    episodes = [replace(EPISODES[0], response=""), *EPISODES]
    assert rewards(lambda completions: list(map(judge, completions)), episodes) == [None] * 4


def test_a_list_of_the_wrong_length_scores_nothing():
    assert all("each of its 3 responses" in score.detail for score in scores(lambda completions: [1.0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda response: {"reward": 1, "acc": np.True_, "why": "short", "words": ["a"], "absent": None},
        lambda response: Score(1, parts={"acc": 1, "why": "short", "words": ["a"]}),
        lambda solution_str: {"score": 1, "acc": True, "why": "short", "words": ["a"]},
    ],
)
def test_text_among_the_parts_becomes_notes(function):
    score = scores(function)[0]
    assert (score.reward, score.parts, score.notes) == (1, {"acc": 1}, {"why": "short", "words": '["a"]'})


def test_an_object_in_trls_form_keeps_its_state_and_is_closed():
    class Counting:
        calls, closed = 0, False

        def __call__(self, completions, **rest):
            self.calls += 1
            return [self.calls] * len(completions)

        def state_dict(self):
            return {"calls": self.calls}

        def load_state_dict(self, state):
            self.calls = state["calls"]

        async def close(self):
            self.closed = True

    reward = as_reward(counting := Counting())
    assert isinstance(reward, Stateful)
    reward.load_state_dict({"calls": 4})
    assert rewards(reward) == [5, 5, 5]
    reward.close()
    assert counting.closed


def test_a_dialogue_reaches_trls_function_as_all_its_messages():
    result = {"role": "tool", "content": "7"}
    exchanges = [Exchange(0, 0, "add(3, 4)", [result]), Exchange(0, 0, "It is 7.")]
    episode = Episode(Task("t", [{"role": "user", "content": "3 + 4?"}]), response="It is 7.", exchanges=exchanges)
    seen = []
    scores(lambda completions: seen.extend(completions), [episode])
    assert seen == [
        [{"role": "assistant", "content": "add(3, 4)"}, result, {"role": "assistant", "content": "It is 7."}]
    ]
