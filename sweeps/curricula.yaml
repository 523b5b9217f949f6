# Curricula against uniform at equal generated tokens, on a toy task of mixed difficulty
# python run.py sweep=curricula
type: adastop

base:
  model: tiny
  data: toy
  data.digits: [1, 2, 3, 4]
  reward: exact
  sampling.max_tokens: 5
  steps: 1000 # The budget ends a run first.
  token_budget: 40000
  eval.every: 10
  checkpoint.every: 0
  checkpoint.keep_best: false

space:
  curriculum: [uniform, easy_to_hard, bandit_curriculum, greedy_failure, no_positive_resampling]

objective: eval/pass_at_1
seeds_per_round: 5
max_rounds: 2 # five seeds alone can never tell five methods apart, so undecided ones get five more
parallel: 25
