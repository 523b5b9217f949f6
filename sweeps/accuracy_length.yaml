# Accuracy against response length: the Pareto front of the two
# python run.py sweep=accuracy_length model=qwen2.5-1.5b data=gsm8k hardware=slurm
base:
  eval.max_tokens: 512 # the same for all, so that a short answer was learned and not cut off

space:
  sampling.max_tokens: {low: 64, high: 512, step: 64}
  algo/aggregation: [seq_mean_token_mean, token_mean, token_sum_const]
  optim.lr: {low: 5.0e-7, high: 1.0e-5, log: true}

objective:
  eval/pass_at_1: maximize
  eval/length: minimize
sampler: {name: nsga2, population_size: 8}
trials: 32
parallel: 8
final_seeds: 3
