# Sample, keep what is correct, train on it, and again
# paper: Xiong et al. 2025, arXiv 2504.11343
# checked: a third party's copy of the authors' script
# deviation: There are two rounds over all of another data set. algo=raft does a round in every step, as the paper does.
base: {model.path: Qwen/Qwen2.5-Math-1.5B, sampling.max_tokens: 3072, optim.lr: 1.0e-6}
stages:
  sample: {command: eval, data: dapo_math_17k, eval.split: train, eval.samples: 4, eval.keep: correct}
  train: {algo: sft, data.path: "@sample/samples.jsonl", batch.prompts: 256, steps: 50}
  sample_again: {command: eval, model.path: "@train", data: dapo_math_17k, eval.split: train, eval.samples: 4, eval.keep: correct}
  train_again: {algo: sft, model.path: "@train", data.path: "@sample_again/samples.jsonl", batch.prompts: 256, steps: 50}
small:
  base: {model: tiny, sampling.max_tokens: 4, steps: 30, eval.every: 30}
  stages:
    sample: {command: eval, data: toy, eval.split: train, eval.problems: 1000, eval.samples: 16, eval.keep: correct}
    train: {algo: sft, data.path: "@sample/samples.jsonl"}
    sample_again: {command: eval, model.path: "@train", data: toy, eval.split: train, eval.problems: 1000, eval.samples: 4, eval.keep: correct}
    train_again: {algo: sft, model.path: "@train", data.path: "@sample_again/samples.jsonl", optim.lr: 3.0e-3}
