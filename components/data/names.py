"""The column names that people use. Each role lists tiers: a later one counts only where no earlier one is found."""

import re
from functools import lru_cache

Tiers = tuple[tuple[str, ...], ...]

CONVERSATION = ("messages", "conversation", "conversations")
SYSTEM = ("system", "system_prompt")
LABEL = ("label", "reward", "score", "is_correct", "correct")
WORKING = ("solution", "worked_solution", "canonical_solution")

PROMPT: Tiers = (
    ("prompt", "question", "problem", "query", "instruction", "input", "question_text", "problem_statement"),
    CONVERSATION,
    ("prompts", "questions", "problems", "inputs", "task", "q"),
    ("text",),
)
INPUT: Tiers = (("input",), ("context",))
"""What an `instruction` is about, in Alpaca's and Dolly's layouts."""
ANSWER: Tiers = (
    (
        "answer",
        "final_answer",
        "correct_answer",
        "expected_answer",
        "reference_answer",
        "gold_answer",
        "ground_truth",
        "reward_model.ground_truth",
    ),
    ("answers", "target", "gold", "reference", "expected", "expected_output", "label"),
    # TRL keeps the answer itself under `solution`; MATH keeps working that ends in \boxed{}.
    ("solution",),
    ("output", "result"),
)
SOLUTION: Tiers = (WORKING, ("completion",), ("rationale", "reasoning", "explanation"))
CATEGORY: Tiers = (("category",), ("subject",), ("topic",), ("data_source",), ("type",))
IMAGE: Tiers = (("images", "image"), ("image_paths", "image_path", "image_file", "image_url", "img"))
RESPONSE: Tiers = (
    ("response", "model_response", "model_output", "completion", "generation", "prediction"),
    ("responses", "output"),
)
CHOSEN: Tiers = (("chosen", "chosen_response", "response_chosen", "preferred", "winner"),)
REJECTED: Tiers = (("rejected", "rejected_response", "response_rejected", "dispreferred", "loser"),)

_ROLES = (PROMPT, ANSWER, SOLUTION, CATEGORY, RESPONSE, CHOSEN, REJECTED)
USUAL = frozenset(name for role in _ROLES for tier in role for name in tier)
LONGEST_NAME = 100
"""A column name of more characters than this is matched only in the spelling that it was given."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Final Answer `, `finalAnswer` and `FINAL-ANSWER (USD):` are all `final_answer`."""
    if len(name) > LONGEST_NAME:
        return name
    without_remark = re.sub(r"\([^()]*\)\W*$", "", name)
    words = re.findall(r"(?:[^\W_]|\.)+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", without_remark))
    return "_".join(words).casefold()
