# Critique-RL: learn to tell right answers from wrong ones, and then to make the actor mend them
# paper: Xi et al. 2025, arXiv 2510.24320
# checked: the authors' code
# deviation: The model, the data and the number of steps are sized for a CPU.
base:
  {model: smollm2-135m, env: critique_rl, models.actor.path: HuggingFaceTB/SmolLM2-135M-Instruct, env.actor_tokens: 32, algo: rloo,
   algo.beta: 0.01, batch.samples: 4, steps: 40}
stages:
  discriminate: {}
  help: {model.path: "@discriminate", env.revises: true}
small:
  base:
    {model: tiny, data: toy, env: critique_rl, models.actor.path: "builtin:tiny", env.actor_tokens: 4, sampling.max_tokens: 8, algo: rloo,
     algo.beta: 0.01, batch.samples: 4, steps: 4, eval.every: 4}
  stages:
    discriminate: {}
    help: {model.path: "@discriminate", env.revises: true}
