# The F1 of a boxed answer, with a bonus for using both tools; for env=tool_star
# paper: Dong et al. 2025 (Tool-Star), arXiv 2505.16410
# checked: the authors' code
# deviation: Think and answer tags are not required, and the self-critic DPO phase is not built.
defaults:
  - _self_
  - override /data@_global_.data: knowledge

_target_: components.rewards.search_agents.ToolStar
bonus: 0.1
