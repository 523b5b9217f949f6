# @package _global_
# Generated: a small function's output, its input, or the function itself
data:
  _target_: components.data.generated.triplets.Triplets
  problems: 600 # at most
  examples: 0 # solved ones before each prompt
  validation_size: null # null holds out a tenth, up to 500
  test_size: null

sampling:
  max_tokens: 96
