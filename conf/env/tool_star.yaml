# Questions answered with both search and Python
# paper: Dong et al. 2025 (Tool-Star), arXiv 2505.16410
# checked: the authors' code
# deviation: BM25 retrieves, and the prompt is Baton's.
defaults:
  - _tools
  - _self_
  - override tools: [search, python]
  - override /reward@_global_.reward: tool_star

_suggests_:
  episode.max_turns: 5

_target_: components.envs.tool_use.ToolUse
format: tags
answer: boxed
usage: "{usage} Give the final answer in \\boxed{}."
examples:
  - - Where does Omar Redhill live?
    - "<search>Omar Redhill</search><result>Doc 1(Title: Omar Redhill) Omar Redhill is a tailor in Riga.</result> \\boxed{Riga}"
tools:
  search:
    sample: {_target_: components.data.generated.knowledge.corpus} # searched where there is no path
