# Exact match, and a term for how the policy judges each search result; for env=reseek
# paper: Li et al. 2025 (ReSeek), arXiv 2510.00568
# checked: the authors' code
# deviation: The reranker is a smaller one. As in the code, a right answer earns more with each further search that is judged useful.
defaults:
  - _model@reranker
  - _self_
  - override /data@_global_.data: knowledge

_target_: components.rewards.search_agents.ReSeek
reranker: {path: cross-encoder/ms-marco-MiniLM-L6-v2} # its keys are in reward/_model.yaml
threshold: 0.5
