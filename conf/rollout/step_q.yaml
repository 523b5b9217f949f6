# Train a Q model on pairs of actions from tree search, for decoder=step_q
# paper: Zhai et al. 2024, arXiv 2409.09345
# checked: the authors' code
# deviation: Selection is plain UCT, where the code divides a node's mean by its visits again.
# deviation: The policy plays each rollout. The depth is episode.max_turns, and the Q model is updated after each batch of searches.
_suggests_:
  models.q_model.loss: dpo
  models.q_model.aggregation: seq_sum_token_mean
  models.q_model.loss.beta: 0.05
  models.q_model.generates: false

_target_: components.rollouts.step_q.StepQSearch
iterations: 70
width: 5
