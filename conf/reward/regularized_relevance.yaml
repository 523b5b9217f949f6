# Relevance by embeddings, with length and repetition terms
# paper: Kim and Seo 2024, arXiv 2402.03469
# checked: the authors' code
# deviation: A row is closed-ended if it has an answer.
defaults:
  - _model@model
  - _self_
  - override /data@_global_.data: writing

_target_: components.rewards.regularized_relevance.RegularizedRelevance
model: {path: facebook/contriever} # its keys are in reward/_model.yaml
closed_scale: 1.4629 # the authors' 512 / 100 / 3.5
