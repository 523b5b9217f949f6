# Guidance on a toy task in which plain GRPO never earns a reward: each answer begins with letters
# python run.py sweep=guidance
type: adastop

base:
  model: tiny
  data: toy
  data.lead: is
  reward: exact
  sampling.max_tokens: 5
  batch.samples: 8
  steps: 1000 # The budget ends a run first.
  token_budget: 70000
  eval.every: 25
  checkpoint.every: 0
  checkpoint.keep_best: false

space:
  guidance: [none, irt_hint, hybrid_policy, interleaved_sft]

objective: eval/pass_at_1
seeds_per_round: 5
max_rounds: 1
parallel: 20
