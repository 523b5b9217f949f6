# Algorithms over seeds, with more seeds until the comparison is decided
# python run.py sweep=algorithms "sweep.space.algo=[grpo, rloo]"
type: adastop

space:
  algo: [grpo, dr_grpo, rloo]

objective: eval/pass_at_1
seeds_per_round: 5
max_rounds: 3
parallel: 15
