# Tülu 3: supervised training, length-normalised DPO, then PPO on verifiable rewards
# paper: Lambert et al. 2024, arXiv 2411.15124
# checked: the authors' commands for the rates, batches and lengths; the step counts are estimates
# deviation: No chat template is added: give model.chat_template Tülu's. RL is on its GSM8K part alone, with a reward of 1 and a critic from the policy.
base: {hardware.strategy: fsdp, data: hub, data.bad_rows: skip, optim.schedule: linear}
stages:
  sft:
    {algo: sft, model.path: meta-llama/Llama-3.1-8B, model.chat_template: none, data.name: allenai/tulu-3-sft-mixture,
     model.max_prompt_tokens: 4096, sampling.max_tokens: 4096, batch.prompts: 128, steps: 14680, optim.lr: 5.0e-6, optim.warmup: 440}
  dpo:
    {algo: dpo, model.path: "@sft", data.name: allenai/llama-3.1-tulu-3-8b-preference-mixture, algo.loss.per_token: true,
     algo.loss.beta: 5.0, sampling.max_tokens: 2048, batch.prompts: 128, steps: 2130, optim.lr: 5.0e-7, optim.warmup: 213}
  rlvr:
    {algo: ppo, model.path: "@dpo", data.name: allenai/RLVR-GSM, algo.beta: 0.05, sampling.max_tokens: 2048, batch.prompts: 224,
     batch.samples: 1, steps: 450, optim.lr: 3.0e-7}
small:
  base: {model: tiny, data: toy, steps: 30, eval.every: 30}
  stages:
    sft: {algo: sft, steps: 15}
    dpo: {algo: dpo, model.path: "@sft", algo.loss.per_token: true, algo.loss.beta: 5.0, optim.lr: 1.0e-3, steps: 15}
    rlvr: {algo: ppo, model.path: "@dpo", algo.beta: 0.01, optim.lr: 2.0e-3}
