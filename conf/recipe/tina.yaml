# Tina: GRPO on a LoRA adapter of a small reasoning model
# paper: Wang et al. 2025, arXiv 2504.15777
# checked: the authors' configs; the KL weight and the batch are not confirmed
# deviation: The adapter has no dropout.
stages:
  rl:
    {model.path: deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B, data: hub, data.name: knoveleng/open-rs, model.max_prompt_tokens: 512,
     sampling.max_tokens: 3584, sampling.temperature: 0.7, batch.samples: 6, algo.beta: 0.04, optim.lr: 1.0e-6, optim.schedule: cosine,
     optim.final_lr_share: 0.1, batch.prompts: 8, steps: 1500, optim.warmup: 150, model.lora.rank: 32, model.lora.alpha: 128,
     reward: sum, reward.weights.math: 2.0, reward.weights.format: 1.0, reward.parts.format.preset: think}
small:
  base: {model: tiny, data: toy, steps: 30, eval.every: 30}
  stages:
    rl: {model.lora.rank: 32, model.lora.alpha: 128, algo.beta: 0.04, optim.lr: 1.0e-3}
