import itertools
import math

import gymnasium
import pytest

from components.data.rounds import Rounds
from components.envs.attempts import TwoAttempts, UnaryFeedback
from components.envs.bandit import MetaBandit
from components.envs.games.kuhn_poker import EQUILIBRIUM, KuhnPoker, options, winnings
from components.envs.games.tic_tac_toe import TicTacToe, value
from components.envs.gym_adapter import GymAdapter
from components.errors import ConfigError, DataError
from components.rewards.exact import ExactReward
from components.rewards.math import MathReward
from components.types import StopReason
from tests.dialogues import play, saying
from tests.plans import TEXT, task


def rewards(episode):
    return [exchange.reward for exchange in episode.exchanges]


@pytest.mark.parametrize(
    ("replies", "expected", "correct"),
    [
        (["1"], [1], True),
        # 0.5³, less 0.5 × (1 - 2/3) for the repeated answer
        (["2", "", " 2", "1"], [0, -0.1, 0, 0.125 - 0.5 / 3], True),
        (["2", "3", "2", "2", "2"], [0, 0, 0, 0, -0.3], False),
    ],
)
def test_unary_feedback(replies, expected, correct):
    (episode,), _, _ = play(UnaryFeedback(ExactReward()), saying(*replies))
    assert (rewards(episode), episode.outcome.correct) == (pytest.approx(expected), correct)


@pytest.mark.parametrize(("replies", "expected"), [("21", [0, 11]), ("12", [1, -10]), ("11", [1, 1]), ("22", [0, 0])])
def test_two_attempts_pay_for_progress_and_hide_the_first_verdict(replies, expected):
    (episode,), _, _ = play(env := TwoAttempts(ExactReward()), saying(*replies))
    assert (rewards(episode), episode.exchanges[0].observed) == (expected, env.revise)


def test_running_out_of_tokens_is_no_way_around_a_spoiled_answer():
    (episode,), _, _ = play(TwoAttempts(ExactReward()), saying("1", "and so on"), most_sampled=5)
    assert (episode.stop_reason, rewards(episode)) == (StopReason.LENGTH, [1, -10])


@pytest.mark.parametrize(
    ("verifier", "expected"), [(MathReward(), [-0.1, 0.5]), (lambda response: response == "1", [0, 0.5])]
)
def test_a_reply_without_an_answer_costs_something_where_the_verifier_can_tell(verifier, expected):
    (episode,), _, _ = play(UnaryFeedback(verifier), saying("I do not know", "1"))
    assert rewards(episode) == expected


def test_a_player_cannot_stall_for_a_draw():
    episodes, _, _ = play(TicTacToe(), saying("5", "Let me think"), most_sampled=6)
    assert {each.role: each.outcome.reward for each in episodes} == {"X": 0.5, "O": -1.5}


def test_a_verifier_that_fails_leaves_the_episode_unscored():
    (episode,), _, _ = play(UnaryFeedback(lambda response: 1 / 0), saying("1"))
    assert (episode.stop_reason, episode.outcome.reward) == (StopReason.CRASHED, None)


def bandit(pays):
    env = MetaBandit(3, pays=pays)
    env.reset(task(), 0)
    env.means, env.draws = [0.0, 1.0, 4.0], [[0.5], [0.8] * 4, [0.0] * 3]
    return env


def test_meta_bandit():
    assert [bandit("strategic").step(arm).reward for arm in ("1", "I pull 2", "\\boxed{3}", "4")] == [0, 0.25, 1, -0.5]
    # At t = 8 the bounds are 0.5 + 0.72, 0.8 + 0.36 and 0.42.
    assert [bandit("algorithmic").step(arm).reward for arm in "123"] == [1, 0, 0]
    env = bandit("original")
    step = env.step("3")
    assert (step.reward, step.correct) == (env.draws[2][-1], True)
    assert step.observation.splitlines()[1] == "2: 4 pulls, mean 0.8"


