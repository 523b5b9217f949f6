import json
import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from pytest import approx

from components.data.file import File
from components.data.generated.puzzles import Puzzles
from components.errors import DataError
from components.rewards.brier import Brier
from components.rewards.detection import Detection
from components.rewards.exact import ExactReward
from components.rewards.functions.custom import as_reward
from components.rewards.instructions import Instructions
from components.rewards.inverted import Inverted
from components.rewards.json_schema import JsonSchema
from components.rewards.math import MathReward
from components.rewards.mixed import Mixed
from components.rewards.multiple_choice import MultipleChoice
from components.rewards.numeric_closeness import NumericCloseness
from components.rewards.patch_similarity import PatchSimilarity
from components.rewards.puzzle import PuzzleReward
from components.rewards.qa import QuestionAnswering
from components.rewards.sql import SqlPartial
from components.rewards.sum import SumReward
from components.rewards.tool_call_match import ToolCallMatch
from components.rewards.verdicts import CritiqueVerdict, PreferenceVerdict
from components.sandbox.spec import Sandbox
from components.types import Episode, Failure
from tests.plans import score, task
from tests.sandbox import needs_sandbox


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def edit(old, new, path="a.py"):
    return f"### {path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


CALL = task(answer=call("add", a=1, b=2))
PATCH = task(answer=edit("x = 1", "x = 2"), files={"a.py": "x = 1", "b.py": "y"})
CHOICE = task(answer="B", choices=["cat", "dog", "a cow"])
QA = task(answer='["The Eiffel Tower", "tour Eiffel"]')
RECORD = task(answer='{"n": 1}', schema={"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
RULES = task(instructions={"includes": ["red", "fox"], "max_words": 3, "lowercase": True})
BRIER = Brier(MathReward())


@pytest.mark.parametrize(
    ("reward", "of", "response", "expected", "correct"),
    [
        # M = 1 + 1 + 2 = 4, and R = format + 6 m / 4 - 3.
        (ToolCallMatch(), CALL, call("add", b=2, a=1), 4, True),
        (ToolCallMatch(), CALL, call("add", a=1, c=2), 1 + 6 * (1 + 1 / 3 + 1) / 4 - 3, False),
        (ToolCallMatch(), CALL, call("add", a=True, b=2), 1 + 6 * 3 / 4 - 3, False),
        (ToolCallMatch(), CALL, call("add", a=0) + call("add", a=1, b=2), 1 + 6 * (1 / 2 + 3) / 4 - 3, False),
        (ToolCallMatch(), CALL, "Sure! " + call("add", a=1, b=2), 3, True),
        (ToolCallMatch(), CALL, "<tool_call>{add}</tool_call>", 1 - 3, False),
        (ToolCallMatch(), task(answer="[]"), "<response>Hello</response>", 1, True),
        *((ToolCallMatch(), task(answer="[]"), text, 0, False) for text in ("asdf", "<response></response>")),
        (ToolCallMatch(), task(answer="[]"), call("add"), 0, False),
        # The diff "@@ -1 +1 @@\n-x = 1\n+x = 2" has 25 characters, of which 24 match.
        (PatchSimilarity(), PATCH, edit("x = 1", "x = 2"), 1, True),
        (PatchSimilarity(), PATCH, edit("x = 1", "x = 3"), 24 / 25, False),
        (PatchSimilarity(), PATCH, edit("x = 1", "x = 2") + edit("y", "z", "b.py"), 1 / 2, False),
        (PatchSimilarity(), PATCH, edit("x = 7", "x = 2"), -1, False),
        (PatchSimilarity(), PATCH, "x = 2", -1, False),
        *((MultipleChoice(), CHOICE, text, 1, True) for text in ("B", "(b)", "Answer: B. dog", "dog", r"\boxed{B}")),
        *((MultipleChoice(), CHOICE, text, 0, False) for text in ("A or B", "B or A", "B. cat", "", "B, C", "a cow")),
        *((MultipleChoice(), CHOICE, text, 1, True) for text in (r"\boxed{\text{B}}", r"\boxed{\textbf{(B) }dog}")),
        (MultipleChoice(), CHOICE, r"\boxed{\text{A} or \text{B}}", 0, False),
        (QuestionAnswering(), QA, r"\boxed{\text{Eiffel Tower}}", 1, True),
        (MultipleChoice(), task(answer="1", choices=["cat", "dog"]), "B", 1, True),
        (MultipleChoice(), task(answer="dog", A="cat", B="dog"), "B", 1, True),
        (QuestionAnswering(), QA, "<answer>eiffel tower!</answer>", 1, True),
        (QuestionAnswering(), QA, "Eiffel Tower or Louvre", 0, False),
        (QuestionAnswering("f1"), QA, "Eiffel Tower or Louvre", 2 * 2 / (4 + 2), False),
        (QuestionAnswering(), task(answer="O'Brien"), "O’Brien", 1, True),
        *((QuestionAnswering(), task(answer=a), b, 0, False) for a, b in (("-5", "5"), ("1.5", "15"), ("C++", "C"))),
        (MultipleChoice(), task(answer="2", choices={"text": ["x", "y"], "label": ["1", "2"]}), "B", 1, True),
        (SumReward({"a": ExactReward(), "b": lambda response: 1}), task(), "2", 1, False),
        (JsonSchema(), RECORD, '```json\n{"n": 1}\n```', 1, True),
        (JsonSchema(), RECORD, '{"n": 2}', 0.5, False),
        (JsonSchema(match_answer=False), RECORD, '{"n": 2}', 1, True),
        *((JsonSchema(), RECORD, text, 0, False) for text in ('{"n": "1"}', '{"n": 2, "n": 1}', "[" * 9999, "")),
        (Instructions(), RULES, "a red fox", 1, True),
        (Instructions(), RULES, "A bored fox", 2 / 4, False),
        (Instructions(all_or_nothing=True), RULES, "A red fox", 0, False),
        (Instructions(), task(instructions={"max_words": 3}), " ", 0, False),
        (Instructions(), task(instructions={"bullets": 2, "commas": False, "paragraphs": 1}), "- a\n- b", 1, True),
        (Instructions(), task(instructions={"sentences": 2, "ends_with": "!"}), "It is 3.5. Go!", 1, True),
        (BRIER, task(), "<answer>1</answer><confidence>0.8</confidence>", (1 + 1 + 1 - 0.04) / 2, True),
        (BRIER, task(), "<answer>2</answer><confidence>80%</confidence>", (1 + 0 + 1 - 0.64) / 2, False),
        (BRIER, task(), "<answer>1</answer><confidence>8</confidence>", 0, True),
        (BRIER, task(), "<confidence>1</confidence>", 0, False),
        (CritiqueVerdict(), task(answer="false"), "True at first.\nSo: False", 1, True),
        (CritiqueVerdict(), task(answer="T"), r"\conclusion{T}", 1, True),
        (CritiqueVerdict(), task(answer="true"), "False or True", 0, False),
        (CritiqueVerdict(), task(answer="true"), "It is not true", 0, False),
        (PreferenceVerdict(), task(answer="A"), "[[B]]" + " " * 80 + "[[A]]", 1, True),
        (PreferenceVerdict(), task(answer="A"), "[[B]] [[A]]", -1, False),
        (NumericCloseness(), task(answer="2"), "It is 2.5.", 1 - 0.5 / 2 - 0.25 / 2, False),
        (NumericCloseness(), task(answer="100"), "90", 1 - 1 / 2 - 0.1 / 2, False),
        (NumericCloseness(), task(answer="0.333333"), "1/3", 1, True),
        (NumericCloseness(), task(answer="2"), "2 or 3", 0, False),
        (Inverted(ExactReward()), task(), "1", 0, True),
        (Inverted(ExactReward()), task(), "2", 1, False),
    ],
)
def test_by_hand(reward, of, response, expected, correct):
    found = score(reward, response, of)
    assert (found.reward, found.correct) == (approx(expected, abs=1e-5), correct)
    assert not (found.succeeded and isinstance(reward, SumReward))
    assert score(reward, f"<think>{response}", of) == score(reward, "", of)


def test_a_confidently_wrong_answer_is_no_success_although_it_earns_over_a_half():
    found = score(BRIER, "<answer>2</answer><confidence>0</confidence>", task())
    assert (found.reward, found.succeeded, found.confidence) == (1, False, 0)


@pytest.mark.parametrize(
    ("reward", "of", "fault"),
    [
        (MultipleChoice(), task(answer="1", choices=["1", "2"]), "could mean several"),
        (MultipleChoice(), task(answer="D", choices=["x", "y"]), "is no option"),
        (JsonSchema(), task(schema={"type": "nothing"}), "not valid"),
        (JsonSchema(), task(answer=None, schema={"$ref": "other.json"}), "none is fetched"),
        (JsonSchema(), task(answer=None, schema={"items": {"$ref": "#/$defs/gone"}}), "which is not in it"),
        (JsonSchema(), replace(RECORD, answer="{}"), "does not fit"),
        (Instructions(), task(instructions={"max_word": 3}), "Did you mean max_words"),
        (Instructions(), task(instructions={"max_words": "3"}), "type int"),
        (ToolCallMatch(), task(answer="{add}"), "cannot be read"),
        (PatchSimilarity(), replace(PATCH, answer=edit("q", "r")), "its own edits fail"),
        (QuestionAnswering(), task(answer="The"), "only articles"),
        (CritiqueVerdict(), task(answer="maybe"), "neither"),
        (NumericCloseness(), task(answer="many"), "not a number"),
        (Mixed({"sums": MathReward()}), task(category="poems"), "the domain is poems"),
    ],
)
def test_a_row_that_cannot_be_scored_is_named_at_the_start(reward, of, fault):
    with pytest.raises(DataError, match=f"row t: .*{fault}"):
        reward.check([of])


def test_mixed_data_goes_to_each_rows_reward_and_is_logged_by_domain():
    rows = [(task(category="sums"), "1.0"), (replace(CHOICE, category="quiz"), "A"), (task(category="sums"), "3")]
    reward = Mixed({"sums": MathReward(), "quiz": MultipleChoice(), "unused": JsonSchema()})
    reward.check([each for each, _ in rows])
    assert [found.parts for found in reward.score([Episode(each, response=text) for each, text in rows])] == [
        {"sums": 1, "sums/accuracy": 1},
        {"quiz": 0, "quiz/accuracy": 0},
        {"sums": 0, "sums/accuracy": 0},
    ]


@needs_sandbox
def test_sql_by_hand_on_a_file_that_stays_as_it_is(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "pets.sqlite")) as database:
        database.executescript("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 5), (2, 6);")
    file.chmod(0o600)
    before, of = file.read_bytes(), task(answer="SELECT a FROM t", db_id="pets")
    reward = SqlPartial(str(tmp_path), sandbox=Sandbox(timeout=1))
    assert score(reward, "```sql\nselect a from t;\n```", of).reward == 3 + 2 + 1 + 1 + 1 + 1
    # Of the names a, b and t, one is shared. Of five bigrams, one is: "from t".
    assert score(reward, "SELECT b FROM t", of).reward == approx(1 + 1 / 3 + 1 / 5)
    assert score(reward, "SELECT a FROM t ORDER BY a DESC", of).correct
    assert not score(reward, "SELECT a FROM t", replace(of, answer="SELECT a FROM t ORDER BY a DESC")).correct
    for writing in ("DELETE FROM t", "ATTACH 'new.db' AS new", "SELECT 1; DROP TABLE t", ""):
        assert score(reward, writing, of).parts["executes"] == 0
    endless = score(reward, "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT max(x) FROM n", of)
    assert (endless.correct, endless.failure) == (False, Failure.TIMEOUT)
    assert file.read_bytes() == before
    assert not score(reward, "SELECT 1 WHERE 0", replace(of, answer="SELECT a FROM t WHERE b > 9")).correct
    with pytest.raises(DataError, match="not authorized"):
        reward.check([replace(of, answer="DELETE FROM t")])
    with pytest.raises(DataError, match="no such column: c"):
        reward.check([replace(of, answer="SELECT c FROM t")])


@needs_sandbox
def test_a_verifier_that_executes_the_answer_does_so_in_the_sandbox(tmp_path):
    tmp_path.chmod(0o777)
    kinds = {"countdown": {}, "binary_matrix": {}}
    tasks = {each.category: each for each in Puzzles(4, 0, 0, 0, kinds).load().train}
    with closing(PuzzleReward(sandbox=Sandbox(timeout=2, memory_mb=2048))) as reward:
        for each in tasks.values():
            assert score(reward, each.solution, each).reward == 1
            assert score(reward, f"open({str(tmp_path / 'new')!r}, 'w')", each).reward == 0
        wrong = score(reward, "1 + 1", tasks["countdown"])
        assert (wrong.reward, 0 < wrong.parts["credit"] < 1) == (0, True)
        with ThreadPoolExecutor(4) as threads:  # As the episodes of an environment ask their verifier.
            asked = [Episode(tasks["countdown"], response=text) for text in (tasks["countdown"].solution, "1") * 3]
            assert list(threads.map(lambda each: reward.score([each])[0].reward, asked)) == [1, 0] * 3
        assert score(reward, "9**9**9", tasks["binary_matrix"]).failure == Failure.TIMEOUT
        assert score(reward, tasks["countdown"].solution, tasks["countdown"]).correct
    assert not (tmp_path / "new").exists()


def test_trls_own_reward_functions_work_as_they_are():
    from trl.rewards import accuracy_reward, get_soft_overlong_punishment, think_format_reward

    from tests.plans import said

    assert score(as_reward(think_format_reward), "<think>a</think>b", task()).reward == 1
    half = task(answer=r"\frac{1}{2}")
    assert [score(as_reward(accuracy_reward), rf"\boxed{{{x}}}", half).reward for x in ("0.5", "3")] == [1, 0]
    assert as_reward(get_soft_overlong_punishment(10, 4)).score([said("x" * 8)])[0].reward == -0.5


def test_functions_in_trls_and_verls_forms_get_their_columns():
    async def of_trl(prompts, completions, level, **others):
        return [None if text == "?" else len(text) * own for text, own in zip(completions, level, strict=True)]

    def of_verl(data_source, solution_str, ground_truth, extra_info=None):
        return {"score": extra_info["worth"], "acc": solution_str == ground_truth, "pred": data_source}

    def of_verls_batches(data_sources, solution_strs, ground_truths, extra_infos):
        return [math.inf for _ in solution_strs]

    of = task(level=3, extra_info={"worth": 0.25}, reward_model={"ground_truth": "7"})
    assert [score(as_reward(of_trl), text, of).reward for text in ("ab", "?")] == [6, None]
    found = score(as_reward(of_verl), "7", of)
    assert (found.reward, found.correct) == (0.25, True)
    assert "finite" in score(as_reward(of_verls_batches), "7", of).detail
    with pytest.raises(DataError, match="lacks its argument 'level'"):
        as_reward(of_trl).check([task()])


def from_a_file(folder, **row):
    (folder / "rows.jsonl").write_text(json.dumps({"prompt": "List them.", **row}))
    return File(str(folder / "rows.jsonl"), validation_size=0, test_size=0).load().train[0]


@pytest.mark.parametrize(
    ("answer", "items"),
    [([5], "integer"), (["5"], "string"), (["Ada"], "string"), ([{"n": 1}], "object"), ([[1, 2]], "array")],
)
def test_a_json_array_of_one_item_stays_an_array(tmp_path, answer, items):
    of = from_a_file(tmp_path, answer=answer, schema={"items": {"type": items}})
    assert score(JsonSchema(), json.dumps(answer), of).reward == 1
    assert score(JsonSchema(), json.dumps(answer * 2), of).reward == 0.5
    assert json.loads(JsonSchema().reference(of)) == answer


def test_an_image_may_show_a_single_object(tmp_path):
    answer = [{"bbox_2d": [1, 1, 5, 5], "label": "cat"}]
    assert score(Detection(), json.dumps(answer), from_a_file(tmp_path, answer=answer)).reward == 3
