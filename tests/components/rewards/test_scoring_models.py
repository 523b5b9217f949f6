import math

import pytest
import torch
import transformers
from pytest import approx

from components.errors import ConfigError
from components.judges.base import Judge
from components.judges.question import Question
from components.judges.spec import RewardModelSpec
from components.models.tiny import tiny_model
from components.rewards.exact import ExactReward
from components.rewards.mixture_of_judges import MixtureOfJudges
from components.rewards.reference_probability import ReferenceProbability
from components.rewards.regularized_relevance import RegularizedRelevance
from components.rewards.reward_model import ProcessReward, RewardModel
from components.types import Episode, Group
from tests.judges import save_scoring_model
from tests.plans import TEXT, Scripted, score, task


def alone(kind, folder, text):
    with torch.no_grad():
        return getattr(transformers, f"AutoModel{kind}").from_pretrained(folder)(torch.tensor([TEXT.tokens(text)]))[0][
            0
        ]


@pytest.mark.parametrize(("labels", "template"), [(1, True), (2, False)])
def test_a_reward_model_gives_what_transformers_gives_for_each_response_alone(tmp_path, labels, template):
    folder = save_scoring_model("ForSequenceClassification", tmp_path, labels, template)
    texts = ["a long response", "short", "", "x" * 600]
    scores = RewardModel(RewardModelSpec(folder)).score([Episode(task(), response=text) for text in texts])
    logits = [alone("ForSequenceClassification", folder, "t" + "\n" * template + text) for text in texts[:3]]
    expected = [float(each[0] if labels == 1 else each[1] - each[0]) for each in logits]
    assert [each.reward for each in scores[:3]] == approx(expected, abs=1e-5)
    assert [each.parts["cut_to_fit"] for each in scores] == [0, 0, 0, 1]


def test_a_model_without_a_trained_head_is_refused(saved_model):
    with pytest.raises(ConfigError, match=r"has no score\.weight"):
        score(RewardModel(RewardModelSpec(str(saved_model("llama")))), "a", task())


def test_a_process_model_scores_each_step_at_its_end(tmp_path):
    folder = save_scoring_model("ForTokenClassification", tmp_path, 2)
    found = score(ProcessReward(RewardModelSpec(folder), ExactReward(), weight=0.5), "ab\n\nAnswer: 1", task())
    good = alone("ForTokenClassification", folder, "tab\nAnswer: 1\n").softmax(dim=1)[[3, 13], 1].tolist()
    assert found.steps == ((3, approx(good[0], abs=1e-5)), (13, approx(good[1], abs=1e-5)))
    assert (found.reward, found.correct) == (approx(1 + 0.5 * min(good), abs=1e-5), True)


def test_relevance_by_hand_and_from_mean_embeddings(tmp_path):
    reward = RegularizedRelevance(RewardModelSpec(folder := save_scoring_model("", tmp_path)))
    # Six words, whose four trigrams are two different ones.
    assert reward.of_relevance(2, "a b a b a b", closed=False).reward == approx(2 * 6 / 100 * 2 / 4)
    assert reward.of_relevance(3.5, "a b", closed=True).reward == approx(5.12)
    prompt, answer, response = (alone("", folder, text).mean(dim=0) for text in ("t", "1", "a b"))
    assert score(reward, "a b", task(answer=None)).parts["relevance"] == approx(float(prompt @ response), rel=1e-4)
    assert score(reward, "a b", task()).parts["relevance"] == approx(float(answer @ response), rel=1e-4)


def test_a_local_judge_takes_the_likeliest_reply():
    question = Question("Which?", {"response": "x"}, ["1", "22", "a"])
    prompt = TEXT.tokens(question.prompt(explain=False) + f'{{"{question.key}": "')
    likelihoods = {}
    for choice in question.choices:
        tokens = torch.tensor(prompt + TEXT.tokens(f'{choice}"}}'))
        logprobs = tiny_model(0)(tokens[None]).logits[0, :-1].log_softmax(dim=1).gather(1, tokens[1:, None])
        likelihoods[choice] = logprobs[len(prompt) - 1 :].sum().item()
    assert Judge("builtin:tiny").verdicts([question])[0].choice == max(likelihoods, key=likelihoods.get)


def test_the_mixture_of_judges_by_hand():
    reward = MixtureOfJudges(lambda response: len(response), {"polite": lambda response: "!" not in response})
    assert score(reward, "abc", task(solution="a")).reward == approx(1 / (1 + math.exp(-2)))
    assert score(reward, "ab!", task(solution="a")).reward == 0


def test_reference_probability_by_hand():
    def probabilities(episode):
        context = TEXT.decode(episode.tokens[: episode.prompt_length])
        assert TEXT.decode(episode.tokens[episode.prompt_length :]) == "42"
        return {"tgood<answer>": [0.9, 0.5], "tbad<answer>": [0.1, 0.1], "t<think> </think><answer>": [0.2, 0.4]}[
            context
        ]

    of, reward = task(answer="42"), ReferenceProbability()
    episodes = [Episode(of, response=text) for text in ("good<answer>7</answer>", "bad<answer>42</answer>", "42")]
    reward.measure([Group(of, episodes)], Scripted(read=probabilities))
    assert [each.reward for each in reward.score(episodes)] == approx([0.9 * (0.7 - 0.3) + 0.1, 0.1, 0])
