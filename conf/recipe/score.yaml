# SCoRe: learn to revise while the first attempt is held, then train both with a bonus for progress
# paper: Kumar et al. 2024, arXiv 2409.12917
# checked: a third party's code and notes; the weights, rates and batches are not confirmed
# deviation: Its model is not public, so an open one stands in, on GSM8K. The baseline is leave-one-out, and the second stage's reference is the first's result.
base:
  {model.path: Qwen/Qwen2.5-1.5B-Instruct, data: gsm8k, env: two_attempts, algo: rloo, algo.beta: 0.01, algo.kl_in: reward, algo/kl: k1,
   sampling.max_tokens: 2048, episode.max_tokens: 2200, batch.prompts: 128, batch.samples: 4, optim.lr: 5.0e-6, steps: 1500}
stages:
  revise: {env.first: 0, env.progress: 0, shaper: [first_turn_kl]}
  both: {model.path: "@revise"}
small:
  base:
    {model: tiny, data: toy, env: two_attempts, env.revise: "again", episode.max_turn_tokens: 1, algo: rloo, algo.beta: 0.01,
     algo.kl_in: reward, algo/kl: k1, steps: 20, eval.every: 20}
  stages:
    revise: {env.first: 0, env.progress: 0, shaper: [first_turn_kl]}
    both: {model.path: "@revise", env.progress: 0.5}