@pytest.mark.parametrize(
    ("moves", "expected"),
    [("14253", {"X": 1, "O": -1}), ("123546879", {"X": 0, "O": 0}), ("11", {"X": 0.5, "O": -1.5}), ("0", {"X": -1.5})],
)
def test_each_seat_of_a_game_is_an_episode_with_its_own_reward(moves, expected):
    episodes, _, _ = play(TicTacToe(), saying(*moves))
    assert {each.role: each.outcome.reward for each in episodes} == expected
    assert [each.outcome.correct for each in episodes] == [reward == 1 for reward in expected.values()]
    assert ["".join(turn.action for turn in each.exchanges) for each in episodes] == [moves[::2], moves[1::2]][
        : len(expected)
    ]
    assert len({each.seed for each in episodes}) == len(expected)


def test_the_optimal_player_never_loses_at_tic_tac_toe_and_the_random_one_does():
    assert (value("123456789", 1), value("XO3456789", 1)) == (0, 1)
    tasks = Rounds(1, 120, 0, [], ["random", "optimal"]).load().validation
    episodes, _, _ = play(TicTacToe(), lambda context: context.rpartition("Free: ")[2][0], tasks)
    wins = {
        name: sum(each.outcome.parts.get(f"win_against_{name}", 0) for each in episodes)
        for name in ("random", "optimal")
    }
    assert (len(episodes), wins["optimal"]) == (120, 0) and wins["random"] > 20
    assert {each.role for each in episodes} == {"X", "O"}


def test_no_way_of_playing_beats_kuhn_pokers_equilibrium():
    def expected(moves, cards, seat, strategy):
        if not options(moves):
            return winnings(moves, *cards) * (1 - 2 * seat)
        mover = len(moves) % 2
        chance = strategy[moves, cards[mover]] if mover == seat else EQUILIBRIUM[moves][cards[mover]]
        passive, active = (expected((*moves, move), cards, seat, strategy) for move in options(moves))
        return (1 - chance) * passive + chance * active

    for seat, game_value in enumerate((-1 / 18, 1 / 18)):
        sets = [(moves, card) for moves in EQUILIBRIUM if len(moves) % 2 == seat for card in range(3)]
        strategies = (dict(zip(sets, bets, strict=True)) for bets in itertools.product((0, 1), repeat=len(sets)))
        deals = list(itertools.permutations(range(3), 2))
        best = max(math.fsum(expected((), cards, seat, each) for cards in deals) / 6 for each in strategies)
        assert best == pytest.approx(game_value)


def test_kuhn_poker_shows_a_player_only_its_own_card_and_counts_chips_over_the_rounds():
    # The first takes both rounds: the second folds to a bet, and then checks and folds to a bet.
    episodes, _, _ = play(KuhnPoker(explain=False, rounds=2), saying("bet", "1", "I check", "2", "fold"))
    assert {each.role: each.outcome.reward for each in episodes} == {"first": 1, "second": -1}
    first, second = (TEXT.decode(each.tokens) for each in episodes)
    assert "I fold. You win 1, and are at 1. I check. 1: check, 2: bet." in first
    cards = [text.split("Your card: ")[1][0] for text in (first, second)]
    assert cards[0] != cards[1] and first.count("card") == 2


def test_an_unknown_opponent_is_named_with_its_row():
    with pytest.raises(DataError, match="row t: the opponent 'best'"):
        TicTacToe().check([task(opponent="best")])


class Password(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Text(20)

    def reset(self, *, seed=None, options=None):
        return "Password?", {}

    def step(self, action):
        return "No.", float(action == "open"), action == "open", False, {"success": action == "open"}


def test_gymnasiums_interface_with_text_and_with_numbered_actions():
    (episode,), _, _ = play(GymAdapter(make=Password), saying("please", "<think>Hm.</think> open"))
    assert (episode.shown, rewards(episode), episode.outcome.correct) == ("Password?", [0, 1], True)
    lake = GymAdapter("FrozenLake-v1", arguments={"is_slippery": False})
    (episode,), _, _ = play(lake, saying("7", *"112122"))
    assert ([each.valid for each in episode.exchanges], episode.outcome.reward) == ([False] + [True] * 6, 1)
    with pytest.raises(ConfigError, match=r"Check env\.id"):
        GymAdapter("Nowhere-v0").start(TEXT)


def test_a_seat_may_be_blank_or_a_tables_float_and_is_otherwise_0_or_1():
    TicTacToe().check([task(seat=seat) for seat in (None, "", 0, "1", 1.0)])
    with pytest.raises(DataError, match="2 rows"):
        TicTacToe().check([task(seat=2), task(seat="01")])
