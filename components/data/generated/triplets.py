"""Tasks about a Python function f, made from triplets of a program, an input and an output."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.data.fingerprint import task_id
from components.data.generated.base import Drawn, row
from components.types import Task
from components.utils.bounds import Count

DEDUCTION, ABDUCTION, INDUCTION = KINDS = ("deduction", "abduction", "induction")

_EXPRESSIONS = {
    "x + {a}": lambda x, a, b: x + a,
    "x * {b} - {a}": lambda x, a, b: x * b - a,
    "max(x, {a}) + {b}": lambda x, a, b: max(x, a) + b,
    "abs(x - {a}) * {b}": lambda x, a, b: abs(x - a) * b,
    "[x, x + {a}, {b}]": lambda x, a, b: [x, x + a, b],
    "str(x + {a}) * 2": lambda x, a, b: str(x + a) * 2,
}


def triplet_task(kind: str, program: str, inputs: Sequence[str], outputs: Sequence[str]) -> Task:
    """An input is the text of f's arguments, and an output the `repr` of its result. Only induction has several."""
    code = f"```python\n{program}\n```"
    if kind == DEDUCTION:
        prompt = f"{code}\nWhat does f({inputs[0]}) return? Give the value in a block that opens with ```output."
        answer, block = outputs[0], "output"
    elif kind == ABDUCTION:
        prompt = (
            f"{code}\nFind arguments for which f returns {outputs[0]}. Give them in a block that opens with ```input."
        )
        answer, block = inputs[0], "input"
    else:
        shown = "\n".join(
            f"f({given}) == {result}" for given, result in zip(inputs, outputs[: len(outputs) // 2], strict=False)
        )
        prompt = f"{shown}\nWrite such a function f, in a block that opens with ```python."
        answer, block = program, "python"
    task = row(
        prompt, answer, f"```{block}\n{answer}\n```", kind, program=program, inputs=[*inputs], outputs=[*outputs]
    )
    return replace(task, id=task_id(prompt, answer))


@dataclass
class Triplets(Drawn):
    """Functions of one line, with a task of each kind."""

    examples: Count = 0
    name = "code_triplets"

    def make(self, rng: random.Random) -> Task:
        (expression, function), kind = rng.choice(list(_EXPRESSIONS.items())), rng.choice(KINDS)
        a, b, inputs = rng.randint(1, 20), rng.randint(2, 5), rng.sample(range(30), 10 if kind == INDUCTION else 1)
        program = f"def f(x):\n    return {expression.format(a=a, b=b)}"
        return triplet_task(kind, program, list(map(str, inputs)), [repr(function(x, a, b)) for x in inputs])
