"""The column names that people use. Each role lists tiers: a later one counts only where no earlier one is found."""

import re
from functools import lru_cache

Tiers = tuple[tuple[str, ...], ...]

CONVERSATION = ("messages", "conversation", "conversations")
WORKING = ("solution", "worked_solution", "canonical_solution")

PROMPT: Tiers = (
    ("prompt", "question", "problem", "query", "instruction", "input", "question_text", "problem_statement"),
    CONVERSATION,
    ("prompts", "questions", "problems", "inputs", "task", "q"),
    ("text",),
)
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

USUAL = frozenset(name for role in (PROMPT, ANSWER, SOLUTION, CATEGORY, RESPONSE) for tier in role for name in tier)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Final Answer `, `finalAnswer` and `FINAL-ANSWER (USD):` are all `final_answer`."""
    without_remark = re.sub(r"\([^()]*\)\W*$", "", name)
    words = re.findall(r"(?:[^\W_]|\.)+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", without_remark))
    return "_".join(words).casefold()
