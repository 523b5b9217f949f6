# @package _global_
# AIME 2024: 30 competition problems, from the hub; for evaluation only
data:
  _target_: components.data.hub.Hub
  name: HuggingFaceH4/aime_2024
  subset: null
  revision: null
  train_split: null
  validation_split: null
  test_split: train # the only split of this data set
  validation_size: null
  test_size: null
  prompt_column: problem
  answer_column: answer
  solution_column: null
  category_column: null
  image_column: null
  input_column: null
  instruction: 'Reason step by step, and put your final answer in \boxed{}.'
  literal: false
  bad_rows: error

sampling:
  max_tokens: 8192
