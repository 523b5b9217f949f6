# @package _global_
# DAPO-Math-17k: competition problems with integer answers, without its repeats, from the hub
data:
  _target_: components.data.hub.Hub
  name: open-r1/DAPO-Math-17k-Processed
  subset: all # or en, for the English problems
  revision: null
  train_split: train
  validation_split: null
  test_split: null
  validation_size: null
  test_size: null
  prompt_column: prompt
  answer_column: solution
  solution_column: null
  category_column: null
  image_column: null
  input_column: null
  instruction: 'Reason step by step, and put your final answer in \boxed{}.'
  literal: false
  bad_rows: error

sampling:
  max_tokens: 4096
