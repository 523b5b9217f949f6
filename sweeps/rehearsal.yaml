# A two-minute rehearsal on the tiny model: try your cluster settings with it
# python run.py sweep=rehearsal [hardware=slurm]
base:
  model: tiny
  data: toy
  steps: 30
  eval.every: 5
  eval.problems: 100

space:
  optim.lr: {low: 1.0e-4, high: 3.0e-2, log: true}
  algo: [grpo, rloo]

objective: eval/pass_at_1
sampler: {name: tpe, n_startup_trials: 4}
pruner: {name: median, n_startup_trials: 2}
trials: 8
parallel: 4
final_seeds: 2
