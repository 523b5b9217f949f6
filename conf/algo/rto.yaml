# RTO: PPO with a reward for each token from a DPO model: add algo.teacher.path
# paper: Zhong et al. 2024, arXiv 2404.18922
# checked: the authors' code
# deviation: PPO's settings are those of the preset ppo.
defaults:
  - ppo
  - /shaper@shapers: [dpo_tokens]
  - _self_

beta: 0.01
