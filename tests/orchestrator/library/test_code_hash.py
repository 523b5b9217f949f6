import pytest

from orchestrator.library.code_hash import code_hash, ignoring_changes_to

CELL = '''
import functools, re
import baton

SCALE, WEIGHTS, API_KEY, seen, calls, cache = 2, {"a": 1}, "abcdefgh12345678", [], 0, {}
PATTERN = re.compile("a+")

@functools.cache
def helper(text):
    return len(text) + 1

class Mine(baton.Reward):
    def __init__(self, weight):
        self.weight, self.count, self.log = weight, 0, []

    def score(self, episodes):
        self.count += 1
        self.log.append(episodes)
        return self.weight * 3

def make(bonus, inner):
    def reward(response, floor=0):
        """Says what it does."""
        global calls
        calls += 1
        seen.append(API_KEY)
        cache[response] = inner.score([])
        return SCALE * WEIGHTS["a"] * helper(response) + bonus + floor + bool(PATTERN.match(response)) + 0.5
    return reward

reward = [make(7, Mine(5)), baton.rewards.ExactReward(ignore_case=True)]
'''


def defined(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["reward"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("+ 0.5", "+ 0.6"), ("+ bonus", "- bonus"), ("= 2,", "= 3,"), ('"a": 1', '"a": 2'), ("a+", "b+")],
        *[("+ 1\n", "+ 2\n"), ("* 3", "* 4"), ("make(7", "make(8"), ("Mine(5)", "Mine(6)"), ("floor=0", "floor=1")],
        ("ignore_case=True", "ignore_case=False"),
    ],
)
def test_an_edit_that_can_change_a_score_changes_the_hash(old, new):
    assert old in CELL and code_hash(defined(CELL.replace(old, new))) != code_hash(defined(CELL))


@pytest.mark.parametrize(
    ("old", "new"),
    [("Says what", "Tells what"), ("import baton", "# A comment.\nimport baton"), ("abcdefgh", "hgfedcba")],
)
def test_comments_and_secrets_do_not_count(old, new):
    assert old in CELL and code_hash(defined(CELL.replace(old, new))) == code_hash(defined(CELL))


def test_what_the_code_itself_changes_does_not_count():
    reward = defined(CELL)
    before = code_hash(reward)
    reward[0]("text")
    assert code_hash(reward) == before


def test_a_change_that_the_bytecode_does_not_show_is_known_from_the_run():
    reward = defined("import heapq\nbest = []\ndef reward(response):\n    heapq.heappush(best, response)")
    before = code_hash(reward)
    with ignoring_changes_to([reward]):
        reward("text")
    assert code_hash(reward) == before
