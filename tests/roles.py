"""Methods with further models or a search: settings under which they act in a tiny run, and scripted stand-ins."""

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from components.envs.base import Answer
from components.models.role import Role, as_task
from components.rewards.base import Reward
from components.rollouts.preference_pairs import as_pair
from components.types import AuxiliaryBatch, Episode, Score, StopReason
from components.types.needs import Need
from tests.judges import save_scoring_model
from tests.plans import TEXT, Scripted, said
from tests.small_models import save_small_model

SMALL_SETTINGS = {
    "archer": ["rollout.critic_updates=2", "rollout.policy_updates=2", "rollout.turns=3", "algo.train_policy_from=2"],
    "sweet_rl": ["rollout.critic_steps=1", "rollout.actions=4", "rollout.pairs=2"],
    "rlgf": [],
    "aggrevated": [],
    "lols": ["rollout.ppo_plus_share=0.5"],
    "d2lols": ["rollout.switch_step=1"],
    "think_tuning": ["guidance.teacher_tokens=4"],
    "absolute_zero": ["rollout.attempts=2"],
    "search_self_play": ["rollout.min_words=1", "rollout.min_searches=0"],
    "sws": [
        "rollout.first_step=1",
        "rollout.problems=2",
        "rollout.votes=2",
        "rollout.problem_tokens=6",
        "rollout.embedder.path=@",
    ],
    "spar": ["rollout.votes=3", "rollout.width=2", "rollout.depth=2", "rollout.critique_tokens=3"],
    "one_shot_cft": ["rollout.solutions=6", "rollout.critiques=2", "rollout.critique_tokens=4"],
    "novelty": ["shaper.novelty.embedder=null"],
    "deep_search": ["rollout.node_tokens=2", "rollout.width=3", "rollout.cache_below=0.6"],
    "nlpo": ["rollout.min_tokens=3", "rollout.top_p=0.7", "models.mask.copies_policy_every=2"],
    "vas": [],
    "grace": ["rollout.embedder.path=@"],
    "step_q": ["rollout.iterations=3", "rollout.width=3"],
}
"""By the name of a rollout strategy, a guidance or a shaper. `@` stands for the folder of a small embedding model."""


def small_settings(name, folder):
    words = SMALL_SETTINGS.get(name, [])
    if any("@" in word for word in words) and not (folder / "embedder").exists():
        save_scoring_model("", folder / "embedder")
    return [word.replace("@", str(folder / "embedder")) for word in words]


def save_foreign_model(folder, words=()):
    """A small model whose tokenizer gives each byte another id than the tiny model's does.

    Each of `words` is one token, in the place of a byte that ASCII text does not have.
    """
    symbols = [*words, *sorted(pre_tokenizers.ByteLevel.alphabet(), reverse=True)[len(words) :], "<|end|>"]
    tokenizer = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, merges=[]))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_tokens(list(words))
    save_small_model("qwen3", folder)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>").save_pretrained(folder)
    return folder


class TeachesAnother(Reward):
    """Rewards short responses, and has `models.other` prefer a text about each group's first episode to another."""

    roles = ("other",)

    def score(self, episodes):
        return [Score(1 / episode.length) for episode in episodes]

    def auxiliary_batches(self, sampled, kept, run_context):
        other = run_context.role("other")
        texts = [("yes " * group.episodes[0].length, f"no {len(group.episodes)}") for group in kept]
        pairs = [as_pair(*(other.encode(f"task {number}", text) for text in own)) for number, own in enumerate(texts)]
        return [AuxiliaryBatch(pairs, model="other"), AuxiliaryBatch(pairs[:2], model="other")]


class ScriptedRole(Role):
    """`say(prompt)` gives a response, and `read(episode)` a log-probability or a head's output, or one per token."""

    key, text = "scripted", TEXT

    def __init__(self, say=lambda prompt: "", read=lambda episode: 0.0):
        self.say, self.read, self.prompts = say, read, []

    def generate(self, prompts, seeds, max_tokens, temperature=1.0):
        tasks = list(map(as_task, prompts))
        self.prompts += [task.prompt_text for task in tasks]
        episodes = [said(self.say(task.prompt_text), task, reward=None) for task in tasks]
        for episode, seed in zip(episodes, seeds, strict=True):
            episode.seed, episode.stop_reason = seed, StopReason.STOP
        return episodes

    def outputs(self, episodes, wanted=Need.LOGPROBS):
        found = [np.asarray(self.read(episode), float) for episode in episodes]
        found = [each if each.ndim else np.full(own.length, each) for each, own in zip(found, episodes, strict=True)]
        return [each[:, None] if wanted is Need.VALUES and each.ndim == 1 else each for each in found]


class WithRoles(Scripted):
    def __init__(self, *arguments, roles=None, samplers=None, **options):
        super().__init__(*arguments, **options)
        self.role, self.of, self.single_turn = (roles or {}).__getitem__, (samplers or {}).__getitem__, self
        self.discarded = []

    def discard(self, episodes):
        self.discarded += episodes

    def hinted_prompt(self, episode, hint):
        return TEXT.tokens(episode.task.prompt_text + hint)


def text_of(episode: Episode):
    """All that a model reads of it."""
    return TEXT.decode(episode.tokens)


def answered(asking, say):
    """Run an environment's generator, with `say(ask)` as the other models' text."""
    answer = None
    try:
        while True:
            text = say(asking.send(answer))
            answer = Answer(text, len(text))
    except StopIteration as end:
        return end.value
