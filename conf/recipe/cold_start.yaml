# Supervised training on worked solutions, then GRPO (after DeepSeek-R1)
# paper: DeepSeek-AI 2025, arXiv 2501.12948
# checked: third parties' copies of the paper, for the rates, batches, KL weight and reference
# deviation: Its model and data are not public in that form, so open ones stand in, at a tenth of the length. There is no language reward, and the clip is 0.2.
base: {model.path: Qwen/Qwen2.5-Math-7B, hardware.strategy: fsdp, sampling.max_tokens: 3072}
stages:
  sft: {algo: sft, data: gsm8k, steps: 110, batch.prompts: 128, optim.lr: 5.0e-5, optim.schedule: cosine, optim.final_lr_share: 0.1}
  rl:
    {model.path: "@sft", data: dapo_math_17k, steps: 500, batch.prompts: 512, batch.samples: 16, batch.updates: 16, optim.lr: 3.0e-6,
     algo.beta: 0.001, algo/reference: reset, algo.reference.every: 25, algo.reference.restarts_optimiser: false}
small:
  base: {model: tiny, data: toy, steps: 30, eval.every: 30}
  stages:
    sft: {algo: sft, steps: 15}
    rl: {model.path: "@sft", algo.beta: 0.001, optim.lr: 3.0e-3}
