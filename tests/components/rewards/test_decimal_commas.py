from contextlib import closing

import pytest

from components.data.responses import read_responses
from components.rewards.exact import ExactReward
from components.rewards.math import MathReward
from components.rewards.scoring.scorer import Scorer
from components.rewards.verifiers import AutoVerifier
from components.types import Episode

ROWS = [
    ("3,50 €", "The answer is 3.5", True),
    ("3,50 €", "Die Antwort ist 3,50 €", True),
    ("3,50 €", r"\boxed{3{,}5}", True),
    ("3,50 €", "350", False),
    ("1.000", r"\boxed{1000}", True),
    ("1.000", r"\boxed{1.000}", True),
    ("1.000", r"\boxed{1}", False),
    ("7", r"\boxed{7,00}", True),
    ("2,5", r"\boxed{1,2,5}", False),
]


def verdicts(reward, text, path):
    path.write_text(text, encoding="utf-8")
    episodes = [Episode(task, response=response) for task, response in read_responses(path)]
    with closing(Scorer(reward, AutoVerifier())) as scorer:
        scorer.score(episodes)
    return [episode.score.correct for episode in episodes]


def test_the_right_answer_is_right_with_either_mark(tmp_path):
    text = "answer;response\n" + "".join(f"{answer};{response}\n" for answer, response, _ in ROWS)
    assert verdicts(MathReward(), text, tmp_path / "x.csv") == [right for _, _, right in ROWS]


@pytest.mark.parametrize(("answer", "right"), [("0,25", True), ("0.25", False)])
def test_only_data_with_decimal_commas_allows_them(tmp_path, answer, right):
    assert verdicts(ExactReward(), f"answer;response\n{answer};0,25\n", tmp_path / "x.csv") == [right]
