"""What the math reward accepts and rejects."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.errors import ConfigError, DataError
from components.rewards.exact import ExactReward
from components.rewards.math import MathReward
from components.rewards.numeric_closeness import NumericCloseness
from components.rewards.verifiers import AutoVerifier
from components.types import Episode, Failure, Score, StopReason, Task
from tests.runs import train


@pytest.fixture(scope="module")
def reward() -> Iterator[MathReward]:
    reward = MathReward(timeout=60, workers=1)
    yield reward
    reward.close()


def score(reward: MathReward, answer: str | None, response: str, prompt: str = "", *, cut_off_at: int = 0) -> Score:
    stop_reason = StopReason.LENGTH if cut_off_at else StopReason.STOP
    episode = Episode(Task("t", prompt, answer), response=response, stop_reason=stop_reason)
    episode.demonstrate([0] * cut_off_at)
    return reward.score([episode])[0]


def cases(table: dict[str, list[str]]) -> list[tuple[str, str]]:
    return [(answer, response) for answer, responses in table.items() for response in responses]


RIGHT = {
    "42": [
        "42", " 42.\n", "42.0", "+42", "042", "４２", "forty-two", "**42**", "*42*", "`42`", "$42$", r"\(42\)", "(42)",
        r"\boxed{42}", r"$\boxed{ 42 }$.", r"\boxed 42", r"\boxed{\textbf{42}}", r"\boxed{x = 42}", r"\fbox{42}",
        r"\boxed{42 \text{ cm}^2}", r"\boxed{\$42.00}", r"\boxed{42^\circ}", r"\boxed{42} and again \boxed{42.0}",
        r"Put it in \boxed{}. So \boxed{42}", "\\[\n\\boxed{42}\n\\]", r"\boxed{42}. The answer is correct.",
        r"The answer is 6 for the first part, so \boxed{42}", r"\boxed{\boxed{42}}",
        "6 * 7 = <<6*7=42>>42\n#### 42", "####42", "#### 1. Add\n17 + 25 = 42", "#### Step 1\n3 + 4 = 7\n#### 42",
        "3 + 4 = 7\nA: 42", "Answer: 42", "**Answer:** 42 apples", "**Final Answer**\n\n42", "<answer> 42 </answer>",
        "The answer is 42.", "The answer is: **$42**", "The answer is 42!", "The answer is forty-two.",
        "The answer is 42 because 6 times 7 is 42.", "The answer is 42 (17 + 25).", "The answer is 42, not 41.",
        "The answer is 42. Check: 42 - 25 = 17.", "The answer is 42 eggs in 3 days.", "The answer is about 42 km/h.",
        "The answer is 41. Wait, that is wrong. The answer is 42.", "Answer: She has 42 eggs.",
        "Final Answer: The final answer is $42$. I hope it is correct.", "The answer to 17 + 25 is 42.",
        "17 + 25 = 42", "17+25=42", "17 + 25 = 42.", "6 × 7 = 42 ✅", "17 plus 25 equals 42.", "x = 42",
        "The sum of 17 and 25 is 42.", "The sum of 17 and 25 = 42", "42 is the sum of 17 and 25.",
        "17 + 25 = 42\n\nThis is because when you add", "17 + 25 = 42\n\nThis is because when you add 17 and 25, you",
        "When you add 17 and 25, you get 42.", "3 + 4 = 7, 7 * 6 = 42", "After 3 days, she has 42 eggs.",
        "Since 3 + 4 = 7, she has 42.", "17 apples + 25 apples = 42 apples", "There are 42 apples.", "42cm", "€42",
        "42. This is the sum.", "1. Take 17\n2. Add 25 to get 42\n3. Done", "17\n+ 25\n----\n42", "42 quarters",
        "It takes 84/2 = 42 hours to read 84 pages.",
        "17 + 25\n= 40 + 2\n= 42", "It is 42. Let me know if you have questions or comments.", "42 dollars a day",
        "<think>41</think>42", "41</think>The answer is 42", r"<think>\boxed{41}</think>\boxed{42}",
    ],
    "1,000": ["$1,000.00", r"\boxed{1{,}000}", r"\boxed{1,\!000}", "1 000", "1e3", "1 thousand", r"\boxed{10^3}"],
    "-5": ["−5", "The answer is –5.", "-$5", "$-5", "It is negative 5.", "3 - 8 = -5", "3 minus 8 is -5", "-5°C"],
    r"$\frac{1}{2}$": ["1/2", "½", "0.5", ".5", "50%", r"\boxed{\dfrac12}", "2/4", "1/2 or 0.5", r"0.5 or \boxed{1/2}"],
    "1.5": ["1½", "1 1/2", r"\boxed{1\frac{1}{2}}", "3/2", "It takes 1 and a half hours.", r"15 \times 10^{-1}"],
    "11/2": ["5.5"],
    "50%": ["50", "0.5", "50 percent", r"\boxed{50\%}"],
    "025": ["25"],
    "3.33": ["10/3 ≈ 3.33", "10/3 = 3.33"],
    "0.3333333333333333": ["1/3"],
    "1800000": ["The answer is $1.8 million."],
    "5 cm": ["5", "5 centimetres"],
    "9 * 2 = <<9*2=18>>18 a day.\n#### 18": ["18"],
    r"So it is $\boxed{18}$.": ["18"],
    r"2\sqrt{2}": [r"\boxed{\sqrt{8}}", "The answer is 2√2.", "2*sqrt(2)", r"\boxed{\sqrt8 \approx 2.83}"],
    r"\(x^2+2x+1\)": [r"\boxed{(x+1)^2}", "The answer is $1 + 2x + x²$.", "x**2 + 2*x + 1", r"\boxed{y = (x+1)^2}"],
    r"\frac{\pi}{2}": ["π/2", r"\boxed{0.5\pi \text{ radians}}", "The answer is pi/2"],
    r"\left( 3, \frac{\pi}{2} \right)": [r"\boxed{(3, \pi/2)}"],
    "3, 4": [r"\boxed{4, 3}", "x = 3 or x = 4", "The answer is 3 and 4."],
    r"[0, \infty)": [r"\boxed{\left[0.0,\infty\right)}", r"\boxed{x \in [0, \infty)}"],
    "x = 5": ["5", r"\boxed{x=5.0}"],
    "y = 2x + 3": [r"\boxed{y = 3 + 2x}"],
    r"x \ge 2": [r"\boxed{2 \le x}"],
    "6 - 5i": [r"\boxed{-5i + 6}"],
    r"\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}": [r"\boxed{\begin{pmatrix} 0.5 \\ 2 \end{pmatrix}}"],
    r"11,\! 111,\! 100": ["11111100"],
    r"\log_2 3": [r"\boxed{\log_{2}{3}}"],
    "52_8": [r"\boxed{52_{8}}", "52"],
    r"\text{Evelyn}": [r"\boxed{\text{Evelyn}}", "The answer is evelyn.", "Evelyn"],
    r"\text{(C)}": [r"\boxed{C}", "Answer: (C)"],
    "4:30": ["The answer is 4:30."],
    "48": ["One tile:\nA = 4 * 6 = 24\nTwo tiles cover 48 square feet."],
    "3": [
        "The width is $\\boxed{3}$.\n\nCheck:\nA = 3 \\times 8 = 24, as given.", "\\boxed{3}\nA: 24, B: 8",
        r"So $2x = 6$, or $\boxed{3}$.", r"That is 36 inches, or $\boxed{3}$ feet.", r"\boxed{3} feet, or 36 inches.",
        r"There are \boxed{3}, 2 of which are red.", r"\boxed{3}. Without that rule, the answer would be 4.",
        r"\boxed{3}. Alternatively, we could count the 6 faces.", "\\boxed{3}\n\nOR\n\n$6 \\div 2 = 3$ again.",
        r"There are \boxed{3} million.", r"$7 + \boxed{3} = 10$", r"It is $\boxed{3}x^2$.", r"\boxed{3} or fewer.",
        r"\boxed{3}. Actually, 4 is even.", r"Then $n = 6$, or $\boxed{3}$ pairs.", "Result:\n- \\boxed{3}",
        r"\boxed{\textbf{(C) } 3}", r"\boxed{\frac{6}{2}} = \boxed{\sqrt{9}}", r"$\sqrt{9}$ or $\boxed{3}$",
        r"We fill \boxed{?} and \boxed{\square} with \boxed{3}.", r"\boxed{3}. The answer is 3 because 1 + 2 = 3.",
    ],
    "72": [r"The total is $8 \cdot 9$, or $\boxed{72}$.", r"$8 \cdot 9$ or $\boxed{72}$", r"18/25, or \boxed{72}\%"],
    "7": [r"We fill the blank in $3 + \boxed{\phantom{0}} = 10$. Subtracting gives $\boxed{7}$."],
    "2, 5": [
        r"The roots are $\boxed{2}$ and $\boxed{5}$.", r"\boxed{x = 5} or \boxed{x = 2}",
        r"\boxed{2}, \boxed{5}. So \boxed{2, 5}",
    ],
    r"\pm 2": [r"\boxed{2} and \boxed{-2}"],
    "30": [r"The speed is $\boxed{30}\frac{\text{km}}{\text{h}}$.", r"\boxed{30\,\frac{\text{km}}{\text{h}}}"],
    "12": [r"So we get $\boxed{\textbf{(12) }}$."],
    r"\frac{1}{3}": [r"\boxed{\frac13}, or 0.333.", r"0.33 or \boxed{1/3}"],
    r"\approx 4.25": [r"\boxed{4.25}"],
    r"\approx 4.25 \mathrm{ft}": [r"\boxed{\approx 4.25 \mathrm{ft}}"],
    r"\sqrt{2} \approx 1.41": [r"\boxed{\sqrt{2}}", "1.41"],
    r"[3, \infty)": [r"\boxed{x \geq 3}"],
    r"x \geq 3": [r"\boxed{[3, \infty)}"],
    "(-1, 2]": [r"\boxed{-1 < x \le 2}"],
    "12.5%": ["12.5", "0.125"],
    "3.50 €": ["3.5"],
    "B": [r"\boxed{\textbf{(B) } 12}"],
}  # fmt: skip

THINKING = [
    "<think>The answer is 42</think>", r"<think>\boxed{42}</think>I do not know.", r"<think>So \boxed{42}",
    r"\boxed{42}</think>", "<think>42</think>41", "<think>a</think><think>42", "<THINK>42",
    "<think>a<think>b</think>42</think>",
]  # fmt: skip

ALTERNATIVES = [
    "3 or 4", "3, 4", "3 and 4", "3 4", "3\n4", "3; 4", "3 to 4", "3-4", "The answer is 3 or 4.",
    "The answer is either 3 or 4", "The answer is 3 apples or 4 apples.", "The answer is 3 (or 4).",
    "The answer is 3, maybe 4.", "The answer is 3. Or 4.", "The answer is 3. It could also be 4.",
    "The answer is 3. The answer is 4.", "The answer is 3 or the answer is 4", "The answer is 3, 4",
    "The answer is 3 apples, 4 apples", "The answer is between 3 and 4.", "The answer is 3 or four",
    "It is 3. It is 4.", "It is 3. Or maybe 4.", "It is 3 or it is 4.", "x = 3 or x = 4", "x = 3, x = 4",
    "1 + 2 = 3\n1 + 2 = 4", "1 + 2 = 3 or 2 + 2 = 4", "3 = 4", "#### 3\n#### 4", "#### 3 or 4", "A: 3\nA: 4",
    r"\boxed{3} \boxed{4}", r"\boxed{3}. No, \boxed{4}", r"\boxed{3} or 4", r"3 or \boxed{4}", r"\boxed{3, 4}",
    r"\boxed{3 \text{ or } 4}", r"\boxed{3}. Actually, the answer is 4.", r"\boxed{3}. Wait, it is 4.",
    r"\boxed{3} then \boxed{4", "<answer>3</answer><answer>4</answer>", "<answer>3\n4</answer>",
    "The answer is 3 red apples and 4 red apples", r"\boxed{3 \pm 1}", r"\boxed{\{3, 4\}}",
    r"It is 3, or \boxed{4}.", r"\boxed{3} apples or 4 apples", r"3 apples or \boxed{4} apples", r"\boxed{3} (or 4)",
    r"\boxed{3}, or maybe four.", r"x = 3 or \boxed{4}", r"\boxed{3} or x = 4", "\\boxed{3}\n#### 4",
    r"\boxed{3}. It could also be 4.", r"\boxed{3} or 4, depending on the reading.", r"\boxed{3} and \boxed{4}",
    r"\boxed{3}. The answer is 4.", r"\boxed{3} <answer>4</answer>", "#### 3\nOr 4 if zero counts.",
]  # fmt: skip

FRAGMENTS = {
    "7": [
        "37", "7x", "7x\ufffd", "x7", "7\ufffd", "-7", "7.5", "0.7", "1/7", "7/2", "7,000", "7^2", "7²", "√7", "7π",
        "7k", "7 x", "7 million", "7 squared", "7 and a half", "7 or more", "7 thirds", "7+", "7_8", "7:30", "7e",
        "The answer is not 7.", "It isn't 7.", "It is at least 7", "x > 7", "x != 7", "x ≠ 7", "the square root of 7",
        r"\boxed{7} + 1", r"-\boxed{7}", r"\boxed{7}^2", r"\sqrt{\boxed{7}}", r"\boxed{7", r"\boxed{7!}",
        r"\boxed{7\text{ million}}", r"\boxed{\frac{7}{}}", r"\boxed{7 + \text{something}}", "A: 7+John's age",
        "3 + 4 = 7, so the answer is 8", "3 + 4 = 7\n7 * 2 = 14", "Step 7: think", "",
    ],
    "1/3": ["0.333333", "0.33"],
    "24": ["One tile:\nA = 4 * 6 = 24\nTwo tiles cover 48 square feet."],
    "0.5": [r"\boxed{0.5\%}"],
    "0.5%": [r"\boxed{0.5}"],
    r"[3, \infty)": [r"\boxed{x > 3}"],
    "2, 5": [r"\boxed{2}", r"\boxed{2} and \boxed{6}", r"\boxed{2} \boxed{5} \boxed{6}", r"\boxed{2} \boxed{5} or 6"],
    "34": ["$3$$4$"],
    r"\sqrt{3}": [r"\boxed{\sqrt3} or \sqrt2", r"\sqrt2 or \boxed{\sqrt3}", r"\boxed{\sqrt3} \boxed{\sqrt2}"],
    "0": ["0.0000001", r"\boxed{10^{-30}}"],
    "5 cm": ["5 m", "The answer is 5 kilometers."],
    "12345678901234567890": ["12345678901234567891"],
    "2x + 1": [r"\boxed{2x}", r"\boxed{1}", r"\boxed{3x + 1}", r"\boxed{2x + 1)}", r"\boxed{2x + 1 \foo}", "2X + 1"],
    r"2\sqrt{3}": ["2", r"\boxed{\sqrt{3}}", r"\boxed{2\sqrt{3}, 5}", r"\boxed{2\sqrt{3} \text{ or } 5}"],
    r"\frac{1}{2^{99}}": [r"\boxed{\frac{1}{2^{100}}}", "0"],
    r"\pi": ["3.141593"],
    "(1, 2)": [r"\boxed{(2, 1)}", r"\boxed{[1, 2]}", "2"],
    "1, 2": [r"\boxed{1, 2, \ldots}", r"\boxed{1, 2, 3}"],
    "x = 5": [r"\boxed{y = 5}", r"\boxed{x = 4 = 5}"],
    "x^2 + y^2 = 1": ["1", r"\boxed{1 = 1}"],
    "101_2": [r"\boxed{101_3}"],
    "4:30": ["2:15"],
    "2024-01-05": ["2018"],
    "east": ["teas", r"\boxed{east} or west", "not east"],
}  # fmt: skip


@pytest.mark.parametrize(("answer", "response"), cases(RIGHT))
def test_a_right_answer_is_read_however_it_is_typed(reward: MathReward, answer: str, response: str) -> None:
    result = score(reward, answer, response)
    assert (result.reward, result.correct, result.failure) == (1.0, True, None)


@pytest.mark.parametrize("response", THINKING)
def test_thinking_does_not_count(reward: MathReward, response: str) -> None:
    assert score(reward, "42", response).reward == 0


def test_thinking_that_the_prompt_opened_does_not_count(reward: MathReward) -> None:
    assert score(reward, "42", r"So \boxed{42}", prompt="Add.\n<think>\n").reward == 0
    assert score(reward, "42", "Hm.</think>42", prompt="Add.\n<think>\n").reward == 1
    assert score(reward, "42", "42", prompt="You may use <think> tags.").reward == 1


@pytest.mark.parametrize("response", ALTERNATIVES)
def test_alternatives_earn_nothing(reward: MathReward, response: str) -> None:
    assert [score(reward, answer, response).reward for answer in "34"] == [0, 0]


@pytest.mark.parametrize(("answer", "response"), cases(FRAGMENTS))
def test_a_shared_fragment_is_no_match(reward: MathReward, answer: str, response: str) -> None:
    result = score(reward, answer, response)
    assert (result.reward, result.correct, result.failure) == (0.0, False, None)


@pytest.mark.parametrize(
    "response", ["17 + 25", r"\boxed{17 + 25}", "84/2", r"\boxed{\frac{84}{2}}", "17 + 25 = 17 + 25"]
)
def test_restating_the_question_is_no_answer(reward: MathReward, response: str) -> None:
    assert score(reward, "42", response, prompt="What is 17 + 25? And 84 / 2?").reward == 0


def test_unevaluated_answers_can_be_allowed() -> None:
    reward = MathReward(allow_unevaluated=True, timeout=60)
    try:
        assert [score(reward, "42", text, prompt="17 + 25").reward for text in ("17 + 25", "17 + 26")] == [1, 0]
    finally:
        reward.close()


@pytest.mark.parametrize("tail", ["We start with 17", "17 + 2", "1.", "Then 42 - 25 ="])
def test_a_sentence_that_was_cut_off_does_not_replace_the_answer(reward: MathReward, tail: str) -> None:
    assert score(reward, "42", f"17 + 25 = 42\n\n{tail}", cut_off_at=32).reward == 1


def test_a_response_that_fills_its_length_still_answers(reward: MathReward) -> None:
    assert score(reward, "7", "7", cut_off_at=32).reward == 1
    assert score(reward, "7", "3 + 4 = 7\nSo the total is 8", cut_off_at=32).reward == 0


@pytest.mark.parametrize("working", ["First, 6 * 7 = 42. Next we", "So far we have 42.", "We get 40 + 2 = 42"])
def test_long_working_that_is_cut_off_needs_a_marked_answer(reward: MathReward, working: str) -> None:
    assert score(reward, "42", working).reward == 1
    assert score(reward, "42", working, cut_off_at=512).reward == 0
    for marked in (r"\boxed{42}", "The answer is 42."):
        assert score(reward, "42", f"{marked} Let me check this again, by", cut_off_at=512).reward == 1
    cut_off = Episode(Task("t", "", "42"), response=working, stop_reason=StopReason.LENGTH)
    assert NumericCloseness().score([cut_off])[0].reward == 0


def test_a_box_that_the_question_uses_as_a_symbol_is_no_answer(reward: MathReward) -> None:
    response = r"Since $\boxed{N} + 3 = 10$, it is $\boxed{7}$."
    assert score(reward, "7", response, prompt=r"Find $\boxed{N}$.").reward == 1


def test_a_question_that_asks_for_a_percentage_may_be_answered_with_the_sign(reward: MathReward) -> None:
    assert score(reward, "0.5", r"\boxed{0.5\%}", prompt="What percent of 200 is 1?").reward == 1


OWN_BOXES = [
    r"f(x)=\left\{\begin{array}{ll}x & x \geq 0 \\ -x & x<0\end{array}\right.", r"\left( 1, 2 \right.", "0^+",
    r"\begin{cases} 1 & \text{if } x > 0 \\ 0 & \text{otherwise} \end{cases}", r"\{x \mid x > 0\}", "a) 5", "< 3",
    r"\mathbb{R}^+", r"1 \frac{1}{2}", "1 2 3", r"\text{(A), (C)}", r"\textbf{(D) } \frac{3}{4}", r"3:4", r"\$18.90",
    r"x \approx 2.5", r"5 \text{ p.m.}", r"2^{10}", "17 + 25", r"\frac{84}{2}", r"10,\!080",
    r".\overline{3}", r"\emptyset",
    r"1, 2, \ldots, n", r"(-\infty, 0) \cup (0, \infty)", r"y = -\frac{1}{2} x", r"204_{5}", r"\text{4:30 p.m.}", "n!",
    r"x = 1, y = 2", r"\angle ABC = 30^\circ", r"1 = 1 = 1", r"2 \text{ or } 3", r"f'(x)", r"\dfrac{33}{100}\%", "五",
]  # fmt: skip


@pytest.mark.parametrize("answer", OWN_BOXES)
def test_every_valid_reference_loads_and_equals_its_own_box(reward: MathReward, answer: str) -> None:
    task = Task("t", "Is it 2, 10, 17 or 84?", answer)
    reward.check([task])
    for response in (rf"So it is $\boxed{{{answer}}}$.", reward.reference(task)):
        assert score(reward, answer, response, task.prompt_text).reward == 1


def test_an_answer_that_is_a_list_is_read_as_the_user_says(reward: MathReward) -> None:
    def earned(reward: MathReward, members: list[str], *responses: str) -> list[float | None]:
        task = Task("t", "", json.dumps(members), answer_value=members)
        reward.check([task])
        return [each.reward for each in reward.score([Episode(task, response=text) for text in responses])]

    assert earned(reward, ["1/2", "0.5"], r"\boxed{0.5}", "2") == [1, 0]
    with pytest.raises(DataError, match=r"is a list\. Set reward\.lists=any if .* all if"):
        earned(reward, ["2", "5"])
    with pytest.raises(DataError, match="is a list"):
        reward.check([Task("t", "", "['2', '5']")])
    assert earned(MathReward(lists="any"), ["2", "5"], "5", "2 or 5", "3") == [1, 0, 0]
    assert earned(MathReward(lists="all"), ["2", "5"], r"\boxed{2, 5}", r"\boxed{2} and \boxed{5}") == [1, 1]
    with pytest.raises(DataError, match="reward=qa"):
        ExactReward().check([Task("t", "", '["Oslo", "Kristiania"]')])
    structured = Task("t", "", '{"target": ["Oslo"]}', answer_value={"target": ["Oslo"]})
    assert AutoVerifier().score([Episode(structured, response="Oslo")])[0].correct is None


def test_accept_narrows_what_counts() -> None:
    responses = ["17 + 25 = 42", "#### 42", r"\boxed{42}"]
    assert [score(MathReward("marked"), "42", response).reward for response in responses] == [0, 1, 1]
    assert [score(MathReward("boxed"), "42", response).reward for response in responses] == [0, 0, 1]


def test_equal_answers_have_one_final_form(reward: MathReward) -> None:
    assert {score(reward, "7", text).final_answer for text in ("0.5", "½", r"\boxed{\frac{2}{4}}")} == {"1/2"}
    assert score(reward, "7", "I give up.").final_answer is None


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"34 \n.,=-/(){}$*", " or ", "The answer is ", r"\boxed{", "####", "</think>", "A: "]))
)
def test_no_response_is_right_for_two_numbers(reward: MathReward, pieces: list[str]) -> None:
    scores = [score(reward, answer, "".join(pieces)) for answer in "34"]
    assert [result.reward for result in scores] in ([0, 0], [0, 1], [1, 0])


@pytest.mark.parametrize(
    "piece",
    [r"\boxed{", r"\boxed{1}", "{", "(", " ", "\n", "1", "1,", "1 ", "1. ", "=", "*", "#", ".", "<<", "<think>", "a",
     "answer to ", "The answer is 1 ", "1 or ", r"\text{", "\u0301\u0316"],
)  # fmt: skip
def test_a_flood_of_one_piece_is_a_wrong_answer(reward: MathReward, piece: str) -> None:
    assert score(reward, "42", piece * (50_000 // len(piece))).reward == 0


@pytest.mark.parametrize(
    "answer",
    [
        None,
        " ",
        "NaN",
        "#DIV/0!",
        r"\frac{1}{2",
        "2 +",
        r"\boxed{1} or \boxed{2}",
        "She sells 9 eggs and earns 18 a day.",
    ],
)
def test_a_bad_reference_is_named_when_the_data_loads(reward: MathReward, answer: str | None) -> None:
    tasks = [Task("a", "", "1", origin="sums.csv, line 2"), Task("b", "", answer, origin="sums.csv, line 3")]
    with pytest.raises(DataError, match=r"in 1 row:\n  sums\.csv, line 3: "):
        reward.check(tasks)
    result = score(reward, answer, "18")
    assert (result.reward, result.failure) == (None, Failure.ERROR)


def test_good_references_pass_the_check(reward: MathReward) -> None:
    reward.check([Task("t", "", answer) for answer in [*RIGHT, *FRAGMENTS]])


@pytest.mark.parametrize("arguments", [{"accept": "box"}, {"timeout": 0}, {"workers": 0}, {"memory_mb": 10}])
def test_impossible_settings_are_refused(arguments: dict) -> None:
    with pytest.raises(ConfigError):
        MathReward(**arguments)


def test_agreement_with_the_labelled_gsm8k_solutions(reward: MathReward) -> None:
    path = Path(os.environ.get("BATON_TEST_DATA", "")) / "gsm8k" / "example_model_solutions.jsonl"
    if not path.is_file():
        pytest.skip("set BATON_TEST_DATA to a folder that holds gsm8k/example_model_solutions.jsonl")
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    solutions = [(row, entry) for row in rows for entry in row.values() if isinstance(entry, dict)]
    disagreements = [
        (row["ground_truth"][-20:], entry["solution"][-80:])
        for row, entry in solutions
        if score(reward, row["ground_truth"], entry["solution"], row["question"]).correct != entry["is_correct"]
    ]
    print(f"{len(solutions) - len(disagreements)} of {len(solutions)} agree", *disagreements, sep="\n")
    assert len(solutions) == 5276
    assert disagreements == []


def test_bad_rows_skip_gets_past_a_reference_that_the_reward_refuses(project) -> None:
    answers = [OWN_BOXES[0], "2", "3", r"\frac{1}{2"]
    rows = [json.dumps({"question": f"Question {number}?", "answer": answer}) for number, answer in enumerate(answers)]
    (project / "rows.jsonl").write_text("\n".join(rows))
    words = ("data=file", "data.path=rows.jsonl", "data.validation_size=0", "data.test_size=0", "reward=math")
    words += ("verifier=auto", "steps=1", "eval.every=0", "batch.prompts=3", "sampling.max_tokens=4")
    assert "rows.jsonl, line 4" in train(project / "refused", *words, code=2).record()["reason"]
    assert train(project / "run", *words, "data.bad_rows=skip").record()["reward_check"]["the reference"] == 1


@pytest.mark.parametrize(
    "response",
    [
        *(r"\boxed{7} or 8 or 9", r"It could be 6, 8, or \boxed{7}", r"\boxed{7}, 8, 9"),
        *("The answer is 7. It could also be 8, I am not sure.", "Answer: 7\nOr maybe 8 apples in total."),
        r"\boxed{7}. That is wrong, so the final answer is 8.",
    ],
)
def test_a_marked_answer_beside_further_guesses_earns_nothing(reward, response):
    assert score(reward, "7", response).reward == 0


def test_a_rule_above_a_box_is_no_minus_sign(reward):
    assert score(reward, "7", "Adding gives seven.\n---\n\\boxed{7}").reward == 1


@pytest.mark.parametrize(
    ("prompt", "earned"), [("What is the rate, in %?", 1), ("50 percent of them vote. What is the probability?", 0)]
)
def test_only_a_question_for_a_percentage_lets_its_sign_go(reward, prompt, earned):
    assert score(reward, "0.5", r"\boxed{0.5\%}", prompt=prompt).reward == earned
