# 1 for the right option of a multiple-choice question
defaults:
  - _self_
  - override /data@_global_.data: multiple_choice

_target_: components.rewards.multiple_choice.MultipleChoice
answer_is: auto # letter, text or index; auto refuses a row that could be read in two ways
