"""Episodes and groups made by hand."""

import random

from components.types import Author, Episode, Group, Score, Task

TASK = Task("task", "prompt", "1")


def episode(prompt=(1,), response=(2,), reward=0.0, temperature=1.0, logprobs=None):
    made = Episode(TASK, score=Score(reward))
    made.append(prompt, Author.PROMPT)
    made.append_turn(response, logprobs or [-1.0] * len(response), temperature, [0] * len(response))
    return made


def group(*rewards, length=1):
    return Group(TASK, [episode(response=[2] * length, reward=reward) for reward in rewards])


def random_groups(rewards, seed=0, prompt_length=12, temperature=0.7):
    """Prompts with a common opening, and responses that begin alike, repeat, or are another's beginning."""
    rng = random.Random(seed)

    def tokens(count):
        return [rng.randrange(256) for _ in range(count)]

    opening, groups = tokens(5), []
    for row in rewards:
        prompt, first = opening + tokens(rng.randint(1, prompt_length)), tokens(9)
        responses = [first, first[:3] + tokens(4), first, first[:1], *(tokens(rng.randint(1, 12)) for _ in row)]
        groups.append(
            Group(
                TASK, [episode(prompt, said, reward, temperature) for said, reward in zip(responses, row, strict=False)]
            )
        )
    return groups
