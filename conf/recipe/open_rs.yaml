# Open-RS: GRPO with a cosine length reward on a small reasoning model
# paper: Dang and Ngo 2025, arXiv 2503.16219
# checked: two third parties' replicas; the KL weight is not confirmed
# deviation: There is no format reward beside the cosine one.
stages:
  rl:
    {model.path: deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B, data: hub, data.name: knoveleng/open-rs, model.max_prompt_tokens: 512,
     sampling.max_tokens: 3584, sampling.temperature: 0.7, batch.samples: 6, algo.beta: 0.04, optim.lr: 1.0e-6, optim.schedule: cosine,
     optim.final_lr_share: 0.1, batch.prompts: 12, steps: 500, optim.warmup: 50, shaper: [cosine_length]}
small:
  base: {model: tiny, data: toy, steps: 30, eval.every: 30}
  stages:
    rl: {shaper: [cosine_length], algo.beta: 0.04}
