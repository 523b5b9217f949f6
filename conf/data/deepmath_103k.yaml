# @package _global_
# DeepMath-103K: hard, decontaminated problems with a topic and a difficulty, from the hub
data:
  _target_: components.data.hub.Hub
  name: zwhe99/DeepMath-103K
  subset: null
  revision: null
  train_split: train
  validation_split: null
  test_split: null
  validation_size: null
  test_size: null
  prompt_column: question
  answer_column: final_answer
  solution_column: r1_solution_1
  category_column: topic
  image_column: null
  input_column: null
  instruction: 'Reason step by step, and put your final answer in \boxed{}.'
  literal: false
  bad_rows: skip

sampling:
  max_tokens: 4096
