# AceReason: maths at growing lengths, then code
# paper: Chen et al. 2025, arXiv 2505.16400
# checked: the abstract and third parties' notes; the rates, batches and step counts are not confirmed
# deviation: Its code data is not public, so an open set stands in.
base:
  {model.path: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B, hardware.strategy: fsdp, algo/aggregation: token_mean, batch.prompts: 128,
   batch.samples: 16, sampling.max_tokens: 32768}
stages:
  maths:
    {data: hub, data.name: nvidia/AceReason-Math, optim.lr: 1.0e-6, steps: 2000, curriculum: staged,
     curriculum.stages.short: {length: 0.25, samples: 8, steps: 1200}, curriculum.stages.longer: {length: 0.5, steps: 400},
     curriculum.stages.hard: {length: 0.75, steps: 200}, curriculum.stages.longest: {max_pass_rate: 0.375}}
  code:
    {model.path: "@maths", reward: code, reward.all_or_nothing: true, reward.sandbox.timeout: 60, data: hub,
     data.name: agentica-org/DeepCoder-Preview-Dataset, data.subset: taco, optim.lr: 5.0e-6, steps: 500}
small:
  base: {model: tiny, algo/aggregation: token_mean}
  stages:
    maths: {data: toy, curriculum: staged, steps: 30, eval.every: 30}
    code: {model.path: "@maths", reward: code, data: code, steps: 2, batch.prompts: 2, batch.samples: 2, eval.problems: 4}
