# Self-play at Kuhn poker, evaluated against a random and an optimal player
# paper: Liu et al. 2025, arXiv 2506.24119
# checked: the authors' code, for the rewards
# deviation: A player's turns form one dialogue, and a move needs no box. Running into a limit counts as an invalid move, not as a draw. Replies are too short to reason in, unless you raise both limits.
defaults:
  - _self_
  - override /reward@_global_.reward: env
  - override /data@_global_.data: games
  - override /algo@_global_.algo: role_baseline

_suggests_:
  episode.max_turns: 1000
  episode.max_turn_tokens: 8
  sampling.max_tokens: 64

_target_: components.envs.games.kuhn_poker.KuhnPoker
explain: true # whether a player's first prompt has the rules
rounds: 5
