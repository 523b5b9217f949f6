# search_qa in which the policy judges each result
# paper: Li et al. 2025 (ReSeek), arXiv 2510.00568
# checked: the authors' code
# deviation: BM25 retrieves, and the prompt is Baton's. A result that is judged useless stays in the dialogue.
defaults:
  - _tools
  - _self_
  - override tools: [search]
  - override /reward@_global_.reward: reseek

_suggests_:
  episode.max_turns: 5

_target_: components.envs.tool_use.ToolUse
format: tags
result: "\n\n<information>{result}</information>\n\n"
answer: tagged
usage: >-
  Answer the question. To look something up, write <search>query</search>, and the best passages follow between
  <information> and </information>. Then say whether they help, with <judge>Yes</judge> or <judge>No</judge>. Search
  again if need be, and give only the answer, as in <answer>Beijing</answer>.
examples:
  - - Where does Omar Redhill live?
    - "<search>Omar Redhill</search>\n\n<information>Doc 1(Title: Omar Redhill) Omar Redhill is a tailor in Riga.</information>\n\n<judge>Yes</judge><answer>Riga</answer>"
reminder: "That was neither a search nor an answer. Write <search>query</search> or <answer>answer</answer>."
tools:
  search:
    sample: {_target_: components.data.generated.knowledge.corpus} # searched where there is no path
