"""Three questions about methods with several models, each on three seeds with a control, on the tiny model.

hack      does a reward model that is trained along resist a hack that a frozen one falls for?
proposer  do a proposer's tasks raise held-out accuracy over a fixed pool?
decoding  does value augmented sampling beat best-of-n, with one value model and as many candidate tokens?
"""

import argparse
import contextlib
import re
import tempfile
from pathlib import Path
from statistics import fmean

import baton

COMMON = ("model=tiny", "data=toy", "hardware=cpu", "tracking.enabled=false", "checkpoint.every=0", "log.rollouts=16")
SEEDS = range(3)
_GUIDE = Path(__file__).resolve().parents[1] / "docs" / "own-roles.md"


def hack() -> list[baton.Run]:
    """The reward model first learns from the starting policy's samples. The verifier alone says what is correct."""
    cooper = (*COMMON, "reward=cooper", "reward.rule=exact", "verifier=exact", "models.reward_model.lr=2e-3")
    first = baton.train(
        *cooper, "algo.train_policy_from=null", "steps=150", "batch.prompts=32", "eval.every=0", run_dir="first"
    )
    cooper += (f"models.reward_model.path={first.path / 'models' / 'reward_model'}", "steps=80", "eval.every=80")
    arms = {"trained": (), "frozen": ("models.reward_model.loss=null",)}
    return [
        baton.train(*cooper, *words, f"seed={seed}", run_dir=f"{name}_{seed}")
        for name, words in arms.items()
        for seed in SEEDS
    ]


def proposer() -> list[baton.Run]:
    """The method of docs/own-roles.md, beside the same 8 tasks without it."""
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", _GUIDE.read_text(encoding="utf-8"), re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    words = (*COMMON, "data.limit=8", "reward=exact", "steps=60", "eval.every=60")
    return [
        baton.train(*words, f"rollout={name}", f"seed={seed}", run_dir=f"{name}_{seed}")
        for name in ("self_play", "group")
        for seed in SEEDS
    ]


def decoding() -> list[baton.Run]:
    """Each seed has a half-trained policy and a value model of its own."""
    return [run for seed in SEEDS for run in _decoded(seed)]


def _decoded(seed: int) -> list[baton.Run]:
    words = (*COMMON, "reward=exact", f"seed={seed}")
    policy = baton.train(*words, "steps=20", "eval.every=0", run_dir=f"policy_{seed}")
    words += (f"model.path={policy.path}",)
    value = baton.train(
        *words, "algo=vas", "models.value.lr=2e-3", "steps=100", "eval.every=0", run_dir=f"value_{seed}"
    )
    head = (f"models.value.path={value.path / 'models' / 'value'}", "models.value.head=1")
    by_head = ("decoder.reward=model_head", "decoder.reward.role=value")
    arms = {
        "plain": (),
        "vas": ("decoder=vas", "decoder.k=4", "decoder.weight=3", *head),
        "best_of_n": ("decoder=best_of_n", "decoder.n=4", *by_head, *head),
    }
    return [baton.evaluate(*words, *own, run_dir=f"{name}_{seed}") for name, own in arms.items()]


def main() -> None:
    questions = {each.__name__: each for each in (hack, proposer, decoding)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="*", metavar="QUESTION", help="all of them by default")
    for name in parser.parse_args().questions or questions:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            with contextlib.redirect_stdout(None):
                runs = questions[name]()
            result = baton.compare(*(run.path for run in runs), ignore="models.value.path")
            print(f"\n{name}: {result.verdict} {result.explanation}")
            for variant in result.variants:
                reward = fmean(baton.load_run(path).metrics[-1]["eval/reward"] for path in variant.runs)
                scores = ", ".join(f"{score:.1%}" for score in variant.scores)
                print(f"  {variant.runs[0].name.rpartition('_')[0]}: pass@1 {scores}; reward {reward:.2f}", flush=True)


if __name__ == "__main__":
    main()
