# Supervised training, a reward model, then PPO against it
# paper: Huang et al. 2024, arXiv 2403.17031
# checked: the authors' code for PPO; the first two stages' settings are not confirmed
# deviation: Four updates share a batch instead of four epochs over it. The critic starts from the policy, and a missing stop token is not penalised.
base:
  {model.path: EleutherAI/pythia-1b-deduped, model.chat_template: none, model.max_prompt_tokens: 640, data: hub,
   optim.lr: 3.0e-6, optim.eps: 1.0e-5, optim.schedule: cosine, sampling.max_tokens: 128}
stages:
  sft: {algo: sft, data.name: trl-lib/tldr, batch.prompts: 128, steps: 912}
  reward: {algo: bradley_terry, model.path: "@sft", data.name: trl-lib/tldr-preference, batch.prompts: 64, steps: 1450}
  ppo:
    {algo: ppo, model.path: "@sft", reward: reward_model, reward.model.path: "@reward", data.name: trl-lib/tldr, verifier: none,
     algo.beta: 0.05, algo.advantage.lam: 0.95, algo.value_loss.eps: 0.2, batch.prompts: 512, batch.samples: 1, batch.updates: 4,
     sampling.max_tokens: 53, sampling.temperature: 0.7, steps: 1953}
small:
  base: {model: tiny, data: toy, steps: 30, eval.every: 30}
  stages:
    sft: {algo: sft, steps: 15}
    reward: {algo: bradley_terry, model.path: "@sft", optim.lr: 2.0e-3}
    ppo: {algo: ppo, model.path: "@sft", reward: reward_model, reward.model.path: "@reward", algo.beta: 0.05, optim.lr: 1.0e-3}
