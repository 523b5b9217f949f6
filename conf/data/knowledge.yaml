# @package _global_
# Generated: questions about made-up people, which the sample corpus of env=search_qa answers
data:
  _target_: components.data.generated.knowledge.Knowledge
  problems: 560 # at most
  examples: 0 # solved ones before each prompt
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 96
