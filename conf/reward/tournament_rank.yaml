# A response's rank in a judged tournament (ArenaRL): add reward.judge.model
# paper: Zhang et al. 2026, arXiv 2601.06487
# checked: the authors' code
# deviation: The anchor is a sample, not the greedy response. The judge names a winner or a tie instead of scoring both.
# deviation: Equal standings and equal responses share their rank. The z-score is the advantage's.
defaults:
  - _self_
  - _judge@judge
  - override /data@_global_.data: writing

_target_: components.rewards.tournament.TournamentRank
judge: {} # its keys are in reward/_judge.yaml
instructions: Which response does better what the prompt asks?
