# Tool calls with the right names and arguments (ToolRL)
# paper: Qian et al. 2025, arXiv 2504.13958
# checked: the authors' code
# deviation: The format asks for nothing but tagged blocks, and for no thinking.
defaults:
  - _self_
  - override /data@_global_.data: tool_calls

_target_: components.rewards.tool_call_match.ToolCallMatch
