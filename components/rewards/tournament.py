"""ArenaRL's tournament (Zhang et al. 2026)."""

import itertools
from collections.abc import Container, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from components.judges.question import Question, Verdict
from components.rewards.base import by_group
from components.rewards.judged import Judged
from components.rewards.rows import said
from components.types import Episode, Score

Match = tuple[int, int]
Bracket = Generator[list[Match], list[float], list[float]]
"""Yields a round's matches, is sent the first player's share of each, and returns the rewards."""

_SHARES = {"A": 1.0, "tie": 0.5, "B": 0.0}


@dataclass(frozen=True)
class TournamentRank(Judged):
    """R = 1 - rank / (G - 1). All play the group's first, which seeds a knockout of the best against the worst.

    The rank is by the round reached, then by the mean score. A match is judged in both orders. A response that the
    judge refuses to read loses its matches, and earns 0.
    """

    instructions: str = "Which response does better what the prompt asks?"

    min_samples = 2

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        groups = list(by_group(episodes))
        rewards: dict[int, list[float]] = {}
        verdicts: list[list[Verdict]] = [[] for _ in groups]
        brackets = {number: bracket(len(group)) for number, group in enumerate(groups) if len(group) > 1}
        refusals: list[dict[int, Verdict]] = [{} for _ in groups]
        rounds = {number: next(each) for number, each in brackets.items()}
        while rounds:  # All groups play their rounds together, so that the judge is kept busy.
            asked = [self._questions(groups[number], matches) for number, matches in rounds.items()]
            answers = iter(self.judge.verdicts([question for questions in asked for question in questions]))
            for number, questions in zip(list(rounds), asked, strict=True):
                verdicts[number] += (own := list(itertools.islice(answers, len(questions))))
                if any(verdict.refused for verdict in own) and not refusals[number]:
                    verdicts[number] += (alone := self._read_alone(groups[number]))
                    refusals[number] = {player: verdict for player, verdict in enumerate(alone) if verdict.refused}
                try:
                    rounds[number] = brackets[number].send(_shares(rounds[number], own, refusals[number]))
                except StopIteration as ended:
                    rewards[number] = ended.value
                    del rounds[number]
        return [
            score
            for number, group in enumerate(groups)
            for score in _scores(group, rewards.get(number), verdicts[number], refusals[number])
        ]

    def _read_alone(self, group: Sequence[Episode]) -> list[Verdict]:
        """Judge each response against itself, which shows whose text the judge refuses."""
        return self.judge.verdicts(self._questions(group, [(player, player) for player in range(len(group))])[::2])

    def _questions(self, group: Sequence[Episode], matches: Sequence[Match]) -> list[Question]:
        prompt = {"prompt": group[0].task.prompt_text}
        return [
            Question(self.instructions, prompt | {"A": said(group[first]), "B": said(group[second])}, list(_SHARES))
            for match in matches
            for first, second in (match, match[::-1])
        ]


def bracket(size: int) -> Bracket:
    scores: list[list[float]] = [[] for _ in range(size)]

    def play(matches: list[Match]) -> Generator[list[Match], list[float], list[float]]:
        shares = yield matches
        for (first, second), share in zip(matches, shares, strict=True):
            scores[first].append(share)
            scores[second].append(1 - share)
        return shares

    yield from play([(player, 0) for player in range(1, size)])
    alive, reached = sorted(range(size), key=lambda player: -fmean(scores[player])), [0] * size
    while len(alive) > 1:
        byes = (1 << (len(alive) - 1).bit_length()) - len(alive)  # The best seeds sit out until a power of 2 is left.
        playing = alive[byes:]
        matches = list(zip(playing[: len(playing) // 2], reversed(playing), strict=False))
        shares = yield from play(matches)
        alive = alive[:byes] + [match[share < 0.5] for match, share in zip(matches, shares, strict=True)]
        for player in alive:
            reached[player] += 1
    if len({share for own in scores for share in own}) == 1:  # Only ties, so the bracket's order means nothing.
        return [0.5] * size
    standing = [(reached[player], fmean(scores[player])) for player in range(size)]
    ranks = [sum(other > own for other in standing) + (standing.count(own) - 1) / 2 for own in standing]
    return [1 - rank / (size - 1) for rank in ranks]


def _shares(matches: Sequence[Match], verdicts: Sequence[Verdict], refused: Container[int]) -> list[float]:
    """The first player's share of each match, which has one verdict for each order."""
    shares = []
    for (first, second), forth, back in zip(matches, verdicts[::2], verdicts[1::2], strict=True):
        if first in refused or second in refused:
            shares.append((1 + (second in refused) - (first in refused)) / 2)
        else:
            shares.append((_SHARES[forth.choice or "tie"] + 1 - _SHARES[back.choice or "tie"]) / 2)
    return shares


def _scores(
    group: Sequence[Episode],
    rewards: Sequence[float] | None,
    verdicts: Sequence[Verdict],
    refusals: Mapping[int, Verdict],
) -> list[Score]:
    """Equal responses share their rewards. One failed match leaves the whole group unscored."""
    if rewards is None:
        return [Score(None, detail="a tournament needs two responses or more")]
    texts = [said(episode) for episode in group]
    shared = [fmean(reward for other, reward in zip(texts, rewards, strict=True) if other == text) for text in texts]
    failed = next((verdict for verdict in verdicts if verdict.choice is None and not verdict.refused), None)
    tokens = [sum(verdict.tokens for verdict in verdicts)] + [0] * (len(group) - 1)
    scores = []
    for player, spent in enumerate(tokens):
        reward = 0.0 if player in refusals else shared[player]
        score = Score(reward, parts={"win_rate": reward} if len(group) == 2 else {}, judge_tokens=spent)
        cause = failed or refusals.get(player)
        scores.append(replace(cause, tokens=0).applied_to(score) if cause else score)
    return scores
