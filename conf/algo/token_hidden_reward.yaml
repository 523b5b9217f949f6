# Token hidden reward: tokens are weighted by their influence on the group's successes (unconfirmed)
# paper: Deng et al. 2025, arXiv 2510.03669
# checked: UNCONFIRMED: the abstract and a third party's notes. The threshold's exact form is Baton's
defaults:
  - _base
  - _self_
  - override modifiers: [token_hidden_reward]
