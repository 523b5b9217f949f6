# Maths with Python in a sandbox, in up to five turns
# paper: Xue et al. 2025 (SimpleTIR), arXiv 2509.02479
# checked: void turns, which end the episode, against the authors' code
# deviation: Code stands between tags, keeps its variables, and cannot give the final answer. The prompt is Baton's.
defaults:
  - _tools
  - _self_
  - override tools: [python]
  - override /data@_global_.data: products

_suggests_:
  episode.max_turns: 5

_target_: components.envs.tool_use.ToolUse
format: tags
answer: boxed
usage: "{usage} Give the final answer in \\boxed{}."
examples:
  - ["What is 412 * 57?", "<python>print(412 * 57)</python><result>23484</result> The answer is \\boxed{23484}."]
  - ["What is 9051 - 768?", "<python>print(9051 - 768)</python><result>8283</result> The answer is \\boxed{8283}."]
