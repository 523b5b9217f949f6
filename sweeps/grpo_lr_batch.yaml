# Learning rate and batch shape for GRPO
# python run.py sweep=grpo_lr_batch model=qwen2.5-1.5b data=gsm8k hardware=slurm
base:
  algo: grpo

# A larger batch also costs more per step: trials.csv gives each trial's GPU-hours beside its score.
space:
  optim.lr: {low: 2.0e-7, high: 3.0e-5, log: true}
  batch.prompts: [8, 16, 32]
  batch.samples: [4, 8, 16]
  batch.updates: [1, 2, 4]

objective: eval/pass_at_1
sampler: tpe
pruner: {name: median, n_warmup_steps: 20}
trials: 32
parallel: 8
final_seeds: 3
