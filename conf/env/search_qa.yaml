# Questions answered by searching a corpus, in up to four searches
# paper: Jin et al. 2025 (Search-R1), arXiv 2503.09516
# checked: tags, the form of results and the reminder against the authors' code
# deviation: BM25 retrieves, not a dense model. The prompt and the reminder are reworded, and have an example. Results that are too long lose their middle.
defaults:
  - _tools
  - _self_
  - override tools: [search]
  - override /reward@_global_.reward: qa
  - override /data@_global_.data: knowledge

_suggests_:
  episode.max_turns: 5

_target_: components.envs.tool_use.ToolUse
format: tags
result: "\n\n<information>{result}</information>\n\n"
answer: tagged
usage: >-
  Answer the question. You can reason inside <think> and </think>. To look something up, write <search>query</search>,
  and the best passages follow between <information> and </information>. Search as often as you need. Then give only
  the answer, as in <answer>Beijing</answer>.
examples:
  - - Where does Omar Redhill live?
    - "<search>Omar Redhill</search>\n\n<information>Doc 1(Title: Omar Redhill) Omar Redhill is a tailor in Riga.</information>\n\n<answer>Riga</answer>"
reminder: "That was neither a search nor an answer. Write <search>query</search> or <answer>answer</answer>."
tools:
  search:
    sample: {_target_: components.data.generated.knowledge.corpus} # searched where there is no path
